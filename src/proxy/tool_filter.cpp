#include "tool_filter.hpp"

#include <algorithm>

namespace loopcurb::proxy {

RuleToolFilter::RuleToolFilter(const Admission& admission) : RuleToolFilter(admission, admission.get_background()) {}

RuleToolFilter::RuleToolFilter(const Admission& admission, const policy::BackgroundResponse* background)
    : agent(background != nullptr ? background->agent : admission.request.caller.agent),
      user(background != nullptr ? background->user : admission.request.caller.user),
      position(background != nullptr ? background->position : admission.decision.position),
      rules(background != nullptr
                ? policy::get_effective_policy(*admission.request.config, admission.request.caller.team, agent).tools
                : admission.request.get_policy().tools),
      is_wrap_up(background != nullptr ? background->wrap_up : admission.decision.wrap_up),
      admission_(admission) {}

bool RuleToolFilter::can_withhold_calls() const {
  if (!admission_.request.is_enforcing()) return false;
  const StoredResponse* stored = admission_.stored_response.get();
  return is_wrap_up || rules.has_rules() || (stored != nullptr && !stored->history_patch.unanswered_calls.empty());
}

std::optional<ToolAction> RuleToolFilter::find_fixed_action(const ToolCall& tool_call) const {
  if (is_wrap_up) return ToolAction::deny;
  if (!admission_.stored_response) return std::nullopt;
  const policy::HistoryPatch& patch = admission_.stored_response->history_patch;
  if (std::ranges::contains(patch.approved_call_ids, tool_call.id)) return ToolAction::allow;
  if (std::ranges::contains(patch.unanswered_calls, tool_call.id, &UnansweredToolCall::id)) return ToolAction::deny;
  return std::nullopt;
}

bool RuleToolFilter::is_allowed_by_name(const ToolCall& tool_call) {
  const std::optional<ToolAction> action = find_fixed_action(tool_call);
  return action ? action == ToolAction::allow : policy::is_allowed_by_name(rules, user, tool_call);
}

ToolAction RuleToolFilter::evaluate_call(const ToolCall& tool_call) {
  const std::optional<ToolAction> action = find_fixed_action(tool_call);
  return action ? *action : policy::evaluate_tool_rules(rules, user, tool_call).action;
}

policy::ToolDecision RuleToolFilter::evaluate_rules(const ToolCall& tool_call) const {
  return is_wrap_up ? policy::ToolDecision{ToolAction::deny, "limit"}
                    : policy::evaluate_tool_rules(rules, user, tool_call);
}

}  // namespace loopcurb::proxy
