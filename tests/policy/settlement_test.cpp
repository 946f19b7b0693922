#include "loopcurb/policy/settlement.hpp"

#include <gmock/gmock.h>

#include "loopcurb/policy/background.hpp"
#include "policy_harness.hpp"

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;

std::string_view get_end_name(const std::optional<RunEnd>& run_end) {
  return run_end ? get_outcome_name(run_end->run.outcome) : "no end";
}

TEST(Settlement, ReplacesHoldWithActualAmounts) {
  struct Case {
    const char* name;
    CallResult result;
    const char* usd;
    std::int64_t tokens;
    std::int64_t requests;
  };
  using enum CallResult::Status;
  const Charge large_charge{.usage = {.input = 50'000, .output = 10}, .cost = from_usd(0.5005)};
  const std::vector<Case> cases{
      {"completed", make_final_result(), "0.015", 1100, 1},
      {"above the hold", {.status = completed, .charge = large_charge}, "0.5005", 50'010, 1},
      {"aborted", {.status = aborted, .charge = make_final_result().charge}, "0.015", 1100, 1},
      {"rejected", {.status = rejected}, "0", 0, 1},
      {"not sent", {.status = not_sent}, "0", 0, 0},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    PolicyHarness harness;
    harness.team.budgets = {{.unit = Unit::usd, .limit = from_usd(0.2)}, {.unit = Unit::tokens, .limit = 9000}};
    harness.team.rate = {.requests_per_minute = 10, .tokens_per_minute = 100'000, .concurrent_calls = 1};
    const SubmittedCall call = harness.execute({}, row.result);
    EXPECT_EQ(format_usd(harness.get_quota_usage(call, 0).spent), row.usd);
    EXPECT_EQ(harness.get_quota_usage(call, 0).held, 0);
    EXPECT_THAT(harness.get_quota_usage(call, 1), testing::FieldsAre(row.tokens, 0));
    EXPECT_THAT(harness.get_quota_usage(call, 2), testing::FieldsAre(row.requests, 0));
    EXPECT_THAT(harness.get_quota_usage(call, 3), testing::FieldsAre(row.tokens, 0));
    EXPECT_THAT(harness.get_quota_usage(call, 4), testing::FieldsAre(0, 0));
    EXPECT_EQ(format_usd(harness.load_run_summary(call).cost), row.usd);
  }
}

TEST(Settlement, ChargesPeriodInWhichCallWasHeld) {
  PolicyHarness harness;
  harness.team.budgets = {{.limit = from_usd(1), .per = Period::hour}};
  harness.now += 59min;
  const SubmittedCall call = harness.admit();
  harness.now += 2min;
  harness.settle(call, make_final_result());
  EXPECT_EQ(format_usd(harness.get_quota_usage(call).spent), "0.015");
  EXPECT_EQ(harness.get_quota_usage(harness.admit()).spent, 0);
}

TEST(Settlement, EndsRunOnlyAtFinalResponseOfMainAgent) {
  struct Case {
    const char* name;
    std::int64_t max_steps;
    RequestOptions request;
    CallResult result;
    const char* expected;
  };
  using enum CallResult::Status;
  const std::vector<Case> cases{
      {"final response", 9, {}, make_final_result(), "completed"},
      {"tool call", 9, {}, make_tool_call_result("call_b"), "no end"},
      {"continuation needed", 9, {}, {.status = completed, .needs_continuation = true}, "no end"},
      {"aborted", 9, {}, {.status = aborted}, "no end"},
      {"rejected", 9, {}, {.status = rejected}, "no end"},
      {"wrap-up", 2, {}, make_final_result(), "max_steps"},
      {"rejected wrap-up", 2, {}, {.status = rejected}, "no end"},
      {"sub-agent", 9, {.headers = {.subagent = "child"}}, make_final_result(), "no end"},
      {"side call", 9, {.tool_count = 0}, make_final_result(), "no end"},
      {"tool result without tools", 9, {.tool_count = 0, .tool_result_id = "call_a"}, make_final_result(), "completed"},
      {"declared run, no tools",
       9,
       {.headers = {.run_declared = true}, .tool_count = 0},
       make_final_result(),
       "no end"},
  };
  for (Case row : cases) {
    PolicyHarness harness;
    harness.policy.run.max_steps = row.max_steps;
    harness.execute({.headers = {.run = "r1"}}, make_tool_call_result("call_a"));
    row.request.headers.run = "r1";
    EXPECT_EQ(get_end_name(harness.settle(harness.admit(row.request), row.result)), row.expected) << row.name;
  }
}

TEST(Settlement, CountsStepOnlyIfProviderProcessedIt) {
  struct Case {
    const char* name;
    CallResult::Status status;
    std::string next_prompt;
    std::int64_t next_step;
  };
  using enum CallResult::Status;
  const std::vector<Case> cases{
      {"not sent", not_sent, "other", 1},
      {"rejected", rejected, "other", 1},
      {"aborted, then resent", aborted, "hello", 1},
      {"aborted, then another request", aborted, "other", 2},
      {"completed, then resent", completed, "hello", 2},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    PolicyHarness harness;
    harness.execute({.headers = {.run = "r1"}, .prompt = "hello"}, {.status = row.status});
    const SubmittedCall call = harness.admit({.headers = {.run = "r1"}, .prompt = row.next_prompt});
    EXPECT_EQ(call.decision.position.step, row.next_step);
    EXPECT_EQ(harness.load_run_summary(call).steps, row.next_step);
  }
}

TEST(Settlement, RepeatsWrapUpAfterItFails) {
  PolicyHarness harness;
  harness.policy.run.max_steps = 1;
  const RequestOptions options{.headers = {.run = "r1"}};
  harness.execute(options, {.status = CallResult::Status::aborted});
  EXPECT_EQ(format_decision(harness.execute(options, make_final_result()).decision), "wrap_up max_steps");
  EXPECT_EQ(format_decision(harness.admit(options).decision), "refuse max_steps");
}

TEST(Settlement, AddsSubagentsAndSideCallsToRunTotals) {
  PolicyHarness harness;
  harness.execute_steps(2, {.headers = {.run = "r1"}});
  harness.execute_steps(3, {.headers = {.run = "r1", .subagent = "child"}});
  const RunSummary run =
      harness.load_run_summary(harness.execute({.headers = {.run = "r1"}, .tool_count = 0}, make_final_result()));
  EXPECT_EQ(run.steps, 2);
  EXPECT_EQ(run.subagent_steps, 3);
  EXPECT_EQ(run.tool_calls, 5);
  EXPECT_EQ(run.last_tool, "search");
  EXPECT_EQ(run.tokens, 6600);
  EXPECT_EQ(format_usd(run.cost), "0.09");
}

TEST(Settlement, MarksOnlyFirstEndOfRunAsFirst) {
  PolicyHarness harness;
  const RequestOptions options{.headers = {.run = "r1"}};
  EXPECT_TRUE(harness.settle(harness.admit(options), make_final_result()).value().is_first);
  EXPECT_FALSE(harness.settle(harness.admit(options), make_final_result()).value().is_first);
}

TEST(Settlement, ExpiresRunOnlyIfIdle) {
  struct Case {
    const char* name;
    std::optional<CallResult> result;
    Duration idle_time;
    const char* expected;
  };
  const std::vector<Case> cases{
      {"before the timeout", make_tool_call_result("call_a"), 10min - 1us, "no end"},
      {"at the timeout", make_tool_call_result("call_a"), 10min, "abandoned"},
      {"open call", std::nullopt, 1h, "no end"},
      {"call that is never settled", std::nullopt, 12h, "abandoned"},
      {"record expired", make_tool_call_result("call_a"), 25h, "abandoned"},
      {"already completed", make_final_result(), 10min, "completed"},
  };
  for (const Case& row : cases) {
    PolicyHarness harness;
    const SubmittedCall call = harness.admit();
    const RunSummary run = harness.load_run_summary(call);
    if (row.result) harness.settle(call, *row.result);
    harness.now += row.idle_time;
    const auto run_end = harness.transact([&](Transaction& tx) { return expire_run(tx, run, 10min, harness.now); });
    EXPECT_EQ(get_end_name(run_end), row.expected) << row.name;
  }
}

TEST(Settlement, ChargesBackgroundResponseOnceAtFirstRetrieval) {
  constexpr CallId kHoldId = 1000;
  PolicyHarness harness;
  harness.team.budgets = {{.limit = from_usd(1)}};
  const SubmittedCall call = harness.admit({.api = Api::responses});
  harness.transact([&](Transaction& tx) {
    const auto run_end =
        settle_call(tx, call.request, call.decision, {.status = CallResult::Status::pending}, harness.now);
    create_background_hold(tx, call.request, call.decision, "resp_1", kHoldId, harness.now);
    return run_end;
  });
  EXPECT_THAT(harness.get_quota_usage(call), testing::FieldsAre(0, from_usd(0.1125)));

  CallResult result = make_final_result();
  result.response_id = "resp_1";
  const auto retrieve_response = [&] {
    return harness.transact([&](Transaction& tx) {
      settle_background_hold(tx, kHoldId, call.decision.hold, result.charge);
      return record_background_result(tx, harness.make_request(), result, false, harness.now);
    });
  };
  EXPECT_EQ(get_end_name(retrieve_response().run_end), "completed");
  EXPECT_FALSE(retrieve_response().is_first);
  EXPECT_THAT(harness.get_quota_usage(call), testing::FieldsAre(from_usd(0.015), 0));
  EXPECT_EQ(format_usd(harness.load_run_summary(call).cost), "0.015");
}

}  // namespace
}  // namespace loopcurb::policy
