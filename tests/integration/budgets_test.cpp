#include <fmt/format.h>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

using namespace std::chrono_literals;

class BudgetsByApi : public ApiVariantTest {};
INSTANTIATE_FOR_API_VARIANTS(BudgetsByApi);

TEST_P(BudgetsByApi, ConcurrentClientsSpendNearlyAllWithoutExceedingLimit) {
  ProxyFixture fixture(make_budget_config("usd: 10, per: month"));
  sim::AgentOptions options = make_agent_options();
  if (GetParam().stream) options.max_output_tokens = 9000;
  int refusal_count = 0;
  for (int round = 0; round < 8 && refusal_count < 64; ++round) {
    const std::vector<sim::Turn> turns = fixture.run_concurrent_agents(64, options, "tokens=max");
    refusal_count = static_cast<int>(std::ranges::count(turns, 402, &sim::Turn::status));
  }
  EXPECT_EQ(refusal_count, 64);
  EXPECT_GE(to_usd(fixture.provider.get_billed_cost()), 9);
  EXPECT_LE(to_usd(fixture.provider.get_billed_cost()), 10);
  EXPECT_EQ(fixture.get_total_cost(), fixture.provider.get_billed_cost());
  EXPECT_EQ(fixture.get_budget()["held"], 0);
  EXPECT_EQ(fixture.get_metric("loopcurb_budget_exhausted"), 1);
}

TEST_P(BudgetsByApi, LowersOutputCapToRemainingBudget) {
  ProxyFixture fixture(make_budget_config("tokens: 2500, per: day"));
  const sim::Turn turn = fixture.make_agent(make_agent_options({.thinking = true})).run_turn("tokens=max");
  EXPECT_EQ(turn.stop_reason, sim::StopReason::length) << turn;
  EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "budget");
  EXPECT_THAT(fixture.provider.get_stats().usage.get_total_tokens(),
              ::testing::AllOf(::testing::Gt(1024), ::testing::Le(2500)));
}

TEST(Budgets, AdmitsOnlyCallsThatFitBudget) {
  ProxyFixture fixture(make_budget_config("usd: 0.0325, per: day"));
  const std::vector<sim::Turn> turns =
      fixture.run_concurrent_agents(20, {.max_output_tokens = 1000}, "tokens=max delay=30");
  EXPECT_EQ(std::ranges::count(turns, 200, &sim::Turn::status), 3);
  for (const sim::Turn& turn : turns) {
    if (turn.status == 200) continue;
    EXPECT_EQ(turn.status, 402);
    EXPECT_THAT(turn.error, HasSubstr("teams.default.budgets"));
    EXPECT_EQ(turn.get_header("X-Loopcurb-Limit"), "0.0325");
    EXPECT_EQ(turn.body.find_first_of("0123456789"), std::string::npos);
  }
  EXPECT_EQ(fixture.provider.get_stats().request_count, 3);
}

TEST(Budgets, ForwardsUncappedCallsUnchangedUntilHoldsExhaustBudget) {
  ProxyFixture fixture(make_budget_config("usd: 3, per: day", "defaults: {call: {max_wait: 200ms}}"));
  RawClient first(fixture.get_url());
  RawClient second(fixture.get_url());
  for (const RawClient* client : {&first, &second}) client->post(kChatPath, make_chat_request("stall=0"));
  ASSERT_TRUE(wait_for_stalled(fixture.provider, 2));
  EXPECT_EQ(fixture.provider.get_requests().back().body, make_chat_request("stall=0"));
  EXPECT_NEAR(fixture.get_budget()["held"], 2.56, 0.01);

  const net::Response third = fixture.post(kChatPath, make_chat_request("hello"));
  EXPECT_EQ(third.status, 429);
  EXPECT_EQ(third.headers.get("X-Loopcurb-Reason"), "budget_held");
  EXPECT_EQ(third.headers.get("Retry-After"), "1");
  fixture.provider.resume_stalled();
  EXPECT_TRUE(first.read_until("Done") && second.read_until("Done"));
  EXPECT_EQ(fixture.post(kChatPath, make_chat_request("hello")).status, 200);
}

TEST(Budgets, ChargesAtLeastBilledCostAcrossFailedCalls) {
  ProxyFixture fixture(make_budget_config("usd: 100, per: day"), {}, "retries: 0, timeouts: {idle: 2s}");
  for (const auto& [directives, status] : std::vector<std::pair<std::string, int>>{
           {"hello", 200}, {"status=400", 400}, {"status=500", 500}, {"cut=0", 502}, {"stall=0", 504}}) {
    EXPECT_EQ(fixture.post(kChatPath, make_chat_request(directives, R"("max_tokens":500,)")).status, status);
    EXPECT_EQ(fixture.get_budget()["held"], 0) << directives;
    EXPECT_EQ(fixture.get_last_call().estimated, status > 500) << directives;
  }
  EXPECT_EQ(fixture.provider.get_stats().request_count, 5);

  RawClient client(fixture.get_url());
  client.post(kChatPath, make_streaming_chat_request("stall=2"));
  ASSERT_TRUE(client.read_until("data:"));
  client.close();
  EXPECT_EQ(fixture.get_calls().back().outcome, CallOutcome::cancelled);
  EXPECT_EQ(fixture.get_budget()["held"], 0);
  EXPECT_GE(fixture.get_total_cost(), fixture.provider.get_billed_cost());
}

class BudgetsOnStub : public StubUpstreamTest {
 protected:
  BudgetsOnStub() : StubUpstreamTest(make_budget_config("usd: 100, per: day")) {
    server.set_json_response(R"({"usage":{"prompt_tokens":300000,"completion_tokens":100,)"
                             R"("prompt_tokens_details":{"cache_write_tokens":300000}}})");
  }
};

TEST_F(BudgetsOnStub, HoldCoversLongContextTier) {
  proxy.post(kChatPath,
             fmt::format(R"({{"model":"gpt-6.1-sol","max_tokens":100,"messages":[{{"role":"user","content":"{}"}}]}})",
                         std::string(1'000'000, 'x')));
  EXPECT_EQ(format_usd(proxy.get_last_call().cost), "1.5015");
  EXPECT_EQ(proxy.get_last_call().overshoot_cost, 0);
}

TEST_F(BudgetsOnStub, ReportsOvershootWhenUsageExceedsHold) {
  proxy.post(kChatPath, make_chat_request("a small request", R"("max_tokens":100,)"));
  EXPECT_GT(proxy.get_metric("loopcurb_overshoot_usd_total"), 0.5);
}

TEST_F(BudgetsOnStub, RefusesUnpricedModel) {
  const net::Response response = proxy.post(kChatPath, R"({"model":"unlisted","messages":[]})");
  EXPECT_EQ(response.status, 402);
  EXPECT_THAT(response.body, HasSubstr("prices"));
  EXPECT_EQ(proxy.get_metric("loopcurb_refusals_total", "unpriced_model"), 1);
  EXPECT_EQ(server.get_request_count(), 0);
}

TEST_F(BudgetsOnStub, ForwardsFreeEndpoints) {
  EXPECT_EQ(proxy.post("/openai/v1/responses/input_tokens", "{}").status, 200);
  EXPECT_EQ(proxy.send("GET", "/openai/v1/models").status, 200);
  EXPECT_EQ(proxy.get_metric("loopcurb_calls_total", "unmetered"), 2);
  EXPECT_EQ(proxy.get_total_cost(), 0);
}

TEST(Budgets, RefusesUnmeteredEndpointUnlessAllowed) {
  StubServer server;
  const RunningProxy proxy(fmt::format("upstreams: {{openai: {{url: '{}', allow_unmetered: ['/v1/audio/*']}}}}\n{}",
                                       server.get_url(), make_budget_config("usd: 5, per: day")));
  server.set_json_response("{}");
  EXPECT_EQ(proxy.post("/openai/v1/images/generations", "{}").headers.get("X-Loopcurb-Reason"), "unmetered_endpoint");
  EXPECT_EQ(proxy.post("/openai/v1/audio/../images/generations", "{}").status, 400);
  EXPECT_EQ(server.get_request_count(), 0);
  EXPECT_EQ(proxy.post("/openai/v1/audio/speech", "{}").status, 200);
  EXPECT_EQ(proxy.get_metric("loopcurb_calls_total", R"(outcome="unmetered")"), 1);
}

TEST(Budgets, ResetsAtPeriodStartInConfiguredTimeZone) {
  ProxyFixture fixture(
      "timezone: Asia/Tokyo\nteams: {daily: {budgets: [{tokens: 2000, per: day}]}, monthly: {budgets: [{tokens: 2000, "
      "per: month}]}}");
  const auto spend_budget = [&fixture](const char* team) {
    return fixture.make_agent({.url = team}).run_turn("tokens=max");
  };
  fixture.clock.set(std::chrono::sys_days(std::chrono::year(2031) / 3 / 30) + 14h);
  for (const char* team : {"/t/daily", "/t/monthly"}) spend_budget(team);
  EXPECT_EQ(spend_budget("/t/daily").get_header("X-Loopcurb-Resets"), "2031-03-30T15:00:00Z");
  fixture.clock.advance(61min);
  EXPECT_EQ(spend_budget("/t/daily").status, 200);
  EXPECT_EQ(spend_budget("/t/monthly").status, 402);
  fixture.clock.advance(24h);
  EXPECT_EQ(spend_budget("/t/monthly").status, 200);
}

TEST(Budgets, PersistsPerUserSpendAcrossRestart) {
  ProxyFixture fixture(make_budget_config("tokens: 2000, per: month, each: user"));
  const auto spend_budget = [&fixture](const char* user) {
    return fixture.make_agent({.headers = {{"X-Loopcurb-User", user}}}).run_turn("tokens=max").status;
  };
  EXPECT_EQ(spend_budget("ann"), 200);
  EXPECT_EQ(spend_budget(""), 200);
  fixture.restart();
  EXPECT_EQ(spend_budget("ann"), 402);
  EXPECT_EQ(spend_budget(""), 402);
  EXPECT_EQ(fixture.post(kChatPath, make_chat_request("hello", R"("user":"ann",)")).status, 402);
  EXPECT_EQ(spend_budget("bo"), 200);
}

TEST(Budgets, CountsEarlierSpendWhenAddedByReload) {
  ProxyFixture fixture;
  fixture.make_agent().run_turn("steps=2");
  ASSERT_TRUE(fixture.reload(fixture.provider.make_config() + make_budget_config("usd: 5, per: month")));
  fixture.make_agent().run_turn("steps=2");
  EXPECT_DOUBLE_EQ(fixture.get_budget()["spent"], to_usd(fixture.provider.get_billed_cost()));
  fixture.restart();
  EXPECT_DOUBLE_EQ(fixture.get_metric("loopcurb_budget_spent_usd"), to_usd(fixture.provider.get_billed_cost()));
  EXPECT_EQ(fixture.get_calls().size(), 6);
}

TEST(Budgets, HoldIncludesProviderHistoryAfterSyntheticResponse) {
  ProxyFixture fixture(
      make_budget_config("tokens: 30000, per: day", "defaults: {run: {max_steps: 1, at_limit: message}}"));
  sim::Agent agent = fixture.make_agent({.format = sim::Format::responses, .provider_history = true});
  EXPECT_EQ(agent.run_turn(std::string(70000, 'x') + " stubborn").text, kClosingMessage);
  EXPECT_EQ(agent.run_turn("hello").get_header("X-Loopcurb-Reason"), "budget");
}

}  // namespace
}  // namespace loopcurb
