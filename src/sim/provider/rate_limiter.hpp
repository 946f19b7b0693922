#pragma once

#include <chrono>
#include <cstdint>

#include "loopcurb/sim/provider.hpp"

namespace loopcurb::sim {

class RateLimiter {
 public:
  explicit RateLimiter(const RateLimit& limit);

  /// Returns the time until a call would be admitted, or zero if it would be admitted now.
  Duration get_delay();
  /// `tokens` is known only after the call, so the token bucket can become negative.
  void record_call(std::int64_t tokens);
  /// Adds the rate limit headers of the provider of `format` to `headers`.
  void add_headers(Format format, Headers& headers) const;

 private:
  struct Bucket {
    Bucket(std::int64_t limit, Duration burst);
    Duration get_time_until(double target_level) const;

    std::int64_t per_minute;
    double capacity;
    double available;
  };

  Bucket requests_;
  Bucket tokens_;
  std::chrono::steady_clock::time_point last_refill_ = std::chrono::steady_clock::now();
};

}  // namespace loopcurb::sim
