#pragma once

#include <cstdint>
#include <optional>

#include "cost_upper_bound.hpp"
#include "runs/run.hpp"

/// Evaluates the limits of a run and its sub-agents.
namespace loopcurb::policy {

/// The smallest output cap to which a call is lowered; below it, the call is refused.
inline constexpr std::int64_t kMinOutputCap = 1024;

std::int64_t get_max_steps(const AdmissionRequest& request, const Run& run, const AgentState& agent_state);

/// Returns the refusal for the run limit that `reason` identifies.
Refusal make_run_refusal(const AdmissionRequest& request, const Run& run, const AgentState& agent_state, Reason reason,
                         Time now);

/// Returns the run limit that cannot cover another step after this one, or `Reason::none`.
Reason find_final_step_reason(const AdmissionRequest& request, const Run& run, const AgentState& agent_state,
                              const CostUpperBound& upper_bound, const PrefixChange& change);

}  // namespace loopcurb::policy
