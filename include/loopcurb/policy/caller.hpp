#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "loopcurb/core/refusal.hpp"
#include "loopcurb/policy/config.hpp"

namespace loopcurb::policy {

/// The identity of a caller. The pointers point into the `Config`.
struct Caller {
  std::string team{};
  std::string agent{};  // empty if the request names no agent
  std::string user{};
  const Scope* team_scope = nullptr;
  const Scope* agent_scope = nullptr;
  const Policy* policy = nullptr;

  /// Whether `team` and `agent` are named in the config, which bounds their cardinality.
  bool is_configured() const {
    return (team_scope != nullptr || team == "default") && (agent_scope != nullptr || agent.empty());
  }
};

/// The caller's identity as the request states it, before validation.
struct ClaimedIdentity {
  std::string_view team{};
  std::string_view agent{};
  const KeyOwner* key_owner = nullptr;
};

/// Returns null if `key` is not a key in `config`.
const KeyOwner* find_key_owner(const Config& config, std::string_view key);

std::expected<Caller, Refusal> identify_caller(const Config& config, const ClaimedIdentity& claimed);

/// Returns the agent's policy if it is configured, else the team's, else the defaults.
const Policy& get_effective_policy(const Config& config, std::string_view team, std::string_view agent);

/// Returns `team "support"` or `agent "triage" of team "support"`, for use in messages.
std::string format_scope_name(std::string_view team, std::string_view agent);

}  // namespace loopcurb::policy
