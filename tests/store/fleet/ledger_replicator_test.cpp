#include "faulty_proxy.hpp"
#include "store/fixtures.hpp"

namespace loopcurb::store {
namespace {

class FleetHistory : public testing::Test {
 protected:
  std::unique_ptr<Storage> start_replica(const char* name, const std::string& url) const {
    return unwrap(Storage::open({.data_dir = scratch_dir.get_path() / name, .shared_url = url}));
  }

  /// Returns a call with one tool call and the result of the previous step's tool call.
  static CallRecord make_step(std::int64_t number) {
    return {.id = static_cast<CallId>(number),
            .time = get_system_time(),
            .team = "support",
            .run = "run",
            .step = number,
            .cost = 100,
            .tool_calls = {{.id = std::to_string(number), .tool = "read"}},
            .tool_results = {{.id = std::to_string(number - 1), .tool = "read", .failed = number % 2 == 0}}};
  }

  static bool wait_for_call_count(LedgerQueries& history, std::size_t calls) {
    return wait_until([&] { return unwrap(history.query_calls({})).items.size() == calls; });
  }

  TempDirectory scratch_dir;
  RedisServer redis;
  FaultyProxy faulty_proxy{redis.get_port()};
  std::unique_ptr<Storage> local = start_replica("here", redis.get_url());
  std::unique_ptr<Storage> remote = start_replica("there", faulty_proxy.get_url());
};

TEST_F(FleetHistory, MergesRunServedByTwoReplicas) {
  constexpr RunOutcome kLimited{RunState::limited, Reason::max_steps};
  for (std::int64_t number = 1; number <= 5; ++number) {
    CallRecord call = make_step(number);
    call.time += number * 1ms;
    if (number == 5) call.run_outcome = kLimited;
    (number % 2 == 1 ? local : remote)->get_ledger().close_call(call);
  }
  for (Storage* proxy : {local.get(), remote.get()}) {
    ASSERT_TRUE(wait_for_call_count(proxy->get_ledger_queries(), 5));
    const RunSummary run = unwrap(proxy->get_ledger_queries().query_runs({})).items.at(0);
    EXPECT_THAT((std::array{run.steps, run.cost}), ElementsAre(5, 500));
    EXPECT_EQ(run.outcome, kLimited);
    std::string outcomes;
    const Page<AuditEntry> audit = unwrap(proxy->get_ledger_queries().query_tool_calls({}));
    for (const AuditEntry& entry : audit.items) outcomes += std::string(get_enum_name(entry.tool_call.outcome)) + " ";
    EXPECT_EQ(outcomes, "requested ran failed ran failed ");
    const ReportRow team = unwrap(proxy->get_ledger_queries().query_report(Grouping::team, {}, {})).at(0);
    EXPECT_THAT((std::array{team.cost, team.runs, team.runs_at_max_steps}), ElementsAre(500, 1, 1));
  }
  EXPECT_EQ(unwrap(local->get_ledger_queries().query_spend("support", "",
                                                           {get_system_time() - 1h, get_system_time() + 1h}, false))
                .at(0)
                .cost,
            300);
}

TEST_F(FleetHistory, ReplicatesCallsOnceAfterLostResponseAndOutage) {
  ASSERT_TRUE(wait_for_call_count(local->get_ledger_queries(),
                                  0));  // the server now has the script, and runs the first request
  faulty_proxy.drop_response_to("$7\r\npublish");
  remote->get_ledger().close_call(make_step(1));
  ASSERT_TRUE(wait_until([&] { return faulty_proxy.get_dropped_response_count() == 1; }));
  faulty_proxy.start_partition();
  remote->get_ledger().close_call(make_step(2));
  ASSERT_TRUE(wait_until([&] { return !remote->get_store().is_healthy(); }));
  EXPECT_EQ(unwrap(remote->get_ledger_queries().query_calls({})).items.size(), 2);
  faulty_proxy.end_partition();
  ASSERT_TRUE(wait_until([&] { return unwrap(local->get_ledger_queries().query_calls({})).items.at(0).step == 2; }));
  EXPECT_EQ(unwrap(local->get_ledger_queries().query_calls({})).items.size(), 2);
}

TEST_F(FleetHistory, ExternalReaderSyncsThroughRunningProxy) {
  remote->get_ledger().close_call(make_step(1));
  remote.reset();
  EXPECT_EQ(unwrap(unwrap(LedgerQueries::open(scratch_dir.get_path() / "here"))->query_calls({})).items.size(), 1);
}

}  // namespace
}  // namespace loopcurb::store
