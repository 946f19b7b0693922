#include "demo.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>

#include "control_signals.hpp"
#include "demo_scenarios.hpp"
#include "loopcurb/app/config_file.hpp"
#include "loopcurb/app/service.hpp"
#include "loopcurb/core/hash.hpp"
#include "loopcurb/net/server.hpp"
#include "loopcurb/sim/provider.hpp"
#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::app {
namespace {

using namespace std::chrono_literals;
using demo::Scenario;

void print_and_flush(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

std::uint16_t choose_port(std::uint16_t preferred_port) {
  net::EventLoop loop;
  const std::array loops{&loop};
  const auto ignore_request = [](net::Exchange& /*exchange*/) { return net::sleep_for({}); };
  return net::Server::listen({.port = preferred_port}, loops, ignore_request) ? preferred_port : 0;
}

Result<policy::Config> make_demo_config(const DemoOptions& options, const std::string& provider_url) {
  const policy::Config defaults;
  return parse_config(fmt::format(R"(
listen: 127.0.0.1:{0}
admin: {{listen: "127.0.0.1:{1}"}}
log: {{level: error}}
upstreams: {{openai: {{url: "{2}"}}, anthropic: {{url: "{2}"}}, gemini: {{url: "{2}"}}}}
{3})",
                                  options.port ? *options.port : choose_port(defaults.listen.port),
                                  options.admin_port ? *options.admin_port : choose_port(defaults.admin.listen.port),
                                  provider_url, demo::get_teams_yaml()));
}

class TemporaryDirectory {
 public:
  TemporaryDirectory() = default;
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("loopcurb-demo-" + generate_random_hex(6));
};

/// Returns false if a signal interrupted the wait.
bool sleep_unless_signaled(const ControlSignals& signals, std::chrono::milliseconds timeout) {
  return signals.wait(timeout) < 0;
}

/// Runs `scenario`, and formats its result and the cost of each of its runs.
std::string run_and_format_scenario(const Scenario& scenario, Service& service) {
  demo::ScenarioResult result{scenario.run_against_proxy(service.get_proxy_url())};
  const store::LedgerFilter filter{.team = std::string(scenario.team), .agent = std::string(scenario.agent)};
  store::LedgerQueries& ledger_queries = service.get_storage().get_ledger_queries();
  result.calls = ledger_queries.query_calls(filter).value_or(store::Page<CallRecord>{}).items;

  std::string text = fmt::format("  {}\n", scenario.format_result(result));
  for (const RunSummary& run : ledger_queries.query_runs(filter).value_or(store::Page<RunSummary>{}).items) {
    text += fmt::format("    {:<18} {:>3} steps {:>7} tokens  ${:.4f}  {}\n", run.team + "/" + run.agent,
                        run.steps + run.subagent_steps, run.tokens, to_usd(run.cost), get_outcome_name(run.outcome));
  }
  return text;
}

/// Returns false if a signal interrupted the scenarios.
bool run_scenarios(Service& service, const ControlSignals& signals) {
  return std::ranges::all_of(demo::get_scenarios(), [&](const Scenario& scenario) {
    print_and_flush(fmt::format("\n{}\n", scenario.title));
    print_and_flush(run_and_format_scenario(scenario, service));
    return sleep_unless_signaled(signals, 0ms);
  });
}

/// Returns false if a stop was requested.
bool sleep_unless_stopped(const std::stop_token& stop_token, Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop_token, duration,
                                                 [&] { return stop_token.stop_requested(); });
}

void repeat_scenarios(const std::stop_token& stop_token, const std::string& proxy_url) {
  while (true) {
    for (const Scenario& scenario : demo::get_scenarios()) {
      if (!sleep_unless_stopped(stop_token, 1s)) return;
      if (scenario.repeats) scenario.run_against_proxy(proxy_url);
    }
  }
}

void repeat_interactive_scenario(const std::stop_token& stop_token, const Scenario& scenario,
                                 const std::string& proxy_url) {
  do {
    const demo::ScenarioResult result{scenario.run_against_proxy(proxy_url)};
    if (!stop_token.stop_requested())
      print_and_flush(fmt::format("{}/{}: {}\n", scenario.team, scenario.agent, scenario.format_result(result)));
  } while (sleep_unless_stopped(stop_token, 15s));
}

void generate_traffic(std::unique_ptr<Service> service, const ControlSignals& signals) {
  std::vector<std::jthread> agents;
  agents.emplace_back(repeat_scenarios, service->get_proxy_url());
  print_and_flush("\nThe agents keep running until Ctrl-C. To try in the console:\n");
  for (const Scenario& scenario : demo::get_interactive_scenarios()) {
    print_and_flush(fmt::format("  {}\n", scenario.title));
    agents.emplace_back(repeat_interactive_scenario, scenario, service->get_proxy_url());
  }
  while (sleep_unless_signaled(signals, 500ms)) {
  }
  for (std::jthread& agent : agents) agent.request_stop();
  service.reset();  // disconnects the agents that are waiting for a response
}

Result<> run_demo_session(const DemoOptions& options) {
  const ControlSignals signals;
  std::signal(SIGPIPE, SIG_IGN);  // so that `demo | head` still removes the data directory
  const TemporaryDirectory data_dir;
  const sim::Provider provider({.script = demo::make_script(), .max_recorded_requests = 0});
  const Result<policy::Config> config = make_demo_config(options, provider.get_url());
  if (!config) return std::unexpected(config.error());
  telemetry::configure_logs(config->json_logs, config->log_level);
  auto started = Service::start(*config, data_dir.path);
  if (!started) return std::unexpected(started.error());
  Service& service = **started;

  print_and_flush(
      fmt::format("Simulated agents call a simulated provider through the real proxy at {}. Nothing is spent.\n",
                  service.get_proxy_url()));
  if (!run_scenarios(service, signals)) return {};
  if (!options.keep_running && ::isatty(STDOUT_FILENO) == 0) {
    print_and_flush(
        "\nIn a terminal, or with --keep-running, the demo keeps running and serves the console and the metrics.\n");
    return {};
  }
  print_and_flush(fmt::format("\nConsole: {0}/#token={1}\nMetrics: {0}/metrics\n", service.get_admin_url(),
                              service.get_admin_token()));
  generate_traffic(std::move(*started), signals);
  return {};
}

}  // namespace

int run_demo(const DemoOptions& options) {
  const Result<> result = run_demo_session(options);
  if (!result) fmt::print(stderr, "loopcurb: {}\n", result.error());
  return result ? 0 : 1;
}

}  // namespace loopcurb::app
