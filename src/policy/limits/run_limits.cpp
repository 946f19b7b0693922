#include "run_limits.hpp"

#include <fmt/format.h>

#include "call_rules.hpp"

namespace loopcurb::policy {
namespace {

/// Covers the wrap-up prompt, and a tool result when no earlier step indicates its size.
constexpr std::int64_t kMinGrowthTokens = 300;

Refusal make_subagent_refusal(const AdmissionRequest& request, const Run& run, const AgentState& agent_state) {
  const RunLimits::Subagents& limits = request.get_policy().run.subagents;
  const auto make_refusal = [&](std::string_view description, std::string_view config_key, std::int64_t limit,
                                std::int64_t used) {
    return Refusal{Reason::subagents, fmt::format("{} {}", description, format_rule_source(request, config_key)),
                   std::to_string(limit), std::to_string(used)};
  };
  if (agent_state.depth > limits.max_depth) {
    return make_refusal("this sub-agent exceeds the maximum nesting depth", "run.subagents.max_depth", limits.max_depth,
                        agent_state.depth);
  }
  if (agent_state.step_count == 0) {
    return make_refusal("this run has reached the maximum number of sub-agents", "run.subagents.max_count",
                        limits.max_count, std::ranges::count_if(run.agents, [](const AgentState& other) {
                          return other.id != 0 && other.step_count > 0;
                        }));
  }
  return make_refusal("this sub-agent has reached the step ceiling", "run.subagents.max_steps",
                      get_max_steps(request, run, agent_state), agent_state.step_count);
}

}  // namespace

std::int64_t get_max_steps(const AdmissionRequest& request, const Run& run, const AgentState& agent_state) {
  const RunLimits& limits = request.get_policy().run;
  if (agent_state.id != 0)
    return std::min(limits.subagents.max_steps, request.run_headers.max_steps.value_or(limits.subagents.max_steps));
  return run.max_steps > 0 ? std::min(limits.max_steps, run.max_steps) : limits.max_steps;
}

Refusal make_run_refusal(const AdmissionRequest& request, const Run& run, const AgentState& agent_state, Reason reason,
                         Time now) {
  const RunLimits& limits = request.get_policy().run;
  const RunSummary& summary = run.summary;
  const auto make_refusal = [&](std::string_view description, std::string_view config_key, std::string limit,
                                std::string used) {
    return Refusal{reason, fmt::format("this run {} {}", description, format_rule_source(request, config_key)),
                   std::move(limit), std::move(used)};
  };
  const auto format_seconds = [](Duration time) {
    return std::to_string(std::chrono::floor<std::chrono::seconds>(time).count());
  };
  switch (reason) {
    case Reason::max_steps:
      return make_refusal("has reached the step ceiling", "run.max_steps",
                          std::to_string(get_max_steps(request, run, run.agents.front())),
                          std::to_string(summary.steps));
    case Reason::max_tokens:
      return make_refusal("has reached the token limit", "run.max_tokens",
                          std::to_string(limits.max_tokens.value_or(0)), std::to_string(summary.tokens));
    case Reason::max_usd:
      return make_refusal("has reached the dollar limit", "run.max_usd", format_usd(limits.max_usd.value_or(0)),
                          format_usd(summary.cost));
    case Reason::max_duration:
      return make_refusal("has reached the duration limit", "run.max_duration",
                          format_seconds(limits.max_duration.value_or(Duration{})),
                          format_seconds(now - summary.started));
    case Reason::loop:
      return make_refusal("repeats the same tool calls with the same results, a loop that is not allowed", "run.loops",
                          std::to_string(limits.loops.repeats), "");
    case Reason::subagents: return make_subagent_refusal(request, run, agent_state);
    default:
      return {Reason::stopped,
              fmt::format("an operator has stopped this run of {}", format_scope_name(summary.team, summary.agent))};
  }
}

Reason find_final_step_reason(const AdmissionRequest& request, const Run& run, const AgentState& agent_state,
                              const CostUpperBound& upper_bound, const PrefixChange& change) {
  const RunLimits& limits = request.get_policy().run;
  if (!limits.max_tokens && !limits.max_usd) return Reason::none;
  // Assumes that this step's output and history growth equal those of the previous step.
  const std::int64_t step_output =
      std::min(upper_bound.get_default_cap(), std::max(agent_state.last_step.output_tokens, kMinGrowthTokens));
  const std::int64_t growth_tokens = std::max(change.growth_bytes / 3, step_output) + kMinGrowthTokens;
  const std::int64_t wrap_up_output = std::min(upper_bound.get_default_cap(), kMinOutputCap);
  const std::int64_t tokens = upper_bound.compute_usage(step_output).get_total_tokens() +
                              upper_bound.compute_usage(wrap_up_output).get_total_tokens() + growth_tokens;
  if (limits.max_tokens && run.summary.tokens + tokens > *limits.max_tokens) return Reason::max_tokens;
  // Fast path: with this much headroom, neither history growth nor a price tier can reach the limit.
  constexpr NanoUsd kHeadroomFactor = 32;
  if (!limits.max_usd || (*limits.max_usd - run.summary.cost - agent_state.last_step.cost) / kHeadroomFactor >
                             upper_bound.compute_cost(upper_bound.get_default_cap()))
    return Reason::none;
  const NanoUsd cost = std::max(upper_bound.compute_cost(step_output), agent_state.last_step.cost) +
                       upper_bound.compute_cost(upper_bound.get_input() + growth_tokens, wrap_up_output);
  return run.summary.cost + cost > *limits.max_usd ? Reason::max_usd : Reason::none;
}

}  // namespace loopcurb::policy
