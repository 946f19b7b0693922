#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/tool_call.hpp"
#include "loopcurb/core/transaction.hpp"
#include "loopcurb/policy/tool_rules.hpp"

namespace loopcurb::policy {

/// A request for a person or the webhook to approve one tool call.
struct Approval {
  std::string id{};
  std::string team{};
  std::string agent{};
  std::string user{};
  std::string session{};
  std::string run{};
  std::string tool{};
  std::string arguments{};  // not truncated, so that the approver sees all that is approved; credentials are masked
  Time created_at{};
  Time expires_at{};

  static void visit_fields(auto& a, auto&& visit) {
    visit(a.id, a.team, a.agent, a.user, a.session, a.run, a.tool, a.arguments, a.created_at, a.expires_at);
  }
};

struct ApprovalStatus {
  enum class State : std::uint8_t {
    pending,
    approved,  // the approval has been consumed
    denied,
    unavailable,  // expired, consumed by another call, too large to display, or the index is full; not approved
  };

  State state = State::pending;
  std::string id{};
  std::string decided_by{};
  bool created = false;  // this request created the approval, so the caller must notify the webhook
};

/// Looks for an approval of this tool and these exact arguments in the same session (or run, if there is no session).
/// Consumes it if it is approved, and returns its id if it is open. Otherwise stores `draft` as a new approval, filling
/// in `tool`, `arguments` and `expires_at`.
/// The caller sets `draft.id` to an unguessable value and `draft.created_at` to the current time.
ApprovalStatus request_approval(Transaction& tx, Approval draft, const ToolCall& call, const ApprovalPolicy& policy);

/// Returns the arguments as displayed to the approver.
std::string format_display_arguments(const ToolCall& call);

/// Returns the status of the approval `id`, and consumes the approval if it is approved.
ApprovalStatus poll_approval(Transaction& tx, std::string_view id, Time now);

enum class DecideResult : std::uint8_t { decided, already_decided, not_found };

DecideResult decide_approval(Transaction& tx, std::string_view id, bool approve, std::string_view decided_by, Time now);

/// Sorted newest first.
std::vector<Approval> list_open_approvals(Transaction& tx, Time now);
std::int64_t count_open_approvals(Transaction& tx, Time now);

}  // namespace loopcurb::policy
