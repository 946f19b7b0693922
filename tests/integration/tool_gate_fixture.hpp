#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "proxy_fixture.hpp"

namespace loopcurb {

inline const std::vector<sim::Tool> kTools{{"lookup"}, {"refund"}, {"wipe"}};

/// Returns a config that denies `wipe` and requires approval for a `refund` above 100. `approval` holds the keys of
/// `tools.approval`.
inline std::string make_rules_config(std::string_view approval = {}) {
  return fmt::format(R"(
defaults:
  tools:
    rules: [{{match: wipe, action: deny}}, {{match: refund, args: {{"/amount": {{above: 100}}}}, action: ask}}]
    approval: {{{}}}
)",
                     approval);
}

inline std::vector<std::string> get_sorted_tool_names(const std::vector<sim::ToolCall>& calls) {
  std::vector<std::string> names;
  std::ranges::transform(calls, std::back_inserter(names), &sim::ToolCall::name);
  std::ranges::sort(names);
  return names;
}

/// Expects that the provider accepts the history that the gate edited, and that tools still run.
inline void expect_next_turn_succeeds(ProxyFixture& fixture, sim::Agent& agent) {
  const sim::Turn turn = agent.run_turn("steps=1");
  EXPECT_EQ(turn.text, "Done after 1 steps.") << turn;
  EXPECT_EQ(fixture.provider.get_stats().invalid_count, 0) << fixture.provider.get_stats().last_validation_error;
}

}  // namespace loopcurb
