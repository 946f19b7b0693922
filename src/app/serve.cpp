#include "serve.hpp"

#include <fmt/format.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <csignal>
#include <cstdio>

#include "config_source.hpp"
#include "control_signals.hpp"
#include "data_dir.hpp"
#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::app {
namespace {

void configure_process() {
  // The process that reads the log may close its pipe.
  std::signal(SIGPIPE, SIG_IGN);
  // Each open call uses two file descriptors.
  if (rlimit descriptor_limit{}; ::getrlimit(RLIMIT_NOFILE, &descriptor_limit) == 0) {
    descriptor_limit.rlim_cur = descriptor_limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &descriptor_limit);
  }
#ifdef __GLIBC__
  // By default glibc maps and unmaps the memory of each large body, which doubles the cost of such a call.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);   // NOLINT(concurrency-mt-unsafe): no other thread exists yet
  ::mallopt(M_TRIM_THRESHOLD, 16 << 20);  // NOLINT(concurrency-mt-unsafe): no other thread exists yet
#endif
}

void trim_heap() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

std::string format_base_urls(const policy::Config& config, const std::string& proxy_url) {
  struct Client {
    std::string_view upstream, variable, path;
  };
  constexpr auto kClients = std::to_array<Client>({{"openai", "OPENAI_BASE_URL", "/v1"},
                                                   {"anthropic", "ANTHROPIC_BASE_URL", ""},
                                                   {"gemini", "GOOGLE_GEMINI_BASE_URL", ""}});
  const bool needs_team_in_path = config.keys.empty() && config.teams && !config.teams->contains("default");
  const std::string base = proxy_url + (needs_team_in_path ? "/t/TEAM" : "");

  std::string text;
  for (const Client& client : kClients) {
    if (!config.upstreams.contains(client.upstream)) continue;
    text += fmt::format("  export {}={}/{}{}\n", client.variable, base, client.upstream, client.path);
  }
  std::vector<std::string_view> names;
  names.reserve(config.upstreams.size());
  for (const auto& [name, upstream] : config.upstreams) names.emplace_back(name);
  return text +
         fmt::format("\nAny upstream: {}/[t/TEAM/][a/AGENT/]UPSTREAM/<the provider's own path>\nUpstreams:    {}\n",
                     proxy_url, fmt::join(names, ", "));
}

void print_startup_banner(const Service& service, const policy::Config& config, const std::filesystem::path& data_dir) {
  if (config.json_logs) {
    spdlog::info("listening on {}, admin port at {}", service.get_proxy_url(), service.get_admin_url());
    return;
  }
  // Print the token only to a terminal: any other output may be a log that others can read.
  std::string console_url = service.get_admin_url() + "/";
  if (::isatty(STDOUT_FILENO)) {
    console_url += "#token=" + boost::urls::encode(service.get_admin_token(), boost::urls::unreserved_chars);
  } else if (config.admin.token.empty()) {
    console_url += fmt::format(" (the token is in {})", (data_dir / kAdminTokenFile).string());
  }
  const std::string banner = fmt::format(
      "loopcurb is listening on {}. Point an agent at it:\n\n{}Console:      {}\nMetrics:      {}/metrics\n"
      "Data dir:     {}\n\n",
      service.get_proxy_url(), format_base_urls(config, service.get_proxy_url()), console_url, service.get_admin_url(),
      data_dir.string());
  std::fputs(banner.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

Result<> run_serve_command(const std::filesystem::path& config_file, const std::filesystem::path& data_dir) {
  const ControlSignals signals;
  configure_process();

  ConfigSource source(config_file, data_dir);
  const Result<policy::Config> config = source.load();
  if (!config) return std::unexpected(config.error());
  telemetry::configure_logs(config->json_logs, config->log_level);
  const auto started = Service::start(*config, data_dir);
  if (!started) return std::unexpected(started.error());
  Service& service = **started;
  trim_heap();
  print_startup_banner(service, *config, data_dir);

  for (int signal = 0; !ControlSignals::is_stop_signal(signal); signal = signals.wait(std::chrono::milliseconds(200))) {
    if (signal == SIGHUP) source.force_reload();
    source.reload_if_changed(service, std::chrono::steady_clock::now());
  }
  spdlog::info("draining open calls before exit; a second signal stops immediately");
  service.drain_until([&] { return ControlSignals::is_stop_signal(signals.wait({})); });
  return {};
}

}  // namespace loopcurb::app
