#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <span>
#include <unordered_map>

#include "loopcurb/core/call_record.hpp"
#include "loopcurb/core/transaction.hpp"

namespace loopcurb::policy {

/// The calls that wait in this process, in one queue per limit. Teams are served round-robin, and each team's calls in
/// order of call id. Only the first waiter of a queue retries admission. Thread-safe.
class WaitQueue {
 public:
  struct Waiter {
    Key limit_key{};
    Fingerprint team = 0;
    CallId call_id = 0;
  };

  static constexpr std::size_t kMaxWaitersPerTeam = 2'000;
  static constexpr std::int64_t kMaxWaiters = 10'000;

  /// Returns false if the queue is full. `wake` is called, with the mutex locked, whenever the waiter should retry.
  bool add_waiter(const Waiter& waiter, std::function<void()> wake);
  void remove_waiter(const Waiter& waiter);

  bool is_first(const Waiter& waiter) const;
  std::size_t get_length(const Key& limit_key) const;
  /// Wakes the first waiter for the key of each of `claims`. Call it after releasing their quota.
  void wake_first_waiters(std::span<const QuotaClaim> claims) const;

  std::int64_t size() const { return size_.load(std::memory_order_relaxed); }

 private:
  struct TeamQueue {
    Fingerprint team = 0;
    std::map<CallId, std::function<void()>> waiters{};
  };

  struct LimitQueue {
    std::list<TeamQueue> teams{};
    std::size_t length = 0;
  };

  mutable std::mutex mutex_;
  std::unordered_map<Key, LimitQueue, KeyHash> queues_;
  std::unordered_map<Fingerprint, std::size_t> team_waiter_counts_;
  std::atomic<std::int64_t> size_{0};
};

}  // namespace loopcurb::policy
