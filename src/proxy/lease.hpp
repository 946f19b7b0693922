#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "call_recorder.hpp"
#include "loopcurb/core/response_info.hpp"
#include "loopcurb/policy/usage_predictor.hpp"

namespace loopcurb::proxy {

/// The tool calls of a response that reach the agent, and the patch for those that do not.
struct ToolDelivery {
  std::vector<ToolCall> tool_calls{};
  std::optional<policy::HistoryPatch> history_patch{};
};

/// What the relay reports of the upstream exchange.
struct ExchangeResult {
  SettlementStatus status = SettlementStatus::not_sent;
  std::optional<SteadyClock::time_point> first_output_time{};  // of a stream
  ToolDelivery delivery{};
};

/// A settlement that has been submitted to the store.
struct SubmittedSettlement {
  std::shared_ptr<const Settlement> settlement{};  // null if the call had no hold
  /// Set if the store is shared and the agent's next call depends on the settlement. Notified when it is committed.
  std::optional<net::AsyncEvent> commit_event{};

  /// Requires `commit_event`.
  net::Task<> wait_for_commit(CallStats& stats);
};

/// The permission to forward an admitted call, and the obligation to end its hold. `settle` consumes the lease. If it
/// is destroyed unsettled, it settles and records the call as abandoned.
class Lease {
 public:
  Lease(CallContext& context, CallRecorder& recorder, std::shared_ptr<const Admission> admission)
      : context_(&context), recorder_(&recorder), admission_(std::move(admission)) {}
  Lease(Lease&&) noexcept = default;
  Lease& operator=(Lease&&) = delete;
  ~Lease();

  const std::shared_ptr<const Admission>& get_admission() const { return admission_; }

  /// Before each attempt to send the request. From then on, abandoning the call is charged.
  void record_attempt(const policy::HintPlan& hint_plan);

  /// The call is charged by `response_info`, which must outlive the lease.
  void set_response_info(const ResponseInfo& response_info) { response_info_ = &response_info; }

  /// Replaces the hold by the charge and updates the run. The caller must then record the call.
  SubmittedSettlement settle(ExchangeResult exchange_result) &&;

 private:
  Settlement compute_settlement(std::shared_ptr<const Admission> admission, ExchangeResult&& exchange_result) const;

  CallContext* context_;
  CallRecorder* recorder_;
  std::shared_ptr<const Admission> admission_;  // null once settled or moved from
  std::optional<SteadyClock::time_point> sent_at_;
  policy::HintPlan hint_plan_;
  const ResponseInfo* response_info_ = nullptr;
};

}  // namespace loopcurb::proxy
