#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/call_record.hpp"
#include "loopcurb/core/time.hpp"
#include "loopcurb/core/tool_call.hpp"

namespace loopcurb::policy {

/// Matches if the value at `pointer` passes all tests that are set.
struct ArgumentCondition {
  std::string pointer{};  // a JSON pointer; empty for the root of the arguments
  std::optional<double> above{};
  std::optional<double> below{};
  std::optional<std::string> equals{};   // as JSON text
  std::optional<std::string> matches{};  // a pattern with `*` and `?`
};

struct ToolRule {
  std::string match = "*";
  std::vector<std::string> users{};
  std::vector<ArgumentCondition> args{};
  ToolAction action = ToolAction::allow;
};

struct ApprovalPolicy {
  Duration wait = std::chrono::minutes(2);
  Duration expires = std::chrono::hours(1);
  std::string webhook{};
  std::string secret{};  // signs webhook requests; defaults to the admin token
};

struct ToolPolicy {
  ToolAction default_action = ToolAction::allow;  // `default`
  std::vector<ToolRule> rules{};
  std::optional<std::int64_t> max_offered{};
  ApprovalPolicy approval{};
  bool audit_arguments = true;

  bool has_rules() const { return default_action != ToolAction::allow || !rules.empty(); }
};

struct ToolDecision {
  ToolAction action = ToolAction::allow;
  std::string decided_by{};  // `default` or `rule N`, where N starts at 1
};

/// Whether every call with this name is allowed regardless of its arguments, so that it can be streamed before they are
/// complete.
bool is_allowed_by_name(const ToolPolicy& tools, std::string_view user, const ToolCall& call);

/// Fails closed: a rule that cannot be evaluated never results in `ToolAction::allow`.
ToolDecision evaluate_tool_rules(const ToolPolicy& tools, std::string_view user, const ToolCall& call);

/// Returns `arguments` for the audit trail: truncated, with credentials masked; empty if `tools.audit_arguments` is
/// false. On the hot path, for every tool call.
std::string format_audit_arguments(const ToolPolicy& tools, std::string_view arguments);

}  // namespace loopcurb::policy
