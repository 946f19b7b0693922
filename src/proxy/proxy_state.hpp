#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "background_holds.hpp"
#include "idempotency_cache.hpp"
#include "loopcurb/net/client.hpp"
#include "loopcurb/policy/adaptive_rate_limiter.hpp"
#include "loopcurb/policy/usage_predictor.hpp"
#include "loopcurb/policy/wait_queue.hpp"
#include "loopcurb/proxy/proxy.hpp"
#include "loopcurb/proxy/run_end.hpp"
#include "upstream_authenticator.hpp"

namespace loopcurb::proxy {

/// An upstream with its connection origin.
struct UpstreamRoute {
  const policy::Upstream* upstream = nullptr;
  std::shared_ptr<const net::Origin> origin{};
  bool is_regional_host = false;  // the host has higher prices than the provider's global one
  std::shared_ptr<const UpstreamAuthenticator> authenticator{};  // null if the caller's credentials are forwarded
};

/// A config and the values derived from it. A call uses one snapshot for its whole lifetime.
struct ConfigSnapshot {
  std::shared_ptr<const policy::Config> config{};
  policy::NameMap<UpstreamRoute> routes{};
  policy::NameMap<std::shared_ptr<const net::Origin>> webhooks{};  // by URL
  Duration min_idle_timeout{};
};

/// The state that all calls share.
struct Proxy::ProxyState {
  store::Storage& storage;
  telemetry::Telemetry& telemetry;
  Clock clock;
  std::uint32_t replica_id = 0;

  policy::UsagePredictor usage_predictor{};
  policy::WaitQueue wait_queue{};
  policy::AdaptiveRateLimiter rate_limiter{};
  IdempotencyCache idempotency_cache{};
  BackgroundHoldRegistry background_holds{};
  std::atomic<std::int64_t> open_call_count{0};
  std::atomic<std::size_t> decoded_request_bytes{0};  // the total decoded size of the compressed requests in memory

  std::shared_ptr<const ConfigSnapshot> get_snapshot() {
    const std::scoped_lock lock(mutex);
    return current_snapshot;
  }

  void report_run_end(const policy::RunEnd& run_end, RunEndSource source) {
    proxy::report_run_end(storage.get_ledger(), telemetry, source, run_end);
  }

  std::mutex mutex{};
  std::shared_ptr<const ConfigSnapshot> current_snapshot{};
  /// A snapshot that was replaced while calls were open; new budgets do not yet count those calls.
  std::optional<std::weak_ptr<const ConfigSnapshot>> replaced_snapshot{};
  bool restore_due = false;
};

using ProxyState = Proxy::ProxyState;

}  // namespace loopcurb::proxy
