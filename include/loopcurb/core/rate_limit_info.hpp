#pragma once

#include <cstdint>
#include <optional>

#include "loopcurb/core/time.hpp"

namespace loopcurb {

/// The rate limit state that a provider reports in a response.
struct RateLimitInfo {
  struct Window {
    std::int64_t limit = 0;  // 0 if not reported
    std::int64_t remaining = 0;
    Duration reset_after{};  // the time until the window is full again; 0 if not reported
  };

  bool limited = false;  // the provider rejected the call for its rate limit
  std::optional<Duration> retry_after{};
  std::optional<Window> requests{};
  std::optional<Window> tokens{};
};

}  // namespace loopcurb
