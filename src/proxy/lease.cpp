#include "lease.hpp"

#include "loopcurb/proxy/run_end.hpp"

namespace loopcurb::proxy {
namespace {

constexpr Duration kCommitTimeout = std::chrono::seconds(5);

/// The state of one settlement's transaction, in a single allocation.
struct SettlementTransaction {
  Settlement settlement;
  Time time;
  std::optional<net::AsyncEvent> commit_event;
  std::optional<policy::RunEnd> run_end{};  // the only member that the store's thread writes
};

bool does_next_call_depend_on(const Settlement& settlement) {
  const Admission& admission = *settlement.admission;
  return !settlement.result.tool_calls.empty() || settlement.history_patch || admission.request.info.background ||
         admission.decision.wrap_up || settlement.result.status == SettlementStatus::rejected;
}

std::optional<policy::RunEnd> apply_settlement(Transaction& tx, const Settlement& settlement, Time now) {
  const Admission& admission = *settlement.admission;
  const policy::CallResult& result = settlement.result;
  std::optional<policy::RunEnd> run_end = policy::settle_call(tx, admission.request, admission.decision, result, now);
  if (settlement.history_patch) {
    policy::save_filtered_calls(tx, admission.request, result.response_id, *settlement.history_patch);
  }
  if (settlement.background_hold_id != 0) {
    policy::create_background_hold(tx, admission.request, admission.decision, result.response_id,
                                   settlement.background_hold_id, admission.time);
  }
  return run_end;
}

SubmittedSettlement submit_settlement(ProxyState& state, Settlement&& settlement) {
  store::Store& store = state.storage.get_store();
  std::optional<net::AsyncEvent> commit_event;
  if (store.is_shared() && does_next_call_depend_on(settlement)) commit_event.emplace();
  const auto transaction = std::make_shared<SettlementTransaction>(std::move(settlement), state.clock(), commit_event);
  store.transact(
      // A reference fits in std::function without an allocation; the completion callback owns the object.
      [&pending = *transaction](Transaction& tx) {
        pending.run_end = apply_settlement(tx, pending.settlement, pending.time);
      },
      [transaction, &state](bool /*committed*/) {
        state.wait_queue.wake_first_waiters(transaction->settlement.admission->decision.hold.claims);
        if (transaction->run_end) state.report_run_end(*transaction->run_end, RunEndSource::call);
        if (transaction->commit_event) transaction->commit_event->notify();
      },
      store::OutageMode::fail_open);
  return {{transaction, &transaction->settlement}, std::move(commit_event)};
}

}  // namespace

net::Task<> SubmittedSettlement::wait_for_commit(CallStats& stats) {
  const ScopedWaitTimer timer(stats);
  co_await commit_event->wait(kCommitTimeout);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a CallEnding is never valueless
Lease::~Lease() {
  if (!admission_) return;
  const std::shared_ptr<const Admission> admission = admission_;
  const SubmittedSettlement submitted =
      std::move(*this).settle({sent_at_ ? SettlementStatus::aborted : SettlementStatus::not_sent});
  recorder_->record_call({*admission, ending::Abandoned{context_->is_cancelled()}, submitted.settlement.get()});
}

void Lease::record_attempt(const policy::HintPlan& hint_plan) {
  sent_at_ = SteadyClock::now();
  hint_plan_ = hint_plan;
}

Settlement Lease::compute_settlement(std::shared_ptr<const Admission> admission,
                                     ExchangeResult&& exchange_result) const {
  static const ResponseInfo kNoResponse;
  const ResponseInfo& response = response_info_ != nullptr ? *response_info_ : kNoResponse;
  const policy::AdmissionRequest& request = admission->request;
  const policy::AdmissionDecision& decision = admission->decision;
  // The provider continues a background response after its stream is closed.
  const bool is_pending = request.info.background && !response.id.empty() && !response.usage_final && !response.error;

  Settlement settlement{.result = {.status = is_pending ? SettlementStatus::pending : exchange_result.status,
                                   .response_id = response.id,
                                   .signature_hash = response.signature_hash,
                                   .tool_calls = std::move(exchange_result.delivery.tool_calls),
                                   .needs_continuation = response.needs_continuation},
                        .history_patch = std::move(exchange_result.delivery.history_patch)};
  policy::CallResult& result = settlement.result;
  if (request.model && (result.status == SettlementStatus::completed || result.status == SettlementStatus::aborted)) {
    const policy::CallTiming timing{
        admission->time, get_elapsed_time(*sent_at_),
        std::chrono::ceil<Duration>(exchange_result.first_output_time.value_or(*sent_at_) - *sent_at_)};
    result.charge = policy::compute_charge(request, decision.hold, response, timing);
    settlement.cache_break =
        policy::detect_cache_break(request, decision.prefix_change, result.charge, admission->time);
    settlement.cache_hinted = hint_plan_.uses_markers && hint_plan_.hints.has_any();
    if (response.usage_final) {
      context_->state.usage_predictor.record_usage(request, decision.hold, hint_plan_, result.charge.usage,
                                                   admission->time);
    }
  }
  settlement.admission = std::move(admission);
  return settlement;
}

SubmittedSettlement Lease::settle(ExchangeResult exchange_result) && {
  std::shared_ptr<const Admission> admission = std::move(admission_);
  if (!admission->has_hold) return {};
  ProxyState& state = context_->state;
  Settlement settlement = compute_settlement(std::move(admission), std::move(exchange_result));
  if (settlement.result.status == SettlementStatus::pending) {
    const CallSummary summary{*settlement.admission, ending::Open{}};
    settlement.background_hold_id = state.background_holds.add_hold(
        state, settlement.admission, settlement.result.response_id, recorder_->build_record(summary));
  }
  return submit_settlement(state, std::move(settlement));
}

}  // namespace loopcurb::proxy
