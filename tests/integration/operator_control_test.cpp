#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

TEST(OperatorControl, StopsRun) {
  ProxyFixture fixture;
  const auto stop_run = [&fixture](auto&) { return fixture.call_admin_api("/api/runs/r/stop", "POST").dump(); };
  const sim::Turn turn =
      fixture.make_agent({.tools = {{"lookup", stop_run}}, .headers = {{"X-Loopcurb-Run", "r"}}}).run_turn("stubborn");
  EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "stopped");
  EXPECT_EQ(turn.executed_tool_calls.size(), 1);
}

TEST(OperatorControl, PausesTeamAcrossRestartUntilResumed) {
  ProxyFixture fixture;
  fixture.call_admin_api("/api/pause?team=default", "POST");
  fixture.restart();
  EXPECT_EQ(fixture.make_agent({.url = "/a/any"}).run_turn("hello").get_header("X-Loopcurb-Reason"), "stopped");
  EXPECT_EQ(fixture.make_agent({.url = "/t/other"}).run_turn("hello").status, 200);
  fixture.call_admin_api("/api/resume?team=default", "POST");
  EXPECT_EQ(fixture.make_agent().run_turn("hello").status, 200);
}

}  // namespace
}  // namespace loopcurb
