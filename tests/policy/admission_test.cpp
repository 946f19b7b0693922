#include "loopcurb/policy/admission.hpp"

#include <gmock/gmock.h>

#include "loopcurb/policy/control.hpp"
#include "policy_harness.hpp"

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;

TEST(Admission, AppliesRunLimitsAtEachStep) {
  struct Case {
    const char* name;
    Policy policy;
    RequestOptions request;
    std::vector<std::string> expected;
  };
  const std::vector<Case> cases{
      {"max_steps, wrap_up",
       {.run = {.max_steps = 3}},
       {},
       {"allow", "allow", "wrap_up max_steps", "refuse max_steps"}},
      {"max_steps, message",
       {.run = {.max_steps = 2, .at_limit = LimitAction::message}},
       {},
       {"allow", "allow", "respond_locally max_steps", "refuse max_steps"}},
      {"max_steps, error",
       {.run = {.max_steps = 2, .at_limit = LimitAction::error}},
       {},
       {"allow", "allow", "refuse max_steps", "refuse max_steps"}},
      {"max_steps, structured output",
       {.run = {.max_steps = 2}},
       {.structured = true},
       {"allow", "allow", "refuse max_steps"}},
      {"max_steps, observe mode",
       {.mode = Mode::observe, .run = {.max_steps = 2, .at_limit = LimitAction::error}},
       {},
       {"allow", "allow", "allow observed=max_steps", "allow observed=max_steps"}},
      {"header lowers max_steps",
       {.run = {.max_steps = 3}},
       {.headers = {.max_steps = 2}},
       {"allow", "wrap_up max_steps"}},
      {"header cannot raise max_steps",
       {.run = {.max_steps = 2}},
       {.headers = {.max_steps = 9}},
       {"allow", "wrap_up max_steps"}},
      // Each step uses 1,100 tokens. After three, 2,000 remain: too few for the input and 1,024 output tokens.
      {"max_tokens, error",
       {.run = {.max_tokens = 5300, .at_limit = LimitAction::error}},
       {},
       {"allow", "allow", "allow", "refuse max_tokens"}},
      {"max_tokens, wrap_up",
       {.run = {.max_tokens = 6000}},
       {},
       {"allow", "allow", "wrap_up max_tokens", "refuse max_tokens"}},
      // Each step costs $0.015. The cap is lowered from $0.10 remaining, and $0.055 cannot cover 1,024 output tokens.
      {"max_usd, message",
       {.run = {.max_usd = from_usd(0.13), .at_limit = LimitAction::message}},
       {},
       {"allow", "allow", "allow max_usd", "allow max_usd", "allow max_usd", "respond_locally max_usd"}},
      {"max_duration",
       {.run = {.max_duration = 90s}},
       {},
       {"allow", "allow", "wrap_up max_duration", "refuse max_duration"}},
      {"loop, report",
       {.run = {.loops = {.repeats = 3}}},
       {.tool_output = "same"},
       {"allow", "allow", "allow", "allow loop_detected", "allow"}},
      {"loop, stop",
       {.run = {.loops = {.repeats = 3, .action = LoopAction::stop}}},
       {.tool_output = "same"},
       {"allow", "allow", "allow", "wrap_up loop loop_detected", "refuse loop"}},
      {"changing results are no loop",
       {.run = {.loops = {.repeats = 2, .action = LoopAction::stop}}},
       {},
       {"allow", "allow", "allow", "allow"}},
  };
  for (const Case& row : cases) {
    PolicyHarness harness;
    harness.policy = row.policy;
    EXPECT_EQ(harness.execute_steps(row.expected.size(), row.request), row.expected) << row.name;
  }
}

TEST(Admission, AppliesRequestRules) {
  struct Case {
    const char* name;
    Policy policy;
    RequestOptions request;
    const char* expected;
  };
  const CallLimits test_models{.models = std::vector<std::string>{"test-*"}};
  const auto make_search_rule = [](ToolAction action) {
    return ToolPolicy{.rules = {{.match = "web_search", .action = action}}};
  };
  const std::vector<Case> cases{
      {"listed model", {.call = test_models}, {}, "allow"},
      {"unlisted model", {.call = test_models}, {.model = "cheap-model"}, "refuse model_not_allowed"},
      {"unlisted model, observe mode",
       {.mode = Mode::observe, .call = test_models},
       {.model = "cheap-model"},
       "allow observed=model_not_allowed"},
      {"no price, dollar limit", {.run = {.max_usd = from_usd(5)}}, {.model = "house-model"}, "refuse unpriced_model"},
      {"no price, token limit", {.run = {.max_tokens = 1'000'000}}, {.model = "house-model"}, "allow"},
      {"at max_offered", {.tools = {.max_offered = 3}}, {.tool_count = 3}, "allow"},
      {"above max_offered", {.tools = {.max_offered = 3}}, {.tool_count = 4}, "refuse too_many_tools"},
      {"denied hosted tool",
       {.tools = make_search_rule(ToolAction::deny)},
       {.hosted_tools = {"web_search"}},
       "refuse tool_denied"},
      {"hosted tool that requires approval",
       {.tools = make_search_rule(ToolAction::ask)},
       {.hosted_tools = {"web_search"}},
       "refuse needs_human"},
      {"other hosted tool", {.tools = make_search_rule(ToolAction::deny)}, {.hosted_tools = {"file_search"}}, "allow"},
  };
  for (const Case& row : cases) {
    PolicyHarness harness;
    harness.policy = row.policy;
    EXPECT_EQ(format_decision(harness.admit(row.request).decision), row.expected) << row.name;
  }
}

TEST(Admission, RefusesUnmeteredEndpointOnlyUnderLimits) {
  struct Case {
    const char* name;
    Policy policy;
    std::vector<std::string> allow_unmetered;
    Reason expected;
  };
  const std::vector<Case> cases{
      {"no limit", {}, {}, Reason::none},
      {"dollar limit", {.run = {.max_usd = from_usd(1)}}, {}, Reason::unmetered_endpoint},
      {"token limit", {.run = {.max_tokens = 9000}}, {}, Reason::unmetered_endpoint},
      {"model list", {.call = {.models = std::vector<std::string>{"*"}}}, {}, Reason::unmetered_endpoint},
      {"tool rules", {.tools = {.default_action = ToolAction::deny}}, {}, Reason::unmetered_endpoint},
      {"listed path", {.run = {.max_usd = from_usd(1)}}, {"/v1/images/*"}, Reason::none},
      {"other path listed", {.run = {.max_usd = from_usd(1)}}, {"/v1/audio/*"}, Reason::unmetered_endpoint},
  };
  for (const Case& row : cases) {
    PolicyHarness harness;
    harness.policy = row.policy;
    harness.upstream.allow_unmetered = row.allow_unmetered;
    const auto refusal = check_unmetered_endpoint(harness.make_request({.metered = false}), "/v1/images/edits");
    EXPECT_EQ(refusal.value_or(Refusal{}).reason, row.expected) << row.name;
  }
}

TEST(Admission, TerminatesOnlySubagentAtItsLimits) {
  struct Case {
    const char* name;
    RunLimits::Subagents limits;
    std::string parent;
    std::vector<std::string> expected;
  };
  const std::vector<Case> cases{
      {"within limits", {.max_steps = 3, .max_count = 2, .max_depth = 2}, "first", {"allow", "allow", "allow"}},
      {"max_steps", {.max_steps = 2}, "", {"allow", "allow", "respond_locally subagents", "refuse subagents"}},
      {"max_count", {.max_count = 1}, "", {"respond_locally subagents", "refuse subagents"}},
      {"max_depth, child of the main agent", {.max_depth = 1}, "", {"allow"}},
      {"max_depth, child of a sub-agent", {.max_depth = 1}, "first", {"respond_locally subagents"}},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    PolicyHarness harness;
    harness.policy.run = {.at_limit = LimitAction::message, .subagents = row.limits};
    harness.execute_steps(1, {.headers = {.run = "r1"}});
    harness.execute_steps(1, {.headers = {.run = "r1", .subagent = "first"}});
    const RunHeaders headers{.run = "r1", .subagent = "second", .parent = row.parent};
    EXPECT_EQ(harness.execute_steps(row.expected.size(), {.headers = headers}), row.expected);

    const AdmissionDecision main_step = harness.admit({.headers = {.run = "r1"}}).decision;
    EXPECT_EQ(format_decision(main_step), "allow");
    EXPECT_EQ(main_step.position.step, 2);
  }
}

TEST(Admission, LimitsConcurrentRunsUntilSlotIsReleased) {
  struct Case {
    const char* name;
    std::optional<CallResult> first_result;
    Duration delay;
    const char* expected;
  };
  const std::vector<Case> cases{
      {"call in flight", std::nullopt, 0s, "refuse max_concurrent"},
      {"between steps", make_tool_call_result("call_a"), 9min, "refuse max_concurrent"},
      {"idle timeout", make_tool_call_result("call_a"), 10min, "allow"},
      {"completed", make_final_result(), 0s, "allow"},
      {"failed", CallResult{.status = CallResult::Status::aborted}, 0s, "allow"},
  };
  for (const Case& row : cases) {
    PolicyHarness harness;
    harness.policy.run = {.max_concurrent = 1, .idle_timeout = 10min};
    const SubmittedCall first_call = harness.admit();
    if (row.first_result) harness.settle(first_call, *row.first_result);
    harness.now += row.delay;
    EXPECT_EQ(format_decision(harness.admit({.prompt = "other"}).decision), row.expected) << row.name;
  }
}

TEST(Admission, RefusesPausedScopeInAnyMode) {
  struct Case {
    Pause pause;
    Mode mode;
    const char* expected;
  };
  const std::vector<Case> cases{
      {{"support", ""}, Mode::enforce, "refuse stopped"},
      {{"support", "triage"}, Mode::enforce, "refuse stopped"},
      {{"support", ""}, Mode::observe, "refuse stopped"},
      {{"support", "billing"}, Mode::enforce, "allow"},
      {{"sales", ""}, Mode::enforce, "allow"},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.pause.team + "/" + row.pause.agent);
    PolicyHarness harness;
    harness.policy.mode = row.mode;
    ASSERT_TRUE(harness.transact([&](Transaction& tx) { return add_pause(tx, row.pause); }));
    EXPECT_EQ(format_decision(harness.admit().decision), row.expected);
    ASSERT_TRUE(harness.transact([&](Transaction& tx) { return remove_pause(tx, row.pause.team, row.pause.agent); }));
    EXPECT_EQ(format_decision(harness.admit().decision), "allow");
  }
}

TEST(Admission, RefusesStoppedRunInAnyMode) {
  for (const Mode mode : {Mode::enforce, Mode::observe}) {
    PolicyHarness harness;
    harness.policy.mode = mode;
    harness.execute_steps(1, {.headers = {.run = "r1"}});
    ASSERT_TRUE(harness.transact([&](Transaction& tx) { return stop_run(tx, "support", "r1", harness.now); }));
    EXPECT_EQ(format_decision(harness.admit({.headers = {.run = "r1"}}).decision), "refuse stopped");
    EXPECT_EQ(format_decision(harness.admit({.headers = {.run = "r2"}}).decision), "allow");
  }
}

TEST(Admission, ForbidsToolsAndAppendsPromptOnlyInWrapUp) {
  PolicyHarness harness;
  harness.policy.run.max_steps = 2;
  const AdmissionDecision first_step = harness.execute({}, make_tool_call_result("call_a")).decision;
  EXPECT_EQ(first_step.position.steps_remaining, 1);
  EXPECT_FALSE(first_step.edits.forbid_tools);
  EXPECT_THAT(first_step.edits.injected_messages, testing::IsEmpty());

  const AdmissionDecision last_step = harness.admit({.model_turn_count = 1, .tool_result_id = "call_a"}).decision;
  EXPECT_EQ(last_step.position.steps_remaining, 0);
  EXPECT_TRUE(last_step.edits.forbid_tools);
  EXPECT_THAT(last_step.edits.injected_messages,
              testing::ElementsAre(testing::FieldsAre(2U, testing::HasSubstr("Do not call any tool"))));
}

TEST(Admission, CountsContinuationAsStepAfterSixteenInARow) {
  PolicyHarness harness;
  CallResult partial = make_final_result();
  partial.needs_continuation = true;
  harness.execute({.headers = {.run = "r1"}}, partial);
  for (int count = 1; count <= 17; ++count) {
    const SubmittedCall call = harness.execute({.headers = {.run = "r1"}, .continuation = true}, partial);
    EXPECT_EQ(call.decision.position.step, count <= 16 ? 1 : 2) << count;
  }
}

TEST(Admission, ConsumesNoStepWhileWaiting) {
  PolicyHarness harness;
  const RequestOptions options{.headers = {.run = "r1"}};
  harness.execute_steps(1, options);
  EXPECT_EQ(format_decision(harness.admit(options, {.provider_delay = 1s}).decision), "wait rate_limit");
  EXPECT_EQ(harness.admit(options).decision.position.step, 2);
}

}  // namespace
}  // namespace loopcurb::policy
