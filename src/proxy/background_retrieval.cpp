#include "background_retrieval.hpp"

#include "async_transaction.hpp"

namespace loopcurb::proxy {
namespace {

/// Prices `response` by what was stored of the call that created it.
policy::Charge compute_background_charge(const Admission& admission, const ResponseInfo& response) {
  const policy::BackgroundResponse& background = *admission.get_background();
  const policy::AdmissionRequest& retrieval = admission.request;
  policy::AdmissionRequest request{
      .config = retrieval.config, .upstream = retrieval.upstream, .is_regional_host = retrieval.is_regional_host};
  request.info.model = background.model;
  request.info.pricing_options = background.pricing_options;
  request.info.may_reason = true;
  request.model = request.config->prices->find_model(request.upstream->provider, background.model);
  const policy::Hold hold{
      .usage = background.held_usage, .cost = background.held_cost, .expected_input = background.held_usage.input};
  return policy::compute_charge(request, hold, response, {background.held_at, admission.time - background.held_at});
}

}  // namespace

bool is_first_retrieval(const CallTarget& target, const Admission& admission, const ResponseInfo& response) {
  const policy::BackgroundResponse* background = admission.get_background();
  return background != nullptr && !background->retrieved && response.complete && !response.pending &&
         response.id == target.endpoint.stored_id;
}

net::Task<std::unique_ptr<BackgroundCompletion>> settle_background_response(CallContext& context,
                                                                            const Admission& admission,
                                                                            const ResponseInfo& response,
                                                                            const ToolDelivery& delivery) {
  ProxyState& state = context.state;
  const policy::BackgroundResponse& background = *admission.get_background();
  const policy::CallResult result{.status = SettlementStatus::completed,
                                  .charge = compute_background_charge(admission, response),
                                  .response_id = response.id,
                                  .tool_calls = delivery.tool_calls};
  policy::AdmissionRequest request = admission.request;
  request.info.stored = true;

  // In a fleet, a hold that this process lacks may belong to another proxy, which will settle it.
  const bool is_hold_charged = !context.get_store().is_shared() && !state.background_holds.has_hold(background.hold_id);
  policy::RetrievalResult retrieval;
  const auto record = [&](Transaction& tx) {
    retrieval = policy::record_background_result(tx, request, result, is_hold_charged, admission.time);
    if (retrieval.is_first && delivery.history_patch) {
      policy::save_filtered_calls(tx, request, response.id, *delivery.history_patch);
    }
  };
  co_await run_transaction(context.get_store(), record, store::OutageMode::fail_open);
  if (!retrieval.is_first) co_return nullptr;

  auto completion = std::make_unique<BackgroundCompletion>(background.position);
  completion->position.step = 0;
  if (retrieval.run_end) {
    state.report_run_end(*retrieval.run_end, RunEndSource::call);
    completion->run_outcome = retrieval.run_end->run.outcome;
  }
  completion->ledger_entry = state.background_holds.settle_hold(state, background.hold_id, result.charge);
  if (!completion->ledger_entry) {
    // The holder has exited and was charged the hold, or is another proxy of the fleet.
    state.storage.get_ledger().correct_call(background.hold_id, result.charge.usage, result.charge.cost,
                                            result.charge.estimated);
  }
  co_return completion;
}

}  // namespace loopcurb::proxy
