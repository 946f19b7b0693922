#pragma once

#include <functional>
#include <memory>
#include <string>

#include "loopcurb/net/server.hpp"
#include "loopcurb/policy/admission_types.hpp"
#include "loopcurb/policy/config.hpp"
#include "loopcurb/store/storage.hpp"
#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::admin {

/// Runtime state of the proxy, for `/readyz`, `/metrics` and `/api/status`.
struct ProxyStatus {
  std::string proxy_url{};  // the bound address, such as http://127.0.0.1:8640
  bool ready = true;        // false while draining
  std::int64_t open_call_count = 0;
  std::int64_t queued_call_count = 0;
};

/// The state that `AdminHandler` reads. Its threads may use every member from construction until destruction.
struct Services {
  store::Storage& storage;
  telemetry::Telemetry& telemetry;
  /// Returns the active config, which is never null and in which `admin.token` is set.
  std::function<std::shared_ptr<const policy::Config>()> get_config;
  std::function<ProxyStatus()> get_status;
  Clock clock = get_system_time;
  /// Reports a run that an operator has stopped.
  std::function<void(const policy::RunEnd&)> report_run_end{};
};

/// Handles requests to the admin port: metrics, health checks, the API and the console. Also sends budget alerts.
class AdminHandler {
 public:
  explicit AdminHandler(Services services);
  ~AdminHandler();
  AdminHandler(const AdminHandler&) = delete;
  AdminHandler& operator=(const AdminHandler&) = delete;

  net::Task<> handle_request(net::Exchange& exchange);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace loopcurb::admin
