#include "loopcurb/policy/caller.hpp"

#include <fmt/format.h>

#include "loopcurb/core/hash.hpp"

namespace loopcurb::policy {

const KeyOwner* find_key_owner(const Config& config, std::string_view key) {
  if (key.empty() || config.keys.empty()) return nullptr;
  const auto owner = config.keys.find(compute_sha256_hex(key));
  return owner == config.keys.end() ? nullptr : &owner->second;
}

std::expected<Caller, Refusal> identify_caller(const Config& config, const ClaimedIdentity& claimed) {
  if (!config.keys.empty() && claimed.key_owner == nullptr) {
    return std::unexpected(Refusal{Reason::unknown_key,
                                   "this call requires a team key, instead of the provider's key or in X-Loopcurb-Key "
                                   "(config key: teams.*.keys)"});
  }
  Caller caller{.team = std::string(claimed.team.empty() ? "default" : claimed.team),
                .agent = std::string(claimed.agent),
                .policy = &config.defaults};
  if (claimed.key_owner != nullptr) {
    caller.team = claimed.key_owner->team;
    if (!claimed.key_owner->agent.empty()) caller.agent = claimed.key_owner->agent;
  }
  if (!config.teams) return caller;

  const auto team = config.teams->find(caller.team);
  if (team == config.teams->end()) {
    return std::unexpected(Refusal{
        Reason::unknown_team, fmt::format("unknown {}; specify a team in the base URL, as /t/TEAM/ (config key: teams)",
                                          format_scope_name(caller.team, ""))});
  }
  caller.team_scope = &team->second;
  caller.policy = &team->second.policy;
  if (caller.agent.empty() || team->second.agents.empty()) return caller;

  const auto agent = team->second.agents.find(caller.agent);
  if (agent == team->second.agents.end()) {
    return std::unexpected(
        Refusal{Reason::unknown_agent, fmt::format("unknown {} (config key: teams.{}.agents)",
                                                   format_scope_name(caller.team, caller.agent), caller.team)});
  }
  caller.agent_scope = &agent->second;
  caller.policy = &agent->second.policy;
  return caller;
}

const Policy& get_effective_policy(const Config& config, std::string_view team, std::string_view agent) {
  if (!config.teams) return config.defaults;
  const auto team_entry = config.teams->find(team);
  if (team_entry == config.teams->end()) return config.defaults;
  const auto agent_entry = team_entry->second.agents.find(agent);
  return agent_entry == team_entry->second.agents.end() ? team_entry->second.policy : agent_entry->second.policy;
}

std::string format_scope_name(std::string_view team, std::string_view agent) {
  return agent.empty() ? fmt::format("team \"{}\"", team) : fmt::format(R"(agent "{}" of team "{}")", agent, team);
}

}  // namespace loopcurb::policy
