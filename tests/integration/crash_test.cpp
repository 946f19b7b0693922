#include <random>

#include "proxy_fixture.hpp"
#include "proxy_process.hpp"

namespace loopcurb {
namespace {

TEST(Crash, RecordsEveryCallAfterSigkill) {
  sim::Provider provider;
  const TempDirectory directory;
  const std::filesystem::path config_file = directory.get_path() / "loopcurb.yaml";
  const std::filesystem::path data_dir = directory.get_path() / "data";
  std::ofstream(config_file) << "listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0'}\n"
                             << provider.make_config() << "defaults: {run: {max_steps: 1000}}";
  std::mt19937 random(7);
  std::int64_t complete_response_count = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    ProxyProcess proxy(config_file, data_dir);
    const std::int64_t kill_at_request =
        provider.get_stats().request_count + 5 + static_cast<std::int64_t>(random() % 60);
    const std::jthread kill_thread([&] {
      EXPECT_TRUE(
          provider.wait_until([=](const sim::ProviderStats& stats) { return stats.request_count >= kill_at_request; }));
      proxy.send_signal(SIGKILL);
      EXPECT_EQ(proxy.wait(), -SIGKILL);
    });
    std::vector<sim::Agent> agents = make_agents({proxy.get_url()}, 8, {.max_output_tokens = 500});
    for (const sim::Turn& turn : sim::run_turns_concurrently(agents, "stubborn pace=1"))
      complete_response_count += std::ssize(turn.executed_tool_calls);
  }
  const ProxyProcess restarted(config_file, data_dir);
  const auto calls = store::LedgerQueries::open(data_dir).value()->query_calls({.limit = 1000}).value().items;
  EXPECT_GT(complete_response_count, 0);
  NanoUsd charged = 0;
  for (const CallRecord& call : calls) charged += call.cost;
  EXPECT_GE(std::ssize(calls), provider.get_stats().request_count);
  EXPECT_GE(std::ranges::count(calls, false, &CallRecord::estimated), complete_response_count);
  EXPECT_GE(charged, provider.get_billed_cost());
}

}  // namespace
}  // namespace loopcurb
