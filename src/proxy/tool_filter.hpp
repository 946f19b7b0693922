#pragma once

#include <optional>

#include "admission.hpp"
#include "loopcurb/policy/tool_rules.hpp"
#include "loopcurb/wire/response_processor.hpp"

namespace loopcurb::proxy {

/// Applies a call's tool rules to its response. A retrieved background response gets the rules, user and run of the
/// call that created it.
class RuleToolFilter final : public wire::ToolCallFilter {
 public:
  explicit RuleToolFilter(const Admission& admission);

  /// False if every tool call of the response may be delivered.
  bool can_withhold_calls() const;

  bool is_allowed_by_name(const ToolCall& tool_call) override;
  ToolAction evaluate_call(const ToolCall& tool_call) override;

  /// What the rules say, for the audit trail; also under `mode: observe`.
  policy::ToolDecision evaluate_rules(const ToolCall& tool_call) const;

  const std::string& agent;
  const std::string& user;
  const policy::RunPosition& position;
  const policy::ToolPolicy& rules;
  const bool is_wrap_up;

 private:
  RuleToolFilter(const Admission& admission, const policy::BackgroundResponse* background);

  /// The action that a wrap-up or an earlier delivery of the same response has fixed.
  std::optional<ToolAction> find_fixed_action(const ToolCall& tool_call) const;

  const Admission& admission_;
};

}  // namespace loopcurb::proxy
