#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

TEST(CallLimits, RefusesModelOutsideAllowlist) {
  ProxyFixture fixture("defaults: {call: {models: ['gpt-*']}}");
  EXPECT_EQ(fixture.make_agent({.format = sim::Format::anthropic}).run_turn("hello").get_header("X-Loopcurb-Reason"),
            "model_not_allowed");
  const std::string with_fallback_model = make_chat_request("hello", R"("models":["claude-opus-5-6"],)");
  EXPECT_EQ(fixture.post(kChatPath, with_fallback_model).headers.get("X-Loopcurb-Reason"), "model_not_allowed");
  EXPECT_EQ(fixture.post(kChatPath, make_chat_request("hello")).status, 200);
}

TEST(CallLimits, AddsConfiguredOutputCap) {
  ProxyFixture fixture("defaults: {call: {max_output_tokens: 2000}}");
  ASSERT_EQ(fixture.make_agent().run_turn("hello").status, 200);
  EXPECT_EQ(fixture.provider.get_requests().back().max_output_tokens, 2000);
}

TEST(CallLimits, DividesRunTokenLimitAmongChoicesOfCallOutsideRun) {
  ProxyFixture fixture("defaults: {call: {max_output_tokens: 2000}, run: {max_tokens: 5000}}");
  ASSERT_EQ(fixture.post(kChatPath, make_chat_request("hello", R"("n":4,)")).status, 200);
  EXPECT_THAT(fixture.provider.get_requests().back().max_output_tokens, ::testing::Optional(::testing::Lt(1250)));
}

TEST(CallLimits, RefusesCallOutsideRunThatExceedsRunTokenLimit) {
  ProxyFixture fixture("defaults: {run: {max_tokens: 5000}}");
  EXPECT_EQ(fixture.post(kChatPath, make_chat_request(std::string(20000, 'x'))).headers.get("X-Loopcurb-Reason"),
            "max_tokens");
}

}  // namespace
}  // namespace loopcurb
