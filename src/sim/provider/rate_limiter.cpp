#include "provider/rate_limiter.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace loopcurb::sim {

using Minutes = std::chrono::duration<double, std::chrono::minutes::period>;

RateLimiter::Bucket::Bucket(std::int64_t limit, Duration burst)
    : per_minute(limit),
      capacity(std::max(1.0, static_cast<double>(limit) * Minutes(burst).count())),
      available(capacity) {}

Duration RateLimiter::Bucket::get_time_until(double target_level) const {
  if (per_minute == 0 || available >= target_level) return {};
  return std::chrono::ceil<Duration>(Minutes((target_level - available) / static_cast<double>(per_minute)));
}

RateLimiter::RateLimiter(const RateLimit& limit)
    : requests_(limit.requests_per_minute, limit.burst_window), tokens_(limit.tokens_per_minute, limit.burst_window) {}

Duration RateLimiter::get_delay() {
  const auto now = std::chrono::steady_clock::now();
  for (Bucket* bucket : {&requests_, &tokens_}) {
    const double refill = Minutes(now - last_refill_).count() * static_cast<double>(bucket->per_minute);
    bucket->available = std::min(bucket->capacity, bucket->available + refill);
  }
  last_refill_ = now;
  return std::max(requests_.get_time_until(1), tokens_.get_time_until(1));
}

void RateLimiter::record_call(std::int64_t tokens) {
  requests_.available -= 1;
  tokens_.available -= static_cast<double>(tokens);
}

void RateLimiter::add_headers(Format format, Headers& headers) const {
  if (format == Format::gemini) return;
  for (const auto& [unit, bucket] : {std::pair("requests", requests_), std::pair("tokens", tokens_)}) {
    if (bucket.per_minute == 0) continue;
    const auto add_header = [&, unit_name = unit](std::string_view field_name, const std::string& value) {
      headers.add(format == Format::anthropic ? fmt::format("anthropic-ratelimit-{}-{}", unit_name, field_name)
                                              : fmt::format("x-ratelimit-{}-{}", field_name, unit_name),
                  value);
    };
    const Duration time_until_full = bucket.get_time_until(bucket.capacity);
    add_header("limit", std::to_string(bucket.per_minute));
    add_header("remaining", std::to_string(static_cast<std::int64_t>(std::max(bucket.available, 0.0))));
    add_header("reset", format == Format::anthropic
                            ? format_time(std::chrono::ceil<std::chrono::seconds>(get_system_time() + time_until_full))
                            : fmt::format("{:.3f}s", to_seconds(time_until_full)));
  }
}

}  // namespace loopcurb::sim
