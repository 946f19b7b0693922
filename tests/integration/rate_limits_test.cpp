#include <fmt/format.h>

#include <future>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

using namespace std::chrono_literals;

TEST(RateLimits, RefusalHasAccurateRetryAfterAndConsumesNoQuota) {
  ProxyFixture fixture("defaults: {call: {max_wait: 50ms}}\nteams: {default: {rate: {requests_per_minute: 2}}}");
  for (int i = 0; i < 2; ++i) EXPECT_EQ(fixture.post(kChatPath, make_chat_request("hi")).status, 200);
  for (int i = 0; i < 3; ++i) {
    const net::Response refused = fixture.post(kChatPath, make_chat_request("hi"));
    EXPECT_EQ(refused.headers.get("X-Loopcurb-Reason"), "rate_limit");
    EXPECT_NEAR(std::stoi(std::string(refused.headers.get("Retry-After"))), 25, 5);
  }
  fixture.clock.advance(30s);
  EXPECT_EQ(fixture.post(kChatPath, make_chat_request("hi")).status, 200);
}

TEST(RateLimits, TokenRateExcludesCacheReadsAndOutputCap) {
  StubServer server;
  const RunningProxy proxy(
      fmt::format("upstreams: {{anthropic: {{url: '{}', rate: {{tokens_per_minute: 10000}}}}}}\ndefaults: {{call: "
                  "{{max_wait: 0s}}}}",
                  server.get_url()));
  server.set_json_response(R"({"usage":{"input_tokens":1900,"cache_read_input_tokens":8000,"output_tokens":100}})");
  const std::string request = make_chat_request(std::string(39600, 'x'), R"("max_tokens":128000,)");
  for (int i = 0; i < 5; ++i) EXPECT_EQ(proxy.post(kMessagesPath, request).status, 200) << i;
  EXPECT_EQ(proxy.post(kMessagesPath, request).status, 429);
}

TEST(RateLimits, ClientDisconnectReleasesConcurrencySlot) {
  ProxyFixture fixture("", {}, "rate: {concurrent_calls: 1}");
  RawClient stalled_client(fixture.get_url());
  stalled_client.post(kChatPath, make_chat_request("stall=0"));
  ASSERT_TRUE(wait_for_stalled(fixture.provider, 1));
  RawClient queued_client(fixture.get_url());
  queued_client.post(kChatPath, make_chat_request("hi"));
  ASSERT_TRUE(wait_until([&] { return fixture.get_metric("loopcurb_queued_calls") == 1; }));
  stalled_client.close();
  EXPECT_TRUE(queued_client.read_until("Done"));
}

TEST(RateLimits, SchedulesQueuedCallsFairlyAcrossTeams) {
  ProxyFixture fixture("", {}, "rate: {concurrent_calls: 1}");
  RawClient stalled_client(fixture.get_url());
  stalled_client.post(kChatPath, make_chat_request("stall=0"));
  ASSERT_TRUE(wait_for_stalled(fixture.provider, 1));
  auto noisy =
      std::async(std::launch::async, [&] { return fixture.run_concurrent_agents(20, {.url = "/t/noisy"}, "noisy"); });
  ASSERT_TRUE(wait_until([&] { return fixture.get_metric("loopcurb_queued_calls") == 20; }));
  auto quiet =
      std::async(std::launch::async, [&] { return fixture.make_agent({.url = "/t/quiet"}).run_turn("quiet"); });
  ASSERT_TRUE(wait_until([&] { return fixture.get_metric("loopcurb_queued_calls") == 21; }));
  fixture.provider.resume_stalled();
  EXPECT_EQ(quiet.get().status, 200);
  EXPECT_EQ(std::ranges::count(noisy.get(), 200, &sim::Turn::status), 20);
  EXPECT_EQ(fixture.provider.get_requests().at(2).get_user_text(), "quiet");
  EXPECT_EQ(fixture.provider.get_stats().max_open_count, 1);
}

TEST(RateLimits, AdaptsToProviderRateLimit) {
  for (const sim::Format format : {sim::Format::chat, sim::Format::anthropic}) {
    ProxyFixture fixture("", {.rate_limit = {.requests_per_minute = 3600, .burst_window = 1s}});
    for (const sim::Turn& turn : fixture.run_concurrent_agents(50, {.format = format}, "steps=5"))
      EXPECT_EQ(turn.text, "Done after 5 steps.") << turn;
    const sim::ProviderStats stats = fixture.provider.get_stats();
    EXPECT_LT(stats.rate_limited_count * 50, stats.request_count) << stats.rate_limited_count;
  }
}

}  // namespace
}  // namespace loopcurb
