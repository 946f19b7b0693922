#include "loopcurb/wire/rate_headers.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "format.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::wire {
namespace {

constexpr std::array kSpendLimitCodes = std::to_array<std::string_view>(
    {"insufficient_quota", "spend_limit", "usage_limit_exceeded", "credit_balance_exhausted", "billing_error"});

struct WindowHeaders {
  std::string_view limit;
  std::string_view remaining;
  std::string_view reset;
};

constexpr std::array kRequestWindows = std::to_array<WindowHeaders>({
    {"x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"},
    {"anthropic-ratelimit-requests-limit", "anthropic-ratelimit-requests-remaining",
     "anthropic-ratelimit-requests-reset"},
});

constexpr std::array kTokenWindows = std::to_array<WindowHeaders>({
    {"x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"},
    {"anthropic-ratelimit-tokens-limit", "anthropic-ratelimit-tokens-remaining", "anthropic-ratelimit-tokens-reset"},
    {"x-ratelimit-limit-tokens-minute", "x-ratelimit-remaining-tokens-minute", ""},
});

/// Parses `text` as a number of seconds, a duration such as `6m0s`, or a timestamp, and returns the delay from `now`.
std::optional<Duration> parse_delay(std::string_view text, Time now) {
  if (text.empty()) return std::nullopt;
  const bool is_plain_number = text.find_first_not_of("0123456789.") == std::string_view::npos;
  if (const auto duration = is_plain_number ? parse_duration(std::string(text) + "s") : parse_duration(text))
    return duration;
  // Not `parse_timestamp`: this runs for every response, and must also accept an HTTP date.
  for (const char* format : {"%Y-%m-%dT%H:%M:%S", "%a, %d %b %Y %H:%M:%S"}) {
    std::tm timestamp{};
    if (strptime(std::string(text).c_str(), format, &timestamp) != nullptr) {
      return std::max(Duration{}, Time(std::chrono::seconds(timegm(&timestamp))) - now);
    }
  }
  return std::nullopt;
}

std::optional<RateLimitInfo::Window> parse_rate_window(const Headers& headers, const auto& header_variants, Time now) {
  for (const WindowHeaders& names : header_variants) {
    const auto remaining = parse_integer(headers.get(names.remaining));
    if (!remaining || *remaining < 0) continue;
    return RateLimitInfo::Window{parse_integer(headers.get(names.limit)).value_or(0), *remaining,
                                 parse_delay(headers.get(names.reset), now).value_or(Duration{})};
  }
  return std::nullopt;
}

std::optional<Duration> parse_retry_after(const Headers& headers, std::string_view error_body, Time now) {
  if (const auto delay = parse_duration(std::string(headers.get("retry-after-ms")) + "ms")) return delay;
  if (const auto delay = parse_delay(headers.get("retry-after"), now)) return delay;
  const EditableJson body(error_body);
  for (const json::Value detail : body["error"]["details"]) {
    if (const auto delay = parse_delay(detail["retryDelay"].get_raw_string(), now)) return delay;
  }
  return std::nullopt;
}

}  // namespace

RateLimitInfo parse_rate_limit_info(int status, const Headers& headers, std::string_view error_body, Time now) {
  RateLimitInfo info{.requests = parse_rate_window(headers, kRequestWindows, now),
                     .tokens = parse_rate_window(headers, kTokenWindows, now)};
  if (status < 400) return info;
  info.limited = status == 429 && std::ranges::none_of(kSpendLimitCodes, [&](std::string_view code) {
                   return error_body.contains(code);
                 });
  info.retry_after = parse_retry_after(headers, error_body, now);
  return info;
}

}  // namespace loopcurb::wire
