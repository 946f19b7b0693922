#include "loopcurb/app/service.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <ranges>
#include <span>
#include <thread>
#include <tuple>

#include "admin_address.hpp"
#include "data_dir.hpp"
#include "files.hpp"
#include "loopcurb/admin/admin.hpp"
#include "loopcurb/admin/span_exporter.hpp"
#include "loopcurb/app/config_file.hpp"
#include "loopcurb/core/hash.hpp"
#include "loopcurb/proxy/proxy.hpp"
#include "loopcurb/proxy/run_end.hpp"

namespace loopcurb::app {
namespace {

constexpr auto kOwnerReadWrite = std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;

Result<std::string> load_or_create_token(const std::filesystem::path& file) {
  std::string token = read_single_line_file(file);
  if (!token.empty()) return token;
  token = generate_random_hex(24);
  if (const Result<> result = replace_file(file, token + "\n", kOwnerReadWrite); !result) {
    return std::unexpected(result.error());
  }
  return token;
}

telemetry::ConfiguredLabels get_configured_labels(const policy::Config& config) {
  telemetry::ConfiguredLabels labels;
  for (const auto& [name, upstream] : config.upstreams) labels.upstreams.push_back(name);
  if (!config.teams) {
    labels.callers.push_back({.team = "default"});
    return labels;
  }
  for (const auto& [team_name, team] : *config.teams) {
    labels.callers.push_back({.team = team_name});
    for (const auto& [agent_name, agent] : team.agents) labels.callers.push_back({team_name, agent_name});
  }
  return labels;
}

/// Copies the settings that only a restart can change from `running` to `next`. Returns the keys that differed.
std::vector<std::string_view> restore_restart_only_settings(const policy::Config& running, policy::Config& next) {
  std::vector<std::string_view> changed_keys;
  const auto restore_setting = [&](std::string_view key, const auto& current, auto requested) {
    if (current != requested) changed_keys.push_back(key);
    requested = current;
  };
  const auto restore_listener = [&](const char* listen, const char* tls, const auto& current, auto& requested) {
    restore_setting(listen, std::tie(current.host, current.port), std::tie(requested.host, requested.port));
    restore_setting(tls, std::tie(current.cert_file, current.key_file),
                    std::tie(requested.cert_file, requested.key_file));
  };
  restore_listener("listen", "tls", running.listen, next.listen);
  restore_listener("admin.listen", "admin.tls", running.admin.listen, next.admin.listen);
  restore_setting("threads", std::tie(running.threads), std::tie(next.threads));
  restore_setting("store.url", std::tie(running.store.url), std::tie(next.store.url));
  restore_setting("store.ca_file", std::tie(running.store.ca_file), std::tie(next.store.ca_file));
  restore_setting("ledger.retention", std::tie(running.retention), std::tie(next.retention));
  return changed_keys;
}

/// Validates `config` against the address that the proxy listens on, and sets its admin token if that is empty.
Result<std::shared_ptr<const policy::Config>> finalize_config(policy::Config config,
                                                              const std::filesystem::path& data_dir) {
  // The loader checked the file's `listen`, which after a reload may differ from the bound address.
  const auto has_api_key = [](const auto& entry) { return !entry.second.api_key.empty(); };
  if (std::ranges::any_of(config.upstreams, has_api_key)) {
    if (const Result<> result = check_provider_key_exposure(config); !result) return std::unexpected(result.error());
  }
  if (config.admin.token.empty()) {
    Result<std::string> token = load_or_create_token(data_dir / kAdminTokenFile);
    if (!token) return std::unexpected(token.error());
    config.admin.token = std::move(*token);
  }
  return std::make_shared<const policy::Config>(std::move(config));
}

std::unique_ptr<telemetry::Telemetry> make_telemetry(const policy::Config& config) {
  auto telemetry = std::make_unique<telemetry::Telemetry>();
  telemetry->configure(get_configured_labels(config));
  return telemetry;
}

/// An error names `config_key`, the key of `listener` in the config.
Result<std::unique_ptr<net::Server>> start_server(const policy::Listener& listener, std::string_view config_key,
                                                  std::span<net::EventLoop> loops, net::Handler handler) {
  const net::ServerOptions options{
      .host = listener.host, .port = listener.port, .cert_file = listener.cert_file, .key_file = listener.key_file};
  std::vector<net::EventLoop*> loop_pointers;
  loop_pointers.reserve(loops.size());
  for (net::EventLoop& loop : loops) loop_pointers.push_back(&loop);
  auto server = net::Server::listen(options, loop_pointers, std::move(handler));
  if (!server) return std::unexpected(fmt::format("{} (config key: {})", server.error(), config_key));
  return server;
}

void run_maintenance_loop(const std::stop_token& stop_token, proxy::Proxy& proxy) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any condition;
  const auto is_stopping = [&] { return stop_token.stop_requested(); };
  while (!condition.wait_for(lock, stop_token, std::chrono::seconds(1), is_stopping)) proxy.run_maintenance();
}

/// Every member is complete after its initializer and depends only on those declared before it. So each thread starts
/// after the state that it reads exists, and is joined before that state is destroyed, also when start-up fails.
class RunningService final : public Service {
 public:
  /// Throws `std::bad_expected_access<std::string>` with the error of the step that failed.
  RunningService(std::unique_ptr<store::Storage> storage, const std::shared_ptr<const policy::Config>& config,
                 std::filesystem::path data_dir, const Clock& clock)
      : data_dir_(std::move(data_dir)),
        config_(config),
        storage_(std::move(storage)),
        telemetry_(make_telemetry(*config)),
        span_exporter_(*telemetry_),
        proxy_(proxy::Proxy::create(*storage_, *telemetry_, config, clock).value()),
        proxy_loops_(static_cast<std::size_t>(config->threads)),
        proxy_server_(
            start_server(config->listen, "listen", proxy_loops_, std::bind_front(&proxy::Proxy::serve, proxy_.get()))
                .value()),
        proxy_url_(make_local_url(config->listen, proxy_server_->get_port())),
        admin_({.storage = *storage_,
                .telemetry = *telemetry_,
                .get_config = [this] { return get_config(); },
                .get_status = [this] { return get_status(); },
                .clock = clock,
                .report_run_end = std::bind_front(proxy::report_run_end, std::ref(storage_->get_ledger()),
                                                  std::ref(*telemetry_), proxy::RunEndSource::external)}),
        admin_server_(start_server(config->admin.listen, "admin.listen", {&admin_loop_, 1},
                                   std::bind_front(&admin::AdminHandler::handle_request, &admin_))
                          .value()),
        admin_url_(make_local_url(config->admin.listen, admin_server_->get_port())),
        maintenance_thread_(run_maintenance_loop, std::ref(*proxy_)) {
    replace_file(data_dir_ / kAdminUrlFile, admin_url_ + "\n", kOwnerReadWrite).value();
  }

  ~RunningService() override {
    std::error_code ignored;
    std::filesystem::remove(data_dir_ / kAdminUrlFile, ignored);
    // Disconnect the agents first: destroying `admin_` waits for any running report.
    proxy_server_.reset();
  }
  RunningService(const RunningService&) = delete;
  RunningService& operator=(const RunningService&) = delete;

  const std::string& get_proxy_url() const override { return proxy_url_; }
  const std::string& get_admin_url() const override { return admin_url_; }
  std::string get_admin_token() const override { return get_config()->admin.token; }
  store::Storage& get_storage() override { return *storage_; }

  Result<> reload_config(Result<policy::Config> next) override {
    std::vector<std::string_view> restart_only_keys;
    if (next) restart_only_keys = restore_restart_only_settings(*get_config(), *next);
    Result<> reloaded = next ? apply_config(std::move(*next)) : std::unexpected(next.error());
    telemetry_->record_config_reload(reloaded.has_value());
    if (!reloaded) {
      for (const auto line : std::views::split(reloaded.error(), '\n')) {
        spdlog::error("config not reloaded, the previous config stays active: {}", std::string_view(line));
      }
    } else if (restart_only_keys.empty()) {
      spdlog::info("config reloaded");
    } else {
      spdlog::warn("config reloaded, but these keys require a restart: {}", fmt::join(restart_only_keys, ", "));
    }
    return reloaded;
  }

  void drain_until(const std::function<bool()>& should_abort) override {
    using SteadyClock = std::chrono::steady_clock;
    constexpr std::chrono::milliseconds kAbortCheckInterval{100};
    is_ready_ = false;
    const auto deadline = SteadyClock::now() + get_config()->drain_timeout;
    for (bool is_drained = false; !is_drained && SteadyClock::now() < deadline && !should_abort();) {
      const auto interval_end = SteadyClock::now() + kAbortCheckInterval;
      proxy_server_->drain(kAbortCheckInterval);
      is_drained = SteadyClock::now() < interval_end;
    }
  }

 private:
  std::shared_ptr<const policy::Config> get_config() const { return config_.load(); }

  admin::ProxyStatus get_status() const {
    return {.proxy_url = proxy_url_,
            .ready = is_ready_,
            .open_call_count = proxy_->get_open_call_count(),
            .queued_call_count = proxy_->get_queued_call_count()};
  }

  Result<> apply_config(policy::Config next) {
    const auto config = finalize_config(std::move(next), data_dir_);
    if (!config) return std::unexpected(config.error());
    if (Result<> result = proxy_->reload_config(*config); !result) return result;
    const policy::Config& current = **config;
    telemetry_->configure(get_configured_labels(current));
    const std::shared_ptr<const policy::Config> previous = config_.exchange(*config);
    if (previous->json_logs != current.json_logs || previous->log_level != current.log_level) {
      telemetry::configure_logs(current.json_logs, current.log_level);
    }
    return {};
  }

  const std::filesystem::path data_dir_;
  std::atomic<std::shared_ptr<const policy::Config>> config_;
  std::atomic<bool> is_ready_ = true;
  const std::unique_ptr<store::Storage> storage_;
  const std::unique_ptr<telemetry::Telemetry> telemetry_;
  admin::SpanExporter span_exporter_;  // outlives `proxy_`, to export the calls that are settled at shutdown
  const std::unique_ptr<proxy::Proxy> proxy_;
  std::vector<net::EventLoop> proxy_loops_;
  std::unique_ptr<net::Server> proxy_server_;
  const std::string proxy_url_;
  admin::AdminHandler admin_;
  net::EventLoop admin_loop_;
  const std::unique_ptr<net::Server> admin_server_;
  const std::string admin_url_;
  std::jthread maintenance_thread_;
};

}  // namespace

Result<std::unique_ptr<Service>> Service::start(policy::Config config, const std::filesystem::path& data_dir,
                                                const Clock& clock) {
  auto storage = store::Storage::open({.data_dir = data_dir,
                                       .retention = config.retention,
                                       .shared_url = config.store.url,
                                       .shared_ca_file = config.store.ca_file,
                                       .clock = clock});
  if (!storage) return std::unexpected(storage.error());
  // After `Storage::open`, which locks the data directory that holds the token file.
  const auto final_config = finalize_config(std::move(config), data_dir);
  if (!final_config) return std::unexpected(final_config.error());
  try {
    return std::make_unique<RunningService>(std::move(*storage), *final_config, data_dir, clock);
  } catch (const std::bad_expected_access<std::string>& failure) {
    return std::unexpected(failure.error());
  }
}

}  // namespace loopcurb::app
