#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "loopcurb/core/result.hpp"
#include "loopcurb/net/server.hpp"
#include "loopcurb/policy/config.hpp"
#include "loopcurb/store/storage.hpp"
#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::proxy {

/// Serves the proxy port. Thread-safe.
class Proxy {
 public:
  /// Blocks while it restores the budgets' spend from the ledger. `config->admin.token` must be set.
  static Result<std::unique_ptr<Proxy>> create(store::Storage& storage, telemetry::Telemetry& telemetry,
                                               std::shared_ptr<const policy::Config> config, Clock clock);
  ~Proxy();
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;

  /// Replaces the config; open calls keep their snapshot. Blocks while it restores the spend of new budgets from the
  /// ledger. On an error the previous config stays in effect. `config->admin.token` must be set.
  Result<> reload_config(std::shared_ptr<const policy::Config> config);

  net::Task<> serve(net::Exchange& exchange);

  /// Ends abandoned runs and restores a shared store's counters. Blocks; call it about once a second.
  void run_maintenance();

  std::int64_t get_open_call_count() const;
  std::int64_t get_queued_call_count() const;

  struct ProxyState;

 private:
  explicit Proxy(std::unique_ptr<ProxyState> state);

  std::unique_ptr<ProxyState> state_;
};

}  // namespace loopcurb::proxy
