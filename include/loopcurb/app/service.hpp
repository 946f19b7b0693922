#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "loopcurb/core/result.hpp"
#include "loopcurb/policy/config.hpp"
#include "loopcurb/store/storage.hpp"

namespace loopcurb::app {

/// The running program: storage, threads and both listeners. A port of 0 in the config selects a free port.
class Service {
 public:
  static Result<std::unique_ptr<Service>> start(policy::Config config, const std::filesystem::path& data_dir,
                                                const Clock& clock = get_system_time);
  /// Disconnects and settles open calls, then flushes the ledger.
  virtual ~Service() = default;

  /// Returns a URL without a trailing slash, such as http://127.0.0.1:8640.
  virtual const std::string& get_proxy_url() const = 0;
  virtual const std::string& get_admin_url() const = 0;
  virtual std::string get_admin_token() const = 0;
  virtual store::Storage& get_storage() = 0;

  /// Applies `config`, the result of loading the config file. If it holds an error or cannot be applied, logs and
  /// returns the error, and the previous config stays active.
  virtual Result<> reload_config(Result<policy::Config> config) = 0;

  /// Stops accepting calls, and blocks until the open calls have ended or `drain_timeout` has elapsed.
  void drain() {
    drain_until([] { return false; });
  }
  /// Like `drain`, but also returns when `should_abort`, which is polled every 100 ms, returns true.
  virtual void drain_until(const std::function<bool()>& should_abort) = 0;
};

}  // namespace loopcurb::app
