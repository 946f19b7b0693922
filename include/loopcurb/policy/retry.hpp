#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/time.hpp"

namespace loopcurb::policy {

/// Whether `status` means that the provider rejected the request before processing it, and so did not bill it.
constexpr bool is_retryable_status(int status) { return status == 429 || status == 503 || status == 529; }

/// Exponential backoff: doubles with `retry_index`, which starts at 0. `jitter_seed` may be any number. The result is
/// at least the provider's `retry_after`.
inline Duration compute_retry_delay(std::int64_t retry_index, std::optional<Duration> retry_after,
                                    Fingerprint jitter_seed) {
  const Duration backoff = std::chrono::milliseconds(250) * (1 << std::min<std::int64_t>(retry_index, 5));
  const Duration jitter{static_cast<Duration::rep>(jitter_seed % static_cast<Fingerprint>(backoff.count()))};
  return std::max(retry_after.value_or(Duration{}), backoff / 2) + jitter / 2;
}

}  // namespace loopcurb::policy
