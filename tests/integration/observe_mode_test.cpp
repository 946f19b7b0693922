#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

TEST(ObserveMode, RecordsViolationsWithoutEnforcing) {
  ProxyFixture fixture(R"(
defaults: {mode: observe, run: {max_steps: 2}, call: {max_output_tokens: 2000}, tools: {default: deny}}
teams: {default: {budgets: [{usd: 0.000001, per: day}], rate: {requests_per_minute: 1}}})");
  const sim::Turn turn = fixture.make_agent({.system = std::string(9000, 's')}).run_turn("steps=4");
  EXPECT_EQ(turn.text, "Done after 4 steps.") << turn;
  EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "");
  EXPECT_EQ(fixture.provider.get_requests().back().body, turn.request_body);
  EXPECT_EQ(fixture.get_calls().front().observed, Reason::budget);
  EXPECT_EQ(fixture.get_calls().back().observed, Reason::max_steps);
  EXPECT_DOUBLE_EQ(fixture.get_budget()["spent"], to_usd(fixture.provider.get_billed_cost()));
}

}  // namespace
}  // namespace loopcurb
