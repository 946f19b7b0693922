#include <fmt/format.h>

#include "proxy_fixture.hpp"
#include "support/redis_server.hpp"

namespace loopcurb {
namespace {

using namespace std::chrono_literals;

class Fleet : public ::testing::Test {
 protected:
  std::string make_config(std::string_view extra_yaml, std::string_view store_options = {}) const {
    return fmt::format("{}store: {{url: '{}'{}}}\n{}", provider.make_config(), redis.get_url(), store_options,
                       extra_yaml);
  }

  RedisServer redis;
  sim::Provider provider;
};

TEST_F(Fleet, SharesOneBudgetAcrossProxies) {
  const std::string yaml = make_config(make_budget_config("usd: 10, per: month"));
  const RunningProxy first(yaml);
  const RunningProxy second(yaml);
  const RunningProxy third(yaml);
  for (int round = 0; round < 4; ++round) {
    std::vector<sim::Agent> agents =
        make_agents({first.get_url(), second.get_url(), third.get_url()}, 60, {.max_output_tokens = 9000});
    sim::run_turns_concurrently(agents, "tokens=max");
  }
  EXPECT_GE(to_usd(provider.get_billed_cost()), 9);
  EXPECT_LE(to_usd(provider.get_billed_cost()), 10);
  EXPECT_TRUE(wait_until([&] { return second.get_total_cost() == provider.get_billed_cost(); }));
  EXPECT_DOUBLE_EQ(third.get_budget()["spent"], to_usd(provider.get_billed_cost()));
}

TEST_F(Fleet, EnforcesMaxStepsAcrossProxies) {
  const std::string yaml = make_config("defaults: {run: {max_steps: 4, at_limit: error}}");
  const std::array<RunningProxy, 2> proxies{RunningProxy(yaml), RunningProxy(yaml)};
  Json request = Json::parse(sim::make_first_request({}, "stubborn").body);
  for (std::size_t step = 0; step < 4; ++step) {
    const net::Response response = proxies.at(step % 2).post(kChatPath, request.dump());
    ASSERT_EQ(response.status, 200) << response.body;
    const Json message = Json::parse(response.body)["choices"][0]["message"];
    request["messages"].push_back(message);
    request["messages"].push_back(
        {{"role", "tool"}, {"tool_call_id", message["tool_calls"][0]["id"]}, {"content", std::to_string(step)}});
  }
  EXPECT_EQ(proxies[0].post(kChatPath, request.dump()).headers.get("X-Loopcurb-Reason"), "max_steps");
}

TEST_F(Fleet, PreservesSpendAcrossRedisSuspendFlushAndRestart) {
  const std::string yaml =
      make_config(make_budget_config("usd: 1000, per: month", "defaults: {run: {max_steps: 1000}}"));
  const RunningProxy first(yaml);
  const RunningProxy second(yaml);
  {
    const std::jthread load([&](const std::stop_token& stop) {
      for (int round = 0; round < 5000 && !stop.stop_requested(); ++round) {
        std::vector<sim::Agent> agents =
            make_agents({first.get_url(), second.get_url()}, 6, {.max_output_tokens = 500});
        sim::run_turns_concurrently(agents, "steps=3 delay=5");
        std::this_thread::sleep_for(10ms);
      }
    });
    const auto wait_for_more_calls = [this] {
      const std::int64_t target_count = provider.get_stats().billed_count + 30;
      EXPECT_TRUE(provider.wait_until(
          [target_count](const sim::ProviderStats& stats) { return stats.billed_count >= target_count; }));
    };
    wait_for_more_calls();
    redis.suspend();
    EXPECT_EQ(first.post(kChatPath, make_chat_request("hello")).headers.get("X-Loopcurb-Reason"), "store_unavailable");
    redis.resume();
    wait_for_more_calls();
    redis.flush();
    wait_for_more_calls();
    redis.restart();
    wait_for_more_calls();
  }
  EXPECT_TRUE(wait_until([&] {
    const Json budget = first.get_budget();
    return from_usd(budget["spent"]) == provider.get_billed_cost() && budget["held"] == 0;
  })) << first.get_budget()
      << "; expected spend " << format_usd(provider.get_billed_cost());
}

TEST_F(Fleet, ChargesFailOpenCallsAfterOutage) {
  const RunningProxy proxy(make_config(make_budget_config("usd: 10, per: month"), ", on_outage: allow"));
  redis.stop();
  EXPECT_EQ(proxy.post(kChatPath, make_chat_request("hello")).status, 200);
  redis.start();
  const RunningProxy other(make_config(make_budget_config("usd: 10, per: month")));
  EXPECT_TRUE(wait_until(
      [&] { return from_usd(other.get_metric("loopcurb_budget_spent_usd")) == provider.get_billed_cost(); }));
}

}  // namespace
}  // namespace loopcurb
