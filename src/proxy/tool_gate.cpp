#include "tool_gate.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "approval_webhook.hpp"
#include "async_transaction.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::proxy {
namespace {

using ApprovalState = policy::ApprovalStatus::State;

constexpr Duration kApprovalPollInterval = std::chrono::milliseconds(100);
constexpr Duration kApprovalKeepAliveInterval = std::chrono::seconds(5);
constexpr std::size_t kMaxAuditedNameBytes = 256;
constexpr std::size_t kMaxDenialsPerMessage = 8;

std::string format_denial_message(const ToolAudit& audit) {
  const std::string tool = escape_control_characters(audit.tool);
  if (audit.decided_by == "limit") {
    return fmt::format("The tool \"{}\" was not run, because the run had reached its limit.", tool);
  }
  if (audit.outcome == ToolOutcome::denied) {
    return fmt::format("The tool \"{}\" was not allowed, so it was not run.", tool);
  }
  return fmt::format("A person must confirm the tool \"{}\" before it can run, so it was not run{}.", tool,
                     audit.approval.empty() ? "" : fmt::format(" (approval {})", audit.approval));
}

/// Letters only: the id appears in refusals, where digits can make a client retry.
std::string generate_approval_id() {
  std::string id = generate_random_hex(8);
  std::ranges::transform(id, id.begin(), [](char c) { return c <= '9' ? static_cast<char>(c - '0' + 'p') : c; });
  return "ap_" + id;
}

}  // namespace

void ToolGate::audit_tool_calls() {
  const std::vector<ToolCall>& tool_calls = get_tool_calls();
  const bool is_complete = processor_.get_response_info().complete && !processor_.has_parse_error();
  for (std::size_t index = 0; index < tool_calls.size(); ++index) {
    const ToolCall& tool_call = tool_calls[index];
    policy::ToolDecision decision = filter_.evaluate_rules(tool_call);
    const ToolAction applied_action = processor_.get_action(index);
    const bool needs_approval = applied_action == ToolAction::ask && is_complete;
    if (needs_approval) approval_indexes_.push_back(index);
    audits_.push_back({.id = std::string(truncate_utf8(tool_call.id, kMaxAuditedNameBytes)),
                       .tool = std::string(truncate_utf8(tool_call.name, kMaxAuditedNameBytes)),
                       .arguments = policy::format_audit_arguments(filter_.rules, tool_call.arguments),
                       .action = decision.action,
                       .outcome = applied_action == ToolAction::allow ? ToolOutcome::requested
                                  : needs_approval                    ? ToolOutcome::pending
                                                                      : ToolOutcome::denied,
                       .decided_by = std::move(decision.decided_by)});
  }
  waiting_indexes_ = approval_indexes_;
}

bool ToolGate::is_waiting() const { return !waiting_indexes_.empty() && filter_.rules.approval.wait > Duration{}; }

ToolDelivery ToolGate::compute_delivery() const {
  ToolDelivery delivery;
  policy::HistoryPatch patch;
  for (std::size_t index = 0; index < audits_.size(); ++index) {
    const ToolCall& tool_call = get_tool_calls()[index];
    if (is_allowed(index) || (is_pending(index) && is_waiting())) delivery.tool_calls.push_back(tool_call);
    if (!is_allowed(index)) {
      patch.unanswered_calls.push_back({tool_call.id, tool_call.type, format_denial_message(audits_[index])});
    } else if (!audits_[index].approval.empty()) {
      patch.approved_call_ids.push_back(tool_call.id);
    }
  }
  const RequestInfo& info = admission_.request.info;
  const bool is_history_at_provider = info.stored || info.is_conversation_id || admission_.stored_response;
  const bool is_history_changed = !patch.unanswered_calls.empty() || !patch.approved_call_ids.empty() ||
                                  !admission_.decision.edits.unanswered_calls.empty();
  if (is_history_at_provider && is_history_changed) delivery.history_patch = std::move(patch);
  return delivery;
}

ToolGateSummary ToolGate::get_summary() const {
  ToolGateSummary summary{audits_};
  if (!admission_.request.is_enforcing()) {
    const auto gated =
        std::ranges::find_if(audits_, [](const ToolAudit& audit) { return audit.action != ToolAction::allow; });
    if (gated != audits_.end()) {
      summary.observed = gated->action == ToolAction::deny ? Reason::tool_denied : Reason::needs_human;
    }
  }
  if (filter_.is_wrap_up) return summary;
  if (std::ranges::contains(audits_, ToolOutcome::pending, &ToolAudit::outcome) && !is_waiting()) {
    summary.reason = Reason::needs_human;
  } else if (std::ranges::contains(audits_, ToolOutcome::denied, &ToolAudit::outcome)) {
    summary.reason = Reason::tool_denied;
  }
  return summary;
}

void ToolGate::apply_approval_status(std::size_t index, const policy::ApprovalStatus& status) {
  ToolAudit& audit = audits_[index];
  if (!status.id.empty()) audit.approval = status.id;
  const bool is_decided = status.state == ApprovalState::approved || status.state == ApprovalState::denied;
  if (is_decided || status.state == ApprovalState::unavailable) std::erase(waiting_indexes_, index);
  if (!is_decided) return;
  audit.outcome = status.state == ApprovalState::approved ? ToolOutcome::requested : ToolOutcome::denied;
  audit.decided_by = status.decided_by;
}

net::Task<> ToolGate::request_approvals() {
  const policy::ApprovalPolicy& approval_policy = filter_.rules.approval;
  for (const std::size_t index : approval_indexes_) {
    const ToolCall& tool_call = get_tool_calls()[index];
    const policy::Approval draft{.id = generate_approval_id(),
                                 .team = admission_.request.caller.team,
                                 .agent = filter_.agent,
                                 .user = filter_.user,
                                 .session = filter_.position.session,
                                 .run = filter_.position.run_id,
                                 .created_at = context_.state.clock()};
    policy::ApprovalStatus status;
    const auto request = [&](Transaction& tx) {
      status = policy::request_approval(tx, draft, tool_call, approval_policy);
    };
    const bool committed = co_await run_transaction(context_.get_store(), request);
    if (!committed) status = {.state = ApprovalState::unavailable};
    apply_approval_status(index, status);
    if (status.created && !approval_policy.webhook.empty()) {
      start_approval_webhook(context_.state, *context_.snapshot, draft, tool_call, approval_policy);
    }
  }
}

net::Task<> ToolGate::poll_approvals() {
  const std::vector<std::size_t> indexes = waiting_indexes_;
  for (const std::size_t index : indexes) {
    const ToolAudit& audit = audits_[index];
    policy::ApprovalStatus status;
    const Time now = context_.state.clock();
    const auto poll = [&](Transaction& tx) { status = policy::poll_approval(tx, audit.approval, now); };
    const bool committed = co_await run_transaction(context_.get_store(), poll);
    if (!committed) continue;
    apply_approval_status(index, status);
    if (!is_pending(index)) {
      context_.state.storage.get_ledger().record_approval_decision(audit.approval, is_allowed(index), audit.decided_by);
    }
  }
}

/// The call was settled before the wait, so its run does not yet know which tool calls the agent receives.
net::Task<> ToolGate::finalize_approvals() {
  waiting_indexes_.clear();
  const ToolDelivery delivery = compute_delivery();
  const Time now = context_.state.clock();
  std::optional<policy::RunEnd> run_end;
  const auto finalize = [&](Transaction& tx) {
    if (delivery.history_patch) {
      policy::save_filtered_calls(tx, admission_.request, processor_.get_response_info().id, *delivery.history_patch);
    }
    if (delivery.tool_calls.empty()) run_end = policy::complete_run(tx, filter_.position, now);
  };
  co_await run_transaction(context_.get_store(), finalize, store::OutageMode::fail_open);
  if (run_end) context_.state.report_run_end(*run_end, RunEndSource::approval);
}

net::Task<> ToolGate::wait_for_approvals(std::function<net::Task<>()> send_keep_alive) {
  const auto start = SteadyClock::now();
  const Duration timeout = filter_.rules.approval.wait;
  for (Duration next_keep_alive = kApprovalKeepAliveInterval; is_waiting() && get_elapsed_time(start) < timeout;) {
    co_await context_.wait_for_event(std::min(kApprovalPollInterval, timeout - get_elapsed_time(start)));
    // Polling consumes a granted approval, which must not happen for a client that will never receive the call.
    if (context_.is_cancelled()) break;
    co_await poll_approvals();
    if (get_elapsed_time(start) < next_keep_alive) continue;
    next_keep_alive += kApprovalKeepAliveInterval;
    co_await send_keep_alive();
  }
  co_await finalize_approvals();
}

std::vector<std::size_t> ToolGate::get_approved_indexes() const {
  return approval_indexes_ | std::views::filter([this](std::size_t index) { return is_allowed(index); }) |
         std::ranges::to<std::vector>();
}

std::string ToolGate::format_final_message() const {
  if (filter_.is_wrap_up) return admission_.request.get_policy().run.closing_message;
  std::vector<std::string> sentences;
  for (std::size_t index = 0; index < get_tool_calls().size(); ++index) {
    const bool is_audited = index < audits_.size();
    if (is_audited ? is_allowed(index) : processor_.get_action(index) == ToolAction::allow) return "";
    std::string sentence = format_denial_message(
        is_audited ? audits_[index] : ToolAudit{.tool = get_tool_calls()[index].name, .outcome = ToolOutcome::denied});
    if (sentences.size() < kMaxDenialsPerMessage && !std::ranges::contains(sentences, sentence)) {
      sentences.push_back(std::move(sentence));
    }
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

std::optional<Refusal> ToolGate::make_refusal() const {
  if (!admission_.request.info.structured) return std::nullopt;
  const std::string message = format_final_message();
  if (message.empty()) return std::nullopt;
  const policy::Caller& caller = admission_.request.caller;
  return Refusal{get_summary().reason == Reason::needs_human ? Reason::needs_human : Reason::tool_denied,
                 fmt::format("{} That is the rule for {} (config key: tools)", message,
                             policy::format_scope_name(caller.team, caller.agent))};
}

}  // namespace loopcurb::proxy
