#include "loopcurb/wire/rate_headers.hpp"

#include <gtest/gtest.h>

namespace loopcurb::wire {
namespace {

using namespace std::chrono_literals;

constexpr Time kResponseTime = std::chrono::sys_days(std::chrono::year(2027) / 1 / 2);

TEST(RateHeaders, ParsesOpenAiRequestWindow) {
  const Headers headers{{"x-ratelimit-limit-requests", "60"},
                        {"x-ratelimit-remaining-requests", "7"},
                        {"x-ratelimit-reset-requests", "6m0.5s"}};
  const RateLimitInfo info = parse_rate_limit_info(200, headers, "", kResponseTime);
  ASSERT_TRUE(info.requests.has_value());
  EXPECT_EQ(info.requests->limit, 60);
  EXPECT_EQ(info.requests->remaining, 7);
  EXPECT_EQ(info.requests->reset_after, 360500ms);
  EXPECT_FALSE(info.tokens.has_value());
}

TEST(RateHeaders, ParsesAnthropicTokenWindow) {
  const Headers headers{{"anthropic-ratelimit-tokens-remaining", "5"},
                        {"anthropic-ratelimit-tokens-reset", "2027-01-02T00:00:09Z"}};
  const RateLimitInfo info = parse_rate_limit_info(200, headers, "", kResponseTime);
  ASSERT_TRUE(info.tokens.has_value());
  EXPECT_EQ(info.tokens->remaining, 5);
  EXPECT_EQ(info.tokens->reset_after, 9s);
}

TEST(RateHeaders, ParsesRetryDelayFromHeadersOrErrorBody) {
  const auto parse_retry_after = [](const Headers& headers, std::string_view error_body = "") {
    return parse_rate_limit_info(503, headers, error_body, kResponseTime).retry_after;
  };
  EXPECT_EQ(parse_retry_after({{"retry-after-ms", "20"}, {"retry-after", "1"}}), 20ms);
  EXPECT_EQ(parse_retry_after({{"retry-after", "1.5"}}), 1500ms);
  EXPECT_EQ(parse_retry_after({{"Retry-After", "Sat, 02 Jan 2027 00:00:03 GMT"}}), 3s);
  EXPECT_EQ(parse_retry_after({}, R"({"error":{"details":[{"retryDelay":"12s"}]}})"), 12s);
  EXPECT_EQ(parse_retry_after({{"retry-after", "soon"}}), std::nullopt);
}

TEST(RateHeaders, SetsLimitedOnlyForRetryable429) {
  EXPECT_TRUE(parse_rate_limit_info(429, {}, R"({"error":{"type":"rate_limit_error"}})", kResponseTime).limited);
  EXPECT_FALSE(parse_rate_limit_info(429, {}, R"({"error":{"type":"insufficient_quota"}})", kResponseTime).limited);
  EXPECT_FALSE(parse_rate_limit_info(503, {}, "", kResponseTime).limited);
}

}  // namespace
}  // namespace loopcurb::wire
