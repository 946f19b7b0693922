#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "proxy_state.hpp"

namespace loopcurb::proxy {

using SteadyClock = std::chrono::steady_clock;

inline Duration get_elapsed_time(SteadyClock::time_point start) {
  return std::chrono::ceil<Duration>(SteadyClock::now() - start);
}

/// Measurements that the phases accumulate for the call's record. No decision but `max_wait` depends on them.
struct CallStats {
  Duration queue_time{};
  Duration wait_time{};  // for the client, the provider, a queue or an approver
  Duration time_to_first_token{};
  std::int64_t retry_count = 0;
};

/// What stays the same throughout one call, and its cancellation. It holds no result of any phase.
class CallContext {
 public:
  explicit CallContext(ProxyState& proxy_state);
  ~CallContext();
  CallContext(const CallContext&) = delete;
  CallContext& operator=(const CallContext&) = delete;

  ProxyState& state;
  const std::shared_ptr<const ConfigSnapshot> snapshot;
  const SteadyClock::time_point started_at = SteadyClock::now();
  const Time start_time;
  const CallId id;
  CallStats stats{};

  const policy::Config& get_config() const { return *snapshot->config; }
  store::Store& get_store() const { return state.storage.get_store(); }

  /// Cancels the upstream exchange and ends `wait_for_event`. The transport calls it when the client disconnects.
  void cancel();
  bool is_cancelled() const { return is_cancelled_; }

  /// Replaces the call's previous upstream exchange, if any. The result is valid until this function is called again.
  net::ClientExchange& create_upstream_exchange(std::shared_ptr<const net::Origin> origin);
  void close_upstream_exchange() { upstream_exchange_.reset(); }

  /// Returns after `timeout`, on cancellation, or when `get_wake_event()` is notified.
  net::Task<> wait_for_event(Duration timeout);
  const net::AsyncEvent& get_wake_event();

 private:
  bool is_cancelled_ = false;
  std::optional<net::AsyncEvent> wake_event_;
  std::optional<net::ClientExchange> upstream_exchange_;
};

/// Adds its own lifetime to `CallStats::wait_time`.
class ScopedWaitTimer {
 public:
  explicit ScopedWaitTimer(CallStats& stats) : stats_(stats) {}
  ~ScopedWaitTimer() { stats_.wait_time += get_elapsed_time(start_); }
  ScopedWaitTimer(const ScopedWaitTimer&) = delete;
  ScopedWaitTimer& operator=(const ScopedWaitTimer&) = delete;

 private:
  CallStats& stats_;
  SteadyClock::time_point start_ = SteadyClock::now();
};

}  // namespace loopcurb::proxy
