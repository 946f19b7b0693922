#pragma once

#include <mutex>
#include <vector>

#include "event_loop.hpp"

namespace loopcurb::net {

/// Limits the total memory of large request bodies across all event loops.
class BodyMemoryLimiter {
 public:
  explicit BodyMemoryLimiter(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  /// Returns false if `bytes` would exceed the limit; `memory_released` is then notified on the next `release`.
  bool try_acquire(std::size_t bytes, const AsyncEvent& memory_released) {
    const std::scoped_lock lock(mutex_);
    if (used_bytes_ > 0 && (used_bytes_ > max_bytes_ || bytes > max_bytes_ - used_bytes_)) {
      waiters_.push_back(memory_released);
      return false;
    }
    used_bytes_ += bytes;
    return true;
  }

  void release(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    used_bytes_ -= bytes;
    for (const AsyncEvent& memory_released : waiters_) memory_released.notify();
    waiters_.clear();
  }

 private:
  std::size_t max_bytes_;
  std::mutex mutex_;
  std::size_t used_bytes_ = 0;
  std::vector<AsyncEvent> waiters_;
};

}  // namespace loopcurb::net
