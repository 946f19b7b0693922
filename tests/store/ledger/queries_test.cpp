#include <map>
#include <random>

#include "store/fixtures.hpp"

namespace loopcurb::store {
namespace {

using testing::Field;
using testing::SizeIs;

constexpr RunOutcome kCompleted{RunState::completed};
constexpr RunOutcome kMaxStepsReached{RunState::limited, Reason::max_steps};

class LedgerQueriesTest : public LedgerTest {
 protected:
  void close_modified_call(CallRecord record, const std::function<void(CallRecord&)>& modify) {
    modify(record);
    get_ledger().close_call(record);
  }

  void close_run(const std::string& id, std::int64_t steps, RunOutcome outcome) {
    for (std::int64_t step = 1; step < steps; ++step) get_ledger().close_call(make_call(id, step));
    close_modified_call(make_call(id, steps), [&](CallRecord& c) { c.run_outcome = outcome; });
  }

  /// Closes enough calls that earlier calls are not in the tail block.
  void fill_blocks() {
    for (int i = 0; i < 600; ++i) get_ledger().close_call(make_call());
  }

  std::vector<std::string> query_audit_lines(const LedgerFilter& filter = {}) const {
    std::vector<std::string> lines;
    const Page<AuditEntry> page = unwrap(get_ledger_queries().query_tool_calls(filter));
    for (const AuditEntry& entry : page.items) {
      lines.insert(lines.begin(), entry.tool_call.tool + " " + std::string(get_enum_name(entry.tool_call.outcome)));
    }
    return lines;
  }
};

TEST_F(LedgerQueriesTest, ReturnsClosedCallUnchanged) {
  CallRecord record = make_call("run", 1);
  record.user = std::string("o'\0\"; --", 8);
  record.lost_facts = {"limit"};
  record.tool_calls = {{.id = "a", .tool = "refund", .arguments = "{}"}};
  ASSERT_TRUE(get_ledger().open_call(record));
  EXPECT_THAT(query_calls(), IsEmpty());
  get_ledger().close_call(record);
  const std::string expected(encode(record));
  EXPECT_EQ(encode(query_calls({.user = record.user}).at(0)), expected);
}

TEST_F(LedgerQueriesTest, PagesNewestFirstRegardlessOfCloseOrder) {
  std::vector<CallRecord> records(1000);
  for (std::size_t i = 0; i < records.size(); ++i) {
    records[i] = make_call();
    if (i % 3 != 0) records[i].time = records[i - 1].time;
  }
  std::ranges::shuffle(records, std::mt19937(static_cast<unsigned>(records.size())));
  for (const CallRecord& record : records) get_ledger().close_call(record);

  std::vector<CallRecord> listed;
  LedgerFilter filter{.limit = 70};
  for (int page_index = 0; page_index < 15; ++page_index) {
    const Page<CallRecord> page = unwrap(get_ledger_queries().query_calls(filter));
    listed.insert(listed.end(), page.items.begin(), page.items.end());
    filter.cursor = page.next_cursor;
  }
  EXPECT_EQ(filter.cursor, "");
  EXPECT_TRUE(std::ranges::is_sorted(listed, std::greater(), &CallRecord::time));
  std::ranges::sort(listed, {}, &CallRecord::id);
  std::ranges::sort(records, {}, &CallRecord::id);
  EXPECT_TRUE(std::ranges::equal(listed, records, {}, &CallRecord::id, &CallRecord::id));
}

TEST_F(LedgerQueriesTest, RejectsInvalidCursor) {
  EXPECT_THAT(get_ledger_queries().query_calls({.cursor = "x"}).error_or(""), HasSubstr(R"(invalid cursor "x")"));
}

TEST_F(LedgerQueriesTest, FiltersCallsByEachField) {
  fill_blocks();
  const CallRecord target{.id = 1,
                          .time = clock.get_time() + 1us,
                          .team = "t",
                          .agent = "a",
                          .user = "u",
                          .session = "s",
                          .run = "r",
                          .model = "m",
                          .outcome = CallOutcome::refused,
                          .reason = Reason::budget,
                          .tool_calls = {{.tool = "x"}}};
  get_ledger().close_call(target);
  fill_blocks();
  for (const LedgerFilter& filter : std::vector<LedgerFilter>{{.team = "t"},
                                                              {.agent = "a"},
                                                              {.user = "u"},
                                                              {.session = "s"},
                                                              {.run = "r"},
                                                              {.model = "m"},
                                                              {.tool = "x"},
                                                              {.outcome = "refused"},
                                                              {.outcome = "budget"},
                                                              {.since = target.time, .until = target.time + 1us}}) {
    EXPECT_THAT(query_calls(filter), ElementsAre(Field(&CallRecord::id, 1)));
  }
  EXPECT_THAT(query_calls({.team = "support", .user = "u"}), IsEmpty());
  EXPECT_THAT(unwrap(get_ledger_queries().query_runs({.session = "s"})).items,
              ElementsAre(Field(&RunSummary::id, "r")));
}

TEST_F(LedgerQueriesTest, SumsRunCallsAcrossRestart) {
  get_ledger().close_call(make_call("run", 0));
  close_modified_call(make_call("run", 1), [](CallRecord& c) { c.tool_calls = {{.tool = "read"}, {.tool = "task"}}; });
  close_modified_call(make_call("run", 7), [](CallRecord& c) { c.subagent = "helper"; });
  close_modified_call(make_call("run", 1), [](CallRecord& c) { c.team = "another"; });
  restart();
  close_modified_call(make_call("run", 2), [](CallRecord& c) { c.run_outcome = kCompleted; });
  const RunSummary summary =
      unwrap(get_ledger_queries().query_runs({.team = "support", .outcome = "completed"})).items.at(0);
  EXPECT_THAT((std::array{summary.steps, summary.subagent_steps, summary.tool_calls, summary.tokens, summary.cost}),
              ElementsAre(2, 1, 2, 120, 400));
  EXPECT_EQ(summary.last_tool, "task");
  EXPECT_THAT(unwrap(get_ledger_queries().query_runs({.outcome = "running"})).items,
              ElementsAre(Field(&RunSummary::team, "another")));
}

TEST_F(LedgerQueriesTest, ReopensRunOnlyOnNewStep) {
  close_run("run", 2, kMaxStepsReached);
  get_ledger().close_call(make_call("run", 0));
  EXPECT_EQ(query_run("run").outcome, kMaxStepsReached);
  EXPECT_EQ(query_team_report().runs_at_max_steps, 1);
  get_ledger().close_call(make_call("run", 3));
  EXPECT_EQ(query_run("run").outcome.state, RunState::running);
  EXPECT_EQ(query_team_report().runs_at_max_steps, 0);
  EXPECT_EQ(query_team_report().runs, 1);
}

TEST_F(LedgerQueriesTest, ListsAndStopsRunWhileFirstCallIsOpen) {
  ASSERT_TRUE(get_ledger().open_call(make_call("run", 1)));
  EXPECT_THAT(unwrap(get_ledger_queries().query_runs({.outcome = "running"})).items,
              ElementsAre(Field(&RunSummary::cost, 0)));
  get_ledger().end_run("support", "run", {RunState::limited, Reason::stopped});
  EXPECT_EQ(query_run("run").outcome.reason, Reason::stopped);
}

TEST_F(LedgerQueriesTest, ListsOnlyRunningRunsWithoutOpenCallAsIdle) {
  for (const char* id : {"older", "newer", "busy"}) get_ledger().close_call(make_call(id, 1));
  close_run("done", 1, kCompleted);
  ASSERT_TRUE(get_ledger().open_call(make_call("busy", 2)));
  const CallRecord recent = make_call("recent", 1);
  get_ledger().close_call(recent);
  EXPECT_THAT(unwrap(get_ledger_queries().query_idle_runs(recent.time, 10)),
              ElementsAre(Field(&RunSummary::id, "older"), Field(&RunSummary::id, "newer")));
  for (const char* id : {"older", "done"}) get_ledger().end_run("support", id, {RunState::abandoned});
  EXPECT_THAT(unwrap(get_ledger_queries().query_idle_runs(recent.time, 10)), SizeIs(1));
  EXPECT_EQ(query_run("done").outcome, kCompleted);
}

TEST_F(LedgerQueriesTest, UpdatesToolOutcomesFromLaterResults) {
  close_modified_call(make_call("run", 1), [](CallRecord& c) {
    c.tool_calls = {{.id = "1", .tool = "read"},
                    {.id = "2", .tool = "write"},
                    {.tool = "find"},
                    {.tool = "find"},
                    {.id = "3", .tool = "drop", .outcome = ToolOutcome::denied},
                    {.id = "4", .tool = "wait"}};
  });
  fill_blocks();
  restart();
  close_modified_call(make_call("other", 2), [](CallRecord& c) { c.tool_results = {{.id = "4"}}; });
  close_modified_call(make_call("run", 2), [](CallRecord& c) {
    c.tool_results = {
        {.id = "2", .failed = true}, {.id = "1"}, {.tool = "find", .failed = true}, {.tool = "find"}, {.id = "3"}};
  });
  EXPECT_THAT(query_audit_lines(),
              ElementsAre("read ran", "write failed", "find failed", "find ran", "drop denied", "wait requested"));
  EXPECT_THAT(query_audit_lines({.tool = "find", .outcome = "failed"}), ElementsAre("find failed"));
}

TEST_F(LedgerQueriesTest, RecordsProposalDecisionAndDecider) {
  close_modified_call(make_call("run", 1), [](CallRecord& c) {
    c.tool_calls = {{.tool = "refund", .outcome = ToolOutcome::pending, .approval = "one"},
                    {.tool = "delete", .outcome = ToolOutcome::pending, .approval = "two"},
                    {.tool = "send", .outcome = ToolOutcome::pending, .approval = "three"}};
  });
  get_ledger().record_approval_decision("one", true, "lead");
  get_ledger().record_approval_decision("two", false, "on-call");
  EXPECT_THAT(query_audit_lines(), ElementsAre("refund requested", "delete denied", "send pending"));
  EXPECT_EQ(unwrap(get_ledger_queries().query_tool_calls({.tool = "delete"})).items.at(0).tool_call.decided_by,
            "on-call");
}

TEST_F(LedgerQueriesTest, CorrectionUpdatesCallRunAndOriginalPeriod) {
  CallRecord background = make_call("run", 1);
  background.estimated = true;
  get_ledger().close_call(background);
  clock.advance(20h);
  fill_blocks();
  restart();
  get_ledger().correct_call(background.id, {.input = 5, .output = 2}, 40, false);
  EXPECT_EQ(query_calls({.run = "run"}).at(0).cost, 40);
  EXPECT_EQ(query_run("run").tokens, 7);
  const ReportRow original_period = query_team_report({.until = kNoon + 1h});
  EXPECT_THAT((std::array{original_period.calls, original_period.estimated_calls, original_period.cost}),
              ElementsAre(1, 0, 40));
}

TEST_F(LedgerQueriesTest, ReportsStepPercentilesForEachGrouping) {
  for (int i = 0; i < 97; ++i) close_run(std::to_string(i), 2, kCompleted);
  for (const char* id : {"a", "b", "c"}) close_run(id, 10, kMaxStepsReached);
  for (const Grouping grouping : {Grouping::team, Grouping::agent, Grouping::model, Grouping::user}) {
    const ReportRow row = unwrap(get_ledger_queries().query_report(grouping, {}, {})).at(0);
    EXPECT_THAT((std::array{row.calls, row.runs, row.median_steps, row.p99_steps, row.runs_at_max_steps}),
                ElementsAre(224, 100, 2, 10, 3));
  }
}

TEST_F(LedgerQueriesTest, SimulatesMaxStepsOnPastRuns) {
  for (int i = 0; i < 97; ++i) close_run(std::to_string(i), 2, kCompleted);
  for (const char* id : {"a", "b", "c"}) close_run(id, 10, kMaxStepsReached);
  const MaxStepsSimulation simulation = unwrap(get_ledger_queries().simulate_max_steps({}, 4));
  EXPECT_THAT((std::array{simulation.runs, simulation.truncated_runs, simulation.cost, simulation.saved_cost}),
              ElementsAre(100, 3, 22'400, 1800));
}

TEST_F(LedgerQueriesTest, SpendIncludesNewCallsOfPeriodAndAgent) {
  const auto query_cost = [&](const std::string& agent) {
    return unwrap(get_ledger_queries().query_spend("support", agent, {kNoon, kNoon + 1h}, false)).at(0).cost;
  };
  EXPECT_EQ(query_cost(""), 0);
  get_ledger().close_call(make_call());
  close_modified_call(make_call(), [](CallRecord& c) { c.agent = "billing"; });
  close_modified_call(make_call(), [](CallRecord& c) { c.time += 1h; });
  EXPECT_EQ(query_cost(""), 200);
  EXPECT_EQ(query_cost("billing"), 100);
}

TEST_F(LedgerQueriesTest, CountsCacheBreaksByCause) {
  get_ledger().close_call(make_call("run", 1));
  for (const int step : {2, 3})
    close_modified_call(make_call("run", step), [](CallRecord& c) { c.cache_break = {CacheCause::tools, -1, 7}; });
  const CacheBreakRow row = unwrap(get_ledger_queries().query_cache_breaks({})).at(0);
  EXPECT_EQ(row.cause, CacheCause::tools);
  EXPECT_THAT((std::array{row.breaks, row.steps, row.cost, query_team_report().cache_break_cost}),
              ElementsAre(2, 3, 14, 14));
}

TEST_F(LedgerQueriesTest, TotalsMatchCallsAfterRollUpAndPruning) {
  std::mt19937_64 random(static_cast<std::uint64_t>(kNoon.time_since_epoch().count()));
  std::vector<CallRecord> records;
  for (int i = 0; i < 3000; ++i) {
    clock.advance(std::chrono::seconds(random() % 1200));
    CallRecord& record = records.emplace_back(make_call("run" + std::to_string(i), 1));
    record.user = "user" + std::to_string(random() % 3);
    record.cost = static_cast<NanoUsd>(random() % 1000);
    get_ledger().close_call(record);
    if (i % 1100 == 0) restart();
  }
  restart();
  const Time cutoff = clock.get_time() - std::chrono::days(10) - 1h;
  ASSERT_TRUE(wait_until([&] { return query_calls({.until = cutoff}).empty(); }));
  EXPECT_THAT(unwrap(get_ledger_queries().query_runs({.until = cutoff})).items, IsEmpty());
  const Time retention_start = cutoff + 1h;
  EXPECT_EQ(std::ssize(query_calls({.since = retention_start, .limit = records.size()})),
            std::ranges::count_if(records, [&](const CallRecord& record) { return record.time >= retention_start; }));
  EXPECT_EQ(query_team_report().runs, 3000);

  for (int i = 0; i < 100; ++i) {
    const Duration granularity = i % 2 == 0 ? 1min : 15min;
    const Time begin =
        std::chrono::floor<std::chrono::hours>(clock.get_time()) - granularity * static_cast<int>(random() % 2200);
    const Interval period{begin, begin + granularity * static_cast<int>(1 + random() % 500)};
    std::map<std::string, NanoUsd> expected;
    NanoUsd sum = 0;
    for (const CallRecord& record : records) {
      if (record.time < period.begin || record.time >= period.end) continue;
      expected[record.user] += record.cost;
      sum += record.cost;
    }
    std::map<std::string, NanoUsd> actual;
    for (const Spend& row : unwrap(get_ledger_queries().query_spend("support", "", period, true)))
      actual[row.user] = row.cost;
    ASSERT_EQ(actual, expected);
    ASSERT_EQ(unwrap(get_ledger_queries().query_report(Grouping::interval, {}, {period})).at(0).cost, sum);
  }
}

TEST_F(LedgerQueriesTest, KeepsActiveRunAfterFirstCallsArePruned) {
  // The run is never idle for the retention period, so a prune at any point must keep it.
  get_ledger().close_call(make_call("run", 1));
  clock.advance(std::chrono::days(6));
  get_ledger().close_call(make_call("run", 2));
  ASSERT_EQ(query_calls().size(), 2U);
  clock.advance(std::chrono::days(5));
  restart();
  ASSERT_TRUE(wait_until([&] { return query_calls().size() == 1; }));
  EXPECT_THAT(unwrap(get_ledger_queries().query_runs({})).items, ElementsAre(Field(&RunSummary::cost, 200)));
}

TEST_F(LedgerQueriesTest, KeepsCostOfCallAboveEntrySizeLimit) {
  close_modified_call(make_call("run", 1), [](CallRecord& c) {
    c.tool_calls.assign(2000, {.tool = "t", .arguments = std::string(4000, 'x')});
  });
  EXPECT_EQ(query_run("run").cost, 100);
  EXPECT_EQ(query_run("run").tool_calls, 2000);
}

}  // namespace
}  // namespace loopcurb::store
