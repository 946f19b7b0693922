#include "servers.hpp"

#include <fmt/format.h>

#include <ctime>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "loopcurb/core/text.hpp"

namespace loopcurb::bench {
namespace {

constexpr std::string_view kAdminToken = "bench-admin-token-0123456789abcdef";

constexpr std::string_view kNginxConfig = R"(
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 12000; }}
http {{
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  client_max_body_size 64m;
  client_body_buffer_size 64m;
  keepalive_requests 1000000000;
  upstream provider {{ server 127.0.0.1:{upstream}; keepalive 256; keepalive_requests 1000000000; }}
  server {{
    listen 127.0.0.1:{port} backlog=4096;
    location / {{
      proxy_pass {scheme}://provider;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffering off;
      proxy_read_timeout 15m;
      proxy_ssl_protocols TLSv1.3;
    }}
  }}
}}
)";

constexpr std::string_view kLiteLlmConfig = R"(
model_list:
  - model_name: gpt-6.2-sol
    litellm_params: {{model: openai/gpt-6.2-sol, api_base: "{}/v1", api_key: provider-key}}
general_settings: {{forward_client_headers_to_llm_api: true}}
litellm_settings: {{telemetry: false}}
)";

// Every limit is evaluated on each call, but is too high to be reached.
constexpr std::string_view kLoopcurbConfig = R"(
listen: 127.0.0.1:{port}
admin: {{listen: "127.0.0.1:{admin_port}", token: {token}}}
threads: {threads}
prices: {{"*": {prices}}}
teams:
  bench:
    keys: [{key}]
    budgets: [{{usd: 1000000, per: month}}, {{tokens: 1000000000000, per: day}}]
    rate: {{requests_per_minute: 100000000, tokens_per_minute: 1000000000000, concurrent_calls: {concurrent_calls}}}
)";

constexpr std::string_view kLoopcurbDefaults = R"(
defaults:
  run: {{max_steps: {}, max_usd: 100000}}
  cache: auto
  tools:
    default: deny
    rules:
      - {{match: "delete_*", action: deny}}
      - {{match: refund, args: {{/amount: {{above: 100}}}}, action: ask}}
      - {{match: read_file, args: {{/path: {{matches: "/etc/*"}}}}, action: deny}}
      - {{match: "read_*", action: allow}}
)";

bool is_listening(std::uint16_t port) {
  const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket < 0) return false;
  const sockaddr_in address = make_loopback_address(port);
  const bool connected = ::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  ::close(socket);
  return connected;
}

std::string make_upstreams_config(const Upstream& upstream, const ProxySetup& setup) {
  const std::string ca_option =
      upstream.get_certificate() ? ", ca_file: " + upstream.get_certificate()->get_cert_file() : "";
  std::string text = "upstreams:\n";
  const auto add_upstream = [&](std::string_view name, std::string_view url) {
    text += fmt::format("  {}: {{url: \"{}\", api_key: provider-key{}}}\n", name, url, ca_option);
  };
  for (const std::string_view name : {"openai", "anthropic", "gemini"})
    add_upstream(name, upstream.get_provider().get_url());
  if (!setup.second_upstream_url.empty()) add_upstream("second", setup.second_upstream_url);
  return text;
}

}  // namespace

Upstream::Upstream(bool tls) {
  sim::ProviderOptions options{.script = plan_response, .lenient = true};
  if (tls) {
    options.cert_file = certificate_.emplace().get_cert_file();
    options.key_file = certificate_->get_key_file();
  }
  provider_.emplace(std::move(options));
}

ProxyProcess::ProxyProcess(std::string name, bool has_upstream_prefix)
    : target_{std::move(name), make_loopback_origin(port_.get_number()), has_upstream_prefix} {}

void ProxyProcess::launch(std::vector<std::string> command) {
  process_.emplace(std::move(command));
  const TimePoint deadline = get_steady_time() + std::chrono::minutes(3);
  while (!is_listening(get_port())) {
    if (process_->has_exited() || get_steady_time() > deadline) {
      throw std::runtime_error(
          fmt::format("{} did not start; is it installed?\n{}", target_.name, process_->read_output()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::string ProxyProcess::write_file(std::string_view name, std::string_view text) const {
  std::ofstream(get_directory() / "draft") << text;
  std::filesystem::rename(get_directory() / "draft", get_directory() / name);
  return get_directory() / name;
}

Seconds ProxyProcess::get_cpu_time() const {
  flush_deferred_work();
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(get_pid(), &clock) != 0 || ::clock_gettime(clock, &time) != 0) {
    throw std::runtime_error(fmt::format("{} has exited:\n{}", target_.name, process_->read_output()));
  }
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

double ProxyProcess::get_resident_bytes() const {
  double total_pages = 0;
  double resident_pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", get_pid())) >> total_pages >> resident_pages;
  return resident_pages * static_cast<double>(::sysconf(_SC_PAGESIZE));
}

std::int64_t ProxyProcess::count_open_descriptors() const {
  return std::ranges::distance(std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", get_pid())));
}

Nginx::Nginx(const Upstream& upstream) : ProxyProcess("nginx") {
  const std::string config =
      fmt::format(kNginxConfig, fmt::arg("upstream", upstream.get_provider().get_port()),
                  fmt::arg("scheme", upstream.get_certificate() ? "https" : "http"), fmt::arg("port", get_port()));
  launch({"nginx", "-e", "stderr", "-p", get_directory(), "-c", write_file("nginx.conf", config)});
}

LiteLlm::LiteLlm(const Upstream& upstream) : ProxyProcess("LiteLLM", false) {
  const std::string config = write_file("litellm.yaml", fmt::format(kLiteLlmConfig, upstream.get_provider().get_url()));
  launch({"env", "LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True",
          "LITELLM_LOCAL_BLOG_POSTS=True", "HF_HUB_OFFLINE=1", "LITELLM_LOG=ERROR", "litellm", "--config", config,
          "--host", "127.0.0.1", "--port", std::to_string(get_port()), "--telemetry", "False"});
}

std::string make_team_key(int index) { return fmt::format("{}-{}", kTeamKey, index); }

Loopcurb::Loopcurb(const std::string& program, const Upstream& upstream, const ProxySetup& setup)
    : ProxyProcess("loopcurb"),
      config_(fmt::format(kLoopcurbConfig, fmt::arg("port", get_port()),
                          fmt::arg("admin_port", admin_port_.get_number()), fmt::arg("token", kAdminToken),
                          fmt::arg("threads", setup.threads), fmt::arg("prices", sim::Prices{}.format_yaml()),
                          fmt::arg("key", kTeamKey), fmt::arg("concurrent_calls", setup.concurrent_calls))) {
  for (int team = 0; team < setup.extra_team_count; ++team) {
    config_ +=
        fmt::format("  team-{}: {{keys: [{}], budgets: [{{usd: 1000000, per: month}}]}}\n", team, make_team_key(team));
  }
  config_ += make_upstreams_config(upstream, setup);
  if (!setup.store_url.empty()) config_ += fmt::format("store: {{url: \"{}\"}}\n", setup.store_url);

  const std::filesystem::path data_dir = setup.data_dir.empty() ? get_directory() / "data" : setup.data_dir;
  launch({program, "serve", "--config", write_config(25), "--data-dir", data_dir});
  if (!wait_until([&] { return is_listening(admin_port_.get_number()); })) {
    throw std::runtime_error("loopcurb did not open its admin port");
  }
}

std::string Loopcurb::write_config(int max_steps) const {
  return write_file("loopcurb.yaml", config_ + fmt::format(kLoopcurbDefaults, max_steps));
}

std::string Loopcurb::fetch_admin(const std::string& path) const {
  auto response =
      net::fetch_blocking(admin_origin_, "GET", path, {{"Authorization", fmt::format("Bearer {}", kAdminToken)}});
  if (!response) throw std::runtime_error(fmt::format("GET {} failed: {}", path, response.error().cause));
  if (response->status != 200) {
    throw std::runtime_error(
        fmt::format("GET {} returned status {}: {}", path, response->status, truncate_utf8(response->body, 500)));
  }
  return std::move(response->body);
}

double Loopcurb::get_metric(std::string_view name) const {
  std::istringstream lines(fetch_admin("/metrics"));
  std::optional<double> sum;
  for (std::string line; std::getline(lines, line);) {
    if (line.substr(0, line.find_first_of("{ ")) != name) continue;
    sum = sum.value_or(0) + std::stod(line.substr(line.rfind(' ')));
  }
  if (!sum) throw std::runtime_error(fmt::format("/metrics has no series of {}", name));
  return *sum;
}

void Loopcurb::reload_config(int max_steps) const {
  write_config(max_steps);
  ::kill(get_pid(), SIGHUP);
  const std::string expected = fmt::format(R"("max_steps":{})", max_steps);
  if (!wait_until([&] { return fetch_admin("/api/status").contains(expected); })) {
    throw std::runtime_error("timed out waiting for loopcurb to reload its config");
  }
}

// A query first applies the entire journal to the database.
void Loopcurb::flush_deferred_work() const { fetch_admin("/api/calls?limit=1"); }

}  // namespace loopcurb::bench
