#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/call_record.hpp"
#include "loopcurb/core/transaction.hpp"
#include "loopcurb/policy/config.hpp"

/// Operator controls: stop a run, and pause or resume a team or an agent.
namespace loopcurb::policy {

struct StopResult {
  RunSummary run{};
  bool was_running = false;  // this stop ended the run, so the caller must report the end
};

/// Marks the run as stopped, so that its next call is refused. Returns nullopt if the store has no such run.
std::optional<StopResult> stop_run(Transaction& tx, std::string_view team, std::string_view id, Time now);

struct Pause {
  std::string team{};
  std::string agent{};  // empty to pause the entire team
  Time paused_at{};

  static void visit_fields(auto& p, auto&& visit) { visit(p.team, p.agent, p.paused_at); }
};

/// Calls of a paused team or agent are refused with `Reason::stopped`. Both functions return whether the state changed.
bool add_pause(Transaction& tx, const Pause& pause);
bool remove_pause(Transaction& tx, std::string_view team, std::string_view agent);
std::vector<Pause> list_pauses(Transaction& tx);
/// Returns the pause that applies to `team` and `agent`, if any. Its `paused_at` is not set.
std::optional<Pause> find_pause(Transaction& tx, std::string_view team, std::string_view agent);

}  // namespace loopcurb::policy
