#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "loopcurb/policy/admission_types.hpp"

// These records are stored: add members only at the end of `visit_fields`.
namespace loopcurb::policy {

/// How long a run's record and links are kept after its last call.
inline constexpr Duration kRunLifetime = std::chrono::hours(24);

/// Detects repeated steps, in cycles of up to `kMaxCycleLength` steps.
struct LoopDetector {
  static constexpr std::size_t kMaxCycleLength = 4;

  std::vector<Fingerprint> recent_steps{};  // newest first
  std::vector<std::int64_t> streaks{};      // per cycle length: consecutive steps equal to the step one cycle earlier

  /// Records the fingerprint of a step's tool calls and results. Returns whether a cycle has occurred `repeats` times.
  bool record_step(Fingerprint step_fingerprint, std::int64_t repeats);

  static void visit_fields(auto& d, auto&& visit) { visit(d.recent_steps, d.streaks); }
};

/// Fingerprints and sizes of an agent's latest step. Contains no prompt text.
struct StepSummary {
  Fingerprint model_fingerprint = 0;
  Fingerprint tools_fingerprint = 0;
  Fingerprint system_fingerprint = 0;
  Fingerprint settings_fingerprint = 0;
  Fingerprint history_fingerprint = 0;
  std::int64_t message_count = 0;
  std::string message_fingerprints{};  // two bytes per message, to locate the first changed message
  std::int64_t context_bytes = 0;
  std::int64_t text_bytes = 0;
  std::int64_t media_tokens = 0;
  std::int64_t input_tokens = 0;  // 0 until a step has reported its usage
  std::int64_t output_tokens = 0;
  NanoUsd cost = 0;
  bool cached = false;
  Time time{};

  static void visit_fields(auto& s, auto&& visit) {
    visit(s.model_fingerprint, s.tools_fingerprint, s.system_fingerprint, s.settings_fingerprint, s.history_fingerprint,
          s.message_count, s.message_fingerprints, s.context_bytes, s.text_bytes, s.media_tokens, s.input_tokens,
          s.output_tokens, s.cost, s.cached, s.time);
  }
};

/// The state of a run's main agent, or of one sub-agent.
struct AgentState {
  Fingerprint id = 0;  // 0 for the main agent
  std::int64_t depth = 0;
  std::int64_t step_count = 0;
  Reason termination_reason = Reason::none;  // set once the agent is terminated or its wrap-up has started
  Fingerprint last_request_fingerprint = 0;
  bool last_call_failed = false;
  std::int64_t repeat_count = 0;  // resends and continuations of the latest step
  Fingerprint requested_calls_fingerprint = 0;
  LoopDetector loop_detector{};
  bool is_looping = false;
  StepSummary last_step{};

  static void visit_fields(auto& a, auto&& visit) {
    visit(a.id, a.depth, a.step_count, a.termination_reason, a.last_request_fingerprint, a.last_call_failed,
          a.repeat_count, a.requested_calls_fingerprint, a.loop_detector, a.is_looping, a.last_step);
  }
};

/// Whether `reason` ends a run permanently: a run limit or an operator's stop. A run that a budget refused can resume.
constexpr bool is_terminal_reason(Reason reason) {
  switch (reason) {
    case Reason::max_steps:
    case Reason::max_tokens:
    case Reason::max_usd:
    case Reason::max_duration:
    case Reason::subagents:
    case Reason::loop:
    case Reason::stopped: return true;
    default: return false;
  }
}

struct Run {
  RunSummary summary{};
  std::vector<AgentState> agents{};  // the main agent is at index 0
  std::int64_t open_call_count = 0;
  std::int64_t max_steps = 0;  // the lowest X-Loopcurb-Max-Steps received; 0 if none
  Fingerprint turn_id = 0;
  Fingerprint failed_request_fingerprint = 0;  // of the latest call, if it was refused or failed
  bool end_reported = false;                   // the run is counted in the run histograms
  bool loop_reported = false;
  bool has_slot = false;            // the run was granted a `max_concurrent` slot
  bool has_final_response = false;  // the latest response was final

  RunOutcome get_outcome() const { return summary.outcome; }
  bool is_terminal() const {
    return get_outcome().state == RunState::limited && is_terminal_reason(get_outcome().reason);
  }

  AgentState* find_agent(Fingerprint id) {
    const auto agent_state = std::ranges::find(agents, id, &AgentState::id);
    return agent_state == agents.end() ? nullptr : &*agent_state;
  }

  /// Returns nullopt if the run already has `outcome` or is terminal.
  std::optional<RunEnd> set_outcome(RunOutcome outcome) {
    if (summary.outcome == outcome || is_terminal()) return std::nullopt;
    summary.outcome = outcome;
    return RunEnd{summary, !std::exchange(end_reported, true)};
  }

  static void visit_fields(auto& r, auto&& visit) {
    visit(r.summary, r.agents, r.open_call_count, r.max_steps, r.turn_id, r.failed_request_fingerprint, r.end_reported,
          r.loop_reported, r.has_slot, r.has_final_response);
  }
};

inline Key make_run_key(std::string_view team, std::string_view id) { return make_key("run", team, id); }
inline Fingerprint compute_agent_id(std::string_view subagent) {
  return subagent.empty() ? 0 : compute_fingerprint(subagent);
}

inline Fingerprint compute_turn_id(std::string_view turn) { return turn.empty() ? 0 : compute_fingerprint(turn); }

/// Equal for a request and its resends.
inline Fingerprint compute_request_fingerprint(const RequestInfo& call) {
  return combine_fingerprints(
      call.prompt_fingerprints.compute_history_fingerprint(call.prompt_fingerprints.messages.size()),
      compute_fingerprint(call.history_id));
}

}  // namespace loopcurb::policy
