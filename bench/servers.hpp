#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "load.hpp"
#include "loopcurb/sim/provider.hpp"
#include "support/certificate.hpp"
#include "support/child_process.hpp"
#include "support/redis_server.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb::bench {

/// The simulated provider, running in this process.
class Upstream {
 public:
  explicit Upstream(bool tls = false);

  sim::Provider& get_provider() { return *provider_; }
  const sim::Provider& get_provider() const { return *provider_; }
  const std::optional<Certificate>& get_certificate() const { return certificate_; }

 private:
  std::optional<Certificate> certificate_;
  std::optional<sim::Provider> provider_;
};

/// A proxy in a child process, which the destructor kills.
class ProxyProcess {
 public:
  virtual ~ProxyProcess() = default;

  const Target& get_target() const { return target_; }
  pid_t get_pid() const { return process_->get_pid(); }

  /// Returns the CPU time of all threads, after `flush_deferred_work`.
  Seconds get_cpu_time() const;
  double get_resident_bytes() const;
  std::int64_t count_open_descriptors() const;

 protected:
  explicit ProxyProcess(std::string name, bool has_upstream_prefix = true);

  /// Starts `command` and returns when the port accepts connections.
  void launch(std::vector<std::string> command);
  std::string write_file(std::string_view name, std::string_view text) const;
  const std::filesystem::path& get_directory() const { return directory_.get_path(); }
  std::uint16_t get_port() const { return port_.get_number(); }

 private:
  virtual void flush_deferred_work() const {}

  TempDirectory directory_;
  ReservedPort port_;
  Target target_;
  std::optional<ChildProcess> process_;
};

/// nginx with one worker, as a plain reverse proxy.
class Nginx final : public ProxyProcess {
 public:
  explicit Nginx(const Upstream& upstream);
};

/// LiteLLM with no database, key or budget. Serves only Chat Completions.
class LiteLlm final : public ProxyProcess {
 public:
  explicit LiteLlm(const Upstream& upstream);
};

/// Per-scenario additions to the base config, which enables every feature.
struct ProxySetup {
  int threads = 1;
  int concurrent_calls = 100'000;
  int extra_team_count = 0;  // named team-0, team-1, ...; see `make_team_key`
  std::string store_url{};
  std::string second_upstream_url{};  // adds an upstream named `second`
  std::filesystem::path data_dir{};   // default: a new directory
};

std::string make_team_key(int index);

class Loopcurb final : public ProxyProcess {
 public:
  Loopcurb(const std::string& program, const Upstream& upstream, const ProxySetup& setup = {});

  /// Returns the body of `GET path` on the admin port. Throws unless the status is 200.
  std::string fetch_admin(const std::string& path) const;
  /// Returns the sum of all series of the metric `name`. Throws if it has none.
  double get_metric(std::string_view name) const;
  /// Writes `max_steps` to the config file and waits until the proxy has reloaded it.
  void reload_config(int max_steps) const;

 private:
  void flush_deferred_work() const override;
  std::string write_config(int max_steps) const;

  ReservedPort admin_port_;
  std::shared_ptr<const net::Origin> admin_origin_ = make_loopback_origin(admin_port_.get_number());
  std::string config_;
};

}  // namespace loopcurb::bench
