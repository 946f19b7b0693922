#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/call_record.hpp"
#include "loopcurb/sim/agent.hpp"

/// The demo's simulated agents and the limits that they trigger.
namespace loopcurb::app::demo {

/// The agent's final turn and the calls that the ledger recorded for a scenario.
struct ScenarioResult {
  sim::Turn turn{};
  std::vector<CallRecord> calls{};
};

struct Scenario {
  std::string_view title;
  std::string_view team;
  std::string_view agent;
  sim::Format format;
  sim::Turn (*run_agent)(sim::AgentOptions options);
  std::string (*format_result)(const ScenarioResult& result);
  bool repeats = true;  // as background traffic, after the first pass

  sim::Turn run_against_proxy(const std::string& proxy_url) const;
};

/// Returns the scenarios in display order.
std::span<const Scenario> get_scenarios();
/// Returns the scenarios that run until the user acts in the console.
std::span<const Scenario> get_interactive_scenarios();

/// Returns the `teams` section of the demo's config.
std::string_view get_teams_yaml();

/// Returns the simulated provider's script. It adds 20 ms of latency, and fails every other `overloaded` prompt with
/// 503.
sim::Script make_script();

}  // namespace loopcurb::app::demo
