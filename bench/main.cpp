#include <fmt/format.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <iostream>

#include "loopcurb/core/text.hpp"
#include "scenarios.hpp"

namespace loopcurb::bench {
namespace {

constexpr std::string_view kRowFormat = "  {:<58} {:>10} {:>10} {:>7}\n";

std::vector<Scenario> make_all_scenarios() {
  std::vector<Scenario> scenarios;
  for (const auto& group :
       {make_call_scenarios(), make_memory_scenarios(), make_operator_scenarios(), {make_soak_scenario()}}) {
    scenarios.insert(scenarios.end(), group.begin(), group.end());
  }
  return scenarios;
}

bool matches_name(const Scenario& scenario, std::string_view name) {
  if (scenario.group == Scenario::Group::by_name) return name == scenario.name;
  if (name == "headline") return scenario.group == Scenario::Group::headline;
  return name == "all" || matches_pattern(name, scenario.name);
}

/// Returns whether every selected scenario passed.
bool run_scenarios(const std::vector<std::string>& names, const Options& options) {
  const std::vector<Scenario> all_scenarios = make_all_scenarios();
  std::vector<Scenario> selected;
  for (const std::string& name : names) {
    const std::size_t previous_count = selected.size();
    std::ranges::copy_if(all_scenarios, std::back_inserter(selected),
                         [&](const Scenario& candidate) { return matches_name(candidate, name); });
    if (selected.size() == previous_count)
      throw std::runtime_error(fmt::format("no scenario matches \"{}\"; see --list", name));
  }

  fmt::print(kRowFormat, "", "loopcurb", "nginx", "ratio");
  bool passed = true;
  for (const Scenario& scenario : selected) {
    fmt::print("{}: {}\n", scenario.name, scenario.description);
    try {
      scenario.run(options);
    } catch (const std::exception& error) {
      fmt::print("  FAILED: {}\n", error.what());
      passed = false;
    }
  }
  return passed;
}

void prepare_process() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::signal(SIGPIPE, SIG_IGN);
  // Each open stream uses two descriptors in this process and two in the proxy, which inherits the limit.
  if (rlimit descriptor_limit{}; ::getrlimit(RLIMIT_NOFILE, &descriptor_limit) == 0) {
    descriptor_limit.rlim_cur = descriptor_limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &descriptor_limit);
  }
}

int run_command_line(int argc, char** argv) {
  Options options{.program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("loopcurb")};
  std::vector<std::string> names{"headline"};
  bool list_only = false;

  CLI::App app("Compares loopcurb with nginx, on loopback, against a simulated provider.");
  app.add_option("scenarios", names, "Names or patterns, `headline` (the default) or `all`");
  app.add_flag("--list", list_only, "Lists the scenarios");
  app.add_option("--program", options.program, "The loopcurb executable to measure")->check(CLI::ExistingFile);
  app.add_option("--baseline", options.baseline_program,
                 "Another loopcurb executable, which CPU scenarios compare with")
      ->check(CLI::ExistingFile);
  app.add_option("--seconds", options.seconds, "Duration of each timed scenario; the default is 8, or 600 for the soak")
      ->check(CLI::PositiveNumber);
  app.add_option("--scale", options.scale, "Multiplies the numbers of streams, teams and stored calls")
      ->check(CLI::PositiveNumber);
  app.add_flag("--alone", options.skip_nginx,
               "Omits nginx from CPU scenarios and prints loopcurb's pid, for a profiler");
  CLI11_PARSE(app, argc, argv);

  if (list_only) {
    for (const Scenario& scenario : make_all_scenarios())
      fmt::print("{:<24} {}\n", scenario.name, scenario.description);
    return 0;
  }
  prepare_process();
  return run_scenarios(names, options) ? 0 : 1;
}

}  // namespace

void print_result(std::string_view label, std::string_view unit, double loopcurb, std::optional<double> nginx) {
  const auto format_value = [](double value) { return fmt::format("{:.{}f}", value, std::abs(value) < 1000 ? 1 : 0); };
  fmt::print(kRowFormat, unit.empty() ? std::string(label) : fmt::format("{} ({})", label, unit),
             format_value(loopcurb), nginx ? format_value(*nginx) : "",
             nginx > 0 ? fmt::format("{:.2f}x", loopcurb / *nginx) : "");
}

}  // namespace loopcurb::bench

int main(int argc, char** argv) try {
  return loopcurb::bench::run_command_line(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "loopcurb_bench: " << error.what() << '\n';
  return 2;
}
