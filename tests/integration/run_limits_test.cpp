#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

using namespace std::chrono_literals;

TEST(RunLimits, EnforcesMaxStepsUnderConcurrency) {
  ProxyFixture fixture("defaults: {run: {max_steps: 5, at_limit: error}}");
  fixture.run_concurrent_agents(30, {.headers = {{"X-Loopcurb-Run", "one"}}}, "delay=50");
  EXPECT_EQ(fixture.provider.get_stats().request_count, 5);
  EXPECT_EQ(fixture.get_metric("loopcurb_refusals_total", "max_steps"), 25);
}

TEST(RunLimits, ScopesRunIdsToTeam) {
  ProxyFixture fixture("defaults: {run: {max_steps: 3, at_limit: error}}");
  const auto count_executed_tools = [&fixture](const char* team) {
    return fixture.make_agent({.url = team, .headers = {{"X-Loopcurb-Run", "r"}}})
        .run_turn("stubborn")
        .executed_tool_calls.size();
  };
  EXPECT_EQ(count_executed_tools("/t/one"), 3);
  EXPECT_EQ(count_executed_tools("/t/one"), 0);
  EXPECT_EQ(count_executed_tools("/t/two"), 3);
}

TEST(RunLimits, MaxStepsHeaderLowersButDoesNotRaiseLimit) {
  ProxyFixture fixture("defaults: {run: {max_steps: 3, at_limit: error}}");
  const auto count_executed_tools = [&fixture](const char* max_steps) {
    return fixture.make_agent({.headers = {{"X-Loopcurb-Max-Steps", max_steps}}})
        .run_turn("stubborn")
        .executed_tool_calls.size();
  };
  EXPECT_EQ(count_executed_tools("2"), 2);
  EXPECT_EQ(count_executed_tools("50"), 3);
  EXPECT_EQ(fixture.provider.get_requests().back().headers.get("X-Loopcurb-Max-Steps"), "");
}

TEST(RunLimits, PreservesStepCountAcrossCompactionAndRestart) {
  ProxyFixture fixture("defaults: {run: {max_steps: 4, at_limit: error}}");
  sim::Agent agent = fixture.make_agent();
  agent.get_options().tools[0].handler = [&agent](auto&) {
    agent.compact("A summary; stubborn");
    return "result";
  };
  const sim::Turn turn = agent.run_turn("stubborn");
  EXPECT_EQ(turn.executed_tool_calls.size(), 4) << turn;
  fixture.restart();
  EXPECT_EQ(fixture.post(kChatPath, turn.request_body).headers.get("X-Loopcurb-Reason"), "max_steps");
}

TEST(RunLimits, DoesNotCountFailedOrResentCallAsStep) {
  ProxyFixture fixture("defaults: {run: {max_steps: 2, at_limit: error}}", {}, "retries: 0");
  const auto send_call = [&fixture](const char* directives) {
    return fixture.post(kChatPath, make_chat_request("hello"), {{"X-Loopcurb-Run", "r"}, {"X-Sim", directives}});
  };
  EXPECT_EQ(send_call("status=500").status, 500);
  EXPECT_EQ(send_call("cut=1").status, 502);
  EXPECT_EQ(send_call("steps=0").headers.get("X-Loopcurb-Step"), "1");
  EXPECT_EQ(send_call("steps=0").headers.get("X-Loopcurb-Step"), "2");
  EXPECT_EQ(send_call("steps=0").status, 402);
}

TEST(RunLimits, RefusesCodexInPlainTextAfterClosingMessage) {
  ProxyFixture fixture("defaults: {run: {max_steps: 1, at_limit: message}}");
  const sim::AgentOptions codex{.format = sim::Format::responses,
                                .headers = {{"x-codex-turn-metadata", R"({"root_turn_id":"t1"})"}}};
  EXPECT_EQ(fixture.make_agent(codex).run_turn("stubborn").text, kClosingMessage);
  const sim::Turn second_turn = fixture.make_agent(codex).run_turn("stubborn");
  EXPECT_EQ(second_turn.status, 400);
  EXPECT_THAT(second_turn.body, ::testing::StartsWith("loopcurb: this run has reached the step ceiling"));
}

TEST(RunLimits, WrapsUpAfterMaxDuration) {
  ProxyFixture fixture("defaults: {run: {max_duration: 10m, idle_timeout: 1h}}");
  const auto run_slow_tool = [&fixture](auto&) {
    fixture.clock.advance(6min);
    return "slow";
  };
  const sim::Turn turn = fixture.make_agent({.tools = {{"lookup", run_slow_tool}}}).run_turn("forever");
  EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "max_duration");
  EXPECT_EQ(turn.executed_tool_calls.size(), 2);
}

TEST(Subagents, EnforcesStepCountAndDepthLimitsWithinParentRun) {
  ProxyFixture fixture("defaults: {run: {at_limit: error, subagents: {max_steps: 2, max_count: 3, max_depth: 2}}}");
  const auto run_subagent = [&fixture](const char* id, const char* parent, const char* directives) {
    return fixture.make_agent({.headers = {{"X-Loopcurb-Run", id}, {"X-Loopcurb-Parent-Run", parent}}})
        .run_turn(directives);
  };
  fixture.make_agent({.headers = {{"X-Loopcurb-Run", "root"}}, .max_calls = 1}).run_turn("stubborn");
  EXPECT_THAT(run_subagent("a", "root", "stubborn").error, HasSubstr("run.subagents.max_steps"));
  EXPECT_EQ(run_subagent("b", "a", "steps=1").get_header("X-Loopcurb-Run"), "root");
  EXPECT_THAT(run_subagent("c", "b", "steps=1").error, HasSubstr("run.subagents.max_depth"));
  EXPECT_EQ(run_subagent("d", "root", "steps=1").status, 200);
  EXPECT_THAT(run_subagent("e", "root", "steps=1").error, HasSubstr("run.subagents.max_count"));
  const Json runs = fixture.call_admin_api("/api/runs")["runs"];
  ASSERT_EQ(runs.size(), 1);
  EXPECT_EQ(runs[0]["steps"], 1);
  EXPECT_DOUBLE_EQ(runs[0]["usd"], to_usd(fixture.provider.get_billed_cost()));
}

TEST(ConcurrentRuns, RefusesConcurrentRunUntilOpenRunIsAbandoned) {
  ProxyFixture fixture("defaults: {run: {max_concurrent: 1}}");
  EXPECT_EQ(fixture.make_agent().run_turn("steps=2").status, 200);
  EXPECT_EQ(fixture.make_agent({.max_calls = 1}).run_turn("stubborn").stop_reason, sim::StopReason::tools);
  EXPECT_EQ(fixture.make_agent().run_turn("steps=1").get_header("X-Loopcurb-Reason"), "max_concurrent");
  EXPECT_EQ(fixture.make_agent({.url = "/a/other"}).run_turn("steps=1").status, 200);
  fixture.clock.advance(11min);
  EXPECT_EQ(fixture.make_agent().run_turn("steps=1").status, 200);
  EXPECT_TRUE(wait_until([&] { return fixture.get_metric("loopcurb_runs_total", "abandoned") == 1; }));
}

TEST(ConcurrentRuns, CompletesRunWhoseLastCallOffersNoTools) {
  ProxyFixture fixture("defaults: {run: {max_concurrent: 1}}");
  sim::Agent agent = fixture.make_agent({.headers = {{"X-Loopcurb-Session", "s"}}});
  agent.get_options().tools[0].handler = [&agent](auto&) {
    agent.get_options().extra_body = R"({"tools":null})";
    return "enough";
  };
  agent.run_turn("steps=1");
  EXPECT_EQ(fixture.call_admin_api("/api/runs")["runs"].at(0)["outcome"], "completed");
  EXPECT_EQ(fixture.make_agent().run_turn("hello").status, 200);
}

TEST(ConcurrentRuns, StartsNewRunAfterFailedFirstCall) {
  ProxyFixture fixture("defaults: {run: {max_concurrent: 1}}");
  const Headers session{{"X-Loopcurb-Session", "s"}};

  const sim::Turn failed = fixture.make_agent({.headers = session}).run_turn("status=400");
  ASSERT_EQ(failed.status, 400);
  ASSERT_NE(failed.get_header("X-Loopcurb-Run"), "");
  const sim::Turn next = fixture.make_agent({.headers = session}).run_turn("hello");
  EXPECT_EQ(next.status, 200);
  EXPECT_NE(next.get_header("X-Loopcurb-Run"), failed.get_header("X-Loopcurb-Run"));
}

}  // namespace
}  // namespace loopcurb
