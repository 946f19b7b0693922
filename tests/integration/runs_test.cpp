#include <fmt/format.h>

#include <set>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

class Runs : public ApiVariantTest {};
INSTANTIATE_FOR_API_VARIANTS(Runs);

/// Expects that the next user message starts a new run that the provider accepts and that can call tools.
void expect_new_run_succeeds(ProxyFixture& fixture, sim::Agent& agent, const sim::Turn& previous_turn) {
  const sim::Turn next = agent.run_turn("steps=1");
  EXPECT_EQ(next.text, "Done after 1 steps.") << next;
  EXPECT_NE(next.get_header("X-Loopcurb-Run"), previous_turn.get_header("X-Loopcurb-Run"));
  EXPECT_EQ(fixture.provider.get_stats().invalid_count, 0) << fixture.provider.get_stats().last_validation_error;
}

TEST_P(Runs, RecordsToolLoopAsOneRunAtBilledCost) {
  ProxyFixture fixture;
  const sim::Turn turn = fixture.make_agent(make_agent_options({.thinking = true})).run_turn("steps=3 talk");
  ASSERT_EQ(turn.text, "Done after 3 steps.") << turn;
  EXPECT_EQ(turn.get_header("X-Loopcurb-Step"), "4");
  EXPECT_EQ(turn.get_header("X-Loopcurb-Steps-Left"), "21");
  EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "");
  EXPECT_EQ(turn.get_header("X-Loopcurb-Cost-Usd").empty(), GetParam().stream);
  EXPECT_EQ(fixture.get_total_cost(), fixture.provider.get_billed_cost());
  EXPECT_DOUBLE_EQ(fixture.get_metric("loopcurb_cost_usd_total"), to_usd(fixture.provider.get_billed_cost()));
  EXPECT_EQ(fixture.get_metric("loopcurb_tokens_total"), fixture.provider.get_stats().usage.get_total_tokens());
  EXPECT_EQ(fixture.get_metric("loopcurb_run_steps_sum"), 4);
  const Json run = fixture.call_admin_api("/api/runs")["runs"].at(0);
  EXPECT_EQ(run["id"].get<std::string>(), turn.get_header("X-Loopcurb-Run"));
  EXPECT_EQ(run["steps"], 4);
  EXPECT_EQ(run["outcome"], "completed");
  EXPECT_EQ(run["last_tool"], "lookup");
}

TEST_P(Runs, RefusesCallAfterMaxSteps) {
  ProxyFixture fixture("defaults: {run: {max_steps: 3, at_limit: error}}");
  sim::Agent agent = fixture.make_agent(make_agent_options());
  const sim::Turn turn = agent.run_turn("stubborn");
  EXPECT_EQ(turn.status, 402) << turn;
  EXPECT_THAT(turn.error, HasSubstr("run.max_steps"));
  EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "max_steps");
  EXPECT_EQ(turn.get_header("X-Loopcurb-Limit"), "3");
  EXPECT_EQ(turn.get_header("x-should-retry"), "false");
  EXPECT_EQ(turn.get_header("Retry-After"), "");
  EXPECT_EQ(fixture.provider.get_stats().request_count, 3);
  expect_new_run_succeeds(fixture, agent, turn);
}

TEST_P(Runs, WrapsUpOnLastStepRegardlessOfModelOutput) {
  for (const char* directives : {"forever think", "stubborn think", "stubborn think talk"}) {
    SCOPED_TRACE(directives);
    ProxyFixture fixture("defaults: {run: {max_steps: 3}}");
    sim::Agent agent = fixture.make_agent(make_agent_options({.thinking = true}));
    const sim::Turn turn = agent.run_turn(directives);
    EXPECT_EQ(turn.stop_reason, sim::StopReason::end) << turn;
    EXPECT_THAT(turn.text, EndsWith(kClosingMessage));
    EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "max_steps");
    EXPECT_EQ(turn.executed_tool_calls.size(), 2);
    EXPECT_EQ(fixture.provider.get_stats().request_count, 3);
    EXPECT_TRUE(fixture.provider.get_requests().back().has_wrap_up_request());
    EXPECT_EQ(fixture.provider.get_requests().back().tools_forbidden, GetParam().format != sim::Format::anthropic);
    EXPECT_EQ(fixture.call_admin_api("/api/runs")["runs"].at(0)["outcome"], "max_steps");
    expect_new_run_succeeds(fixture, agent, turn);
  }
}

TEST_P(Runs, SendsClosingMessageWithoutCallingProvider) {
  ProxyFixture fixture("defaults: {run: {max_steps: 2, at_limit: message, closing_message: 'Out of \"steps\".'}}");
  sim::Agent agent = fixture.make_agent(make_agent_options({.thinking = true}));
  const sim::Turn turn = agent.run_turn("stubborn think");
  EXPECT_EQ(turn.stop_reason, sim::StopReason::end) << turn;
  EXPECT_EQ(turn.text, "Out of \"steps\".");
  EXPECT_EQ(fixture.provider.get_stats().request_count, 2);
  expect_new_run_succeeds(fixture, agent, turn);
}

TEST_P(Runs, RefusesInsteadOfWrappingUpWhenJsonOutputIsRequested) {
  ProxyFixture fixture("defaults: {run: {max_steps: 2}}");
  const sim::Turn turn = fixture.make_agent(make_agent_options({.json_output = true})).run_turn("stubborn");
  EXPECT_EQ(turn.status, 402) << turn;
  EXPECT_EQ(fixture.provider.get_stats().request_count, 2);
}

TEST_P(Runs, SeparatesConcurrentRunsWithIdenticalPrompt) {
  ProxyFixture fixture("defaults: {run: {max_steps: 4, at_limit: error}}");
  std::set<std::string> runs;
  for (const sim::Turn& turn : fixture.run_concurrent_agents(12, make_agent_options(), "stubborn")) {
    EXPECT_EQ(turn.steps.size(), 5) << turn;
    runs.emplace(turn.get_header("X-Loopcurb-Run"));
  }
  EXPECT_EQ(runs.size(), 12);
}

TEST_P(Runs, WrapsUpWithinCostOrTokenLimit) {
  for (const std::string limit : {"max_usd: 0.1", "max_tokens: 30000"}) {
    ProxyFixture fixture(fmt::format("defaults: {{run: {{max_steps: 500, {}}}}}", limit));
    sim::Agent agent =
        fixture.make_agent(make_agent_options({.tools = {{"lookup", [](auto&) { return std::string(2000, 'x'); }}}}));
    const sim::Turn turn = agent.run_turn("forever");
    EXPECT_THAT(turn.text, HasSubstr("Stopped after")) << turn;
    EXPECT_THAT(turn.text, EndsWith(kClosingMessage));
    EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), limit.substr(0, limit.find(':')));
    const double used = limit.contains("usd")
                            ? to_usd(fixture.provider.get_billed_cost()) / 0.1
                            : static_cast<double>(fixture.provider.get_stats().usage.get_total_tokens()) / 30000;
    EXPECT_LE(used, 1);
    EXPECT_GT(used, 0.3);
  }
}

TEST_P(Runs, StopsDetectedLoopAndRecoversOnNewMessage) {
  ProxyFixture fixture("defaults: {run: {loops: {repeats: 3, action: stop}}}");
  sim::Agent agent = fixture.make_agent(make_agent_options());
  const sim::Turn turn = agent.run_turn("stubborn same");
  EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "loop") << turn;
  EXPECT_EQ(turn.executed_tool_calls.size(), 3);
  expect_new_run_succeeds(fixture, agent, turn);
}

/// Calls `lookup` with two alternating arguments for ten steps.
sim::ResponsePlan plan_two_step_cycle(const sim::Request& request) {
  const int step = request.count_steps();
  if (step == 10) return {.text = "done"};
  return {.tool_calls = {{"lookup", fmt::format(R"({{"k":{}}})", step % 2)}}};
}

TEST(Loops, ReportsShortCycleOnce) {
  ProxyFixture fixture("defaults: {run: {loops: {repeats: 3}}}", {.script = plan_two_step_cycle});
  EXPECT_EQ(fixture.make_agent().run_turn("cycle").text, "done");
  EXPECT_EQ(fixture.get_metric("loopcurb_loops_total"), 1);
}

TEST(Loops, IgnoresRepeatedCallsWithChangingResults) {
  ProxyFixture fixture("defaults: {run: {loops: {repeats: 3}}}", {.script = plan_two_step_cycle});
  int poll_count = 0;
  const sim::Tool poll{"lookup", [&poll_count](auto&) { return std::to_string(++poll_count); }};
  EXPECT_EQ(fixture.make_agent({.tools = {poll}}).run_turn("poll").text, "done");
  EXPECT_EQ(poll_count, 10);
  EXPECT_EQ(fixture.get_metric("loopcurb_loops_total"), 0);
}

}  // namespace
}  // namespace loopcurb
