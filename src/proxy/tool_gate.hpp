#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lease.hpp"
#include "loopcurb/policy/approvals.hpp"
#include "tool_filter.hpp"

namespace loopcurb::proxy {

/// Audits the tool calls of a response that has been read, and obtains the approvals that its rules require.
class ToolGate {
 public:
  ToolGate(CallContext& context, const Admission& admission, const RuleToolFilter& filter,
           const wire::ResponseProcessor& processor)
      : context_(context), admission_(admission), filter_(filter), processor_(processor) {}

  /// Creates one audit entry per tool call. Omit it for a stored response that was audited earlier.
  void audit_tool_calls();

  bool needs_approvals() const { return !approval_indexes_.empty(); }

  /// Consumes the approvals that have already been granted, and opens requests for the other calls.
  net::Task<> request_approvals();

  /// True if an approval is pending and `approval.wait` allows waiting for it.
  bool is_waiting() const;

  /// After the settlement: waits for the decisions and updates the run. Calls `send_keep_alive` periodically.
  net::Task<> wait_for_approvals(std::function<net::Task<>()> send_keep_alive);

  /// Calls that may still be approved count as delivered, so that the agent's next call finds its run.
  ToolDelivery compute_delivery() const;
  ToolGateSummary get_summary() const;
  std::vector<std::size_t> get_approved_indexes() const;

  /// The text that ends the response if all of its tool calls were withheld; otherwise empty.
  std::string format_final_message() const;

  /// The same as an error, for a client that would parse that text as structured output.
  std::optional<Refusal> make_refusal() const;

 private:
  void apply_approval_status(std::size_t index, const policy::ApprovalStatus& status);
  bool is_allowed(std::size_t index) const { return audits_[index].outcome == ToolOutcome::requested; }
  bool is_pending(std::size_t index) const { return audits_[index].outcome == ToolOutcome::pending; }
  net::Task<> poll_approvals();
  net::Task<> finalize_approvals();
  const std::vector<ToolCall>& get_tool_calls() const { return processor_.get_response_info().tool_calls; }

  CallContext& context_;
  const Admission& admission_;
  const RuleToolFilter& filter_;
  const wire::ResponseProcessor& processor_;
  std::vector<ToolAudit> audits_;
  std::vector<std::size_t> approval_indexes_;  // the calls that need an approval
  std::vector<std::size_t> waiting_indexes_;   // those of them whose decision can still arrive
};

}  // namespace loopcurb::proxy
