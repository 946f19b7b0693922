#include "admission_control.hpp"

#include <algorithm>

#include "async_transaction.hpp"
#include "credentials.hpp"
#include "loopcurb/policy/admission.hpp"
#include "loopcurb/wire/local_response.hpp"
#include "queue_position.hpp"
#include "request_parsing.hpp"

namespace loopcurb::proxy {
namespace {

using Action = policy::AdmissionDecision::Action;

/// Other proxies, a new period and a config reload free capacity without notifying this process's queue.
constexpr Duration kSharedStorePollInterval = std::chrono::milliseconds(50);
constexpr Duration kEmbeddedStorePollInterval = std::chrono::milliseconds(500);

store::OutageMode get_outage_mode(const policy::AdmissionRequest& request) {
  const bool fails_open = request.config->store.allow_on_outage || !request.is_enforcing();
  return fails_open ? store::OutageMode::fail_open : store::OutageMode::fail_closed;
}

Refusal make_storage_refusal(std::string message) {
  return {.reason = Reason::store_unavailable, .message = std::move(message), .retry_after = std::chrono::seconds(2)};
}

policy::AdmissionDecision make_outage_decision() {
  return {.action = Action::refuse,
          .refusal = make_storage_refusal(
              "the shared store is unavailable, so limits cannot be checked (config key: store.on_outage)")};
}

Fingerprint compute_rate_limit_key(const CallTarget& target, const ParsedRequest& parsed) {
  const CredentialFilter credentials(*parsed.request.config, target, *parsed.route);
  return compute_fingerprint(
      parsed.request.info.model,
      compute_fingerprint(parsed.route->upstream->name, credentials.compute_forwarded_keys_fingerprint()));
}

policy::Backpressure get_backpressure(ProxyState& state, const Admission& admission, const QueuePosition& position) {
  const policy::AdmissionRequest& request = admission.request;
  policy::Backpressure backpressure;
  if (!request.is_enforcing()) return backpressure;
  if (state.wait_queue.size() > 0) {
    backpressure.has_earlier_waiters = [&position](const Key& key) { return position.has_earlier_waiters(key); };
  }
  const auto input_tokens =
      static_cast<std::int64_t>(static_cast<double>(request.info.text_bytes) / 4 * request.usage_estimate.input_ratio);
  backpressure.provider_delay = state.rate_limiter.get_delay(admission.rate_limit_key, input_tokens, admission.time);
  backpressure.provider_key = {0, admission.rate_limit_key};
  return backpressure;
}

policy::AdmissionDecision decide_admission(Transaction& tx, const Admission& admission,
                                           const policy::Backpressure& backpressure) {
  const policy::AdmissionRequest& request = admission.request;
  policy::AdmissionDecision decision = policy::admit_call(tx, request, backpressure, admission.time);
  if (decision.action == Action::refuse) policy::save_unsent_results(tx, request, decision.edits, "");
  if (decision.action == Action::respond_locally) {
    policy::save_unsent_results(tx, request, decision.edits,
                                wire::make_synthetic_response_id(request.info.api, admission.compute_unique_id()));
  }
  return decision;
}

/// Returns when the call should try again, or at `deadline`.
net::Task<> wait_in_queue(CallContext& context, QueuePosition& position, Duration retry_after,
                          SteadyClock::time_point deadline) {
  const auto get_remaining_time = [deadline] { return std::chrono::ceil<Duration>(deadline - SteadyClock::now()); };
  const auto start = SteadyClock::now();
  const Duration poll_interval =
      context.get_store().is_shared() ? kSharedStorePollInterval : kEmbeddedStorePollInterval;
  const Duration retry_delay =
      std::min(get_remaining_time(), std::clamp<Duration>(retry_after, std::chrono::milliseconds(1), poll_interval));
  if (position.check_is_first()) co_await context.wait_for_event(retry_delay);
  while (!position.check_is_first() && get_remaining_time() > Duration{} && !context.is_cancelled()) {
    co_await context.wait_for_event(get_remaining_time());
  }
  context.stats.queue_time += get_elapsed_time(start);
}

std::expected<Lease, LocalResult> apply_decision(CallContext& context, const CallTarget& target, CallRecorder& recorder,
                                                 const std::shared_ptr<const Admission>& admission) {
  const policy::AdmissionDecision& decision = admission->decision;
  if (decision.run_end) context.state.report_run_end(*decision.run_end, RunEndSource::call);
  if (decision.action != Action::allow) {
    if (context.is_cancelled()) return std::unexpected(make_disconnected_result(admission));
    if (decision.action == Action::respond_locally) return std::unexpected(make_closing_result(target, admission));
    return std::unexpected(make_refusal_result(target, admission, decision.refusal));
  }

  Lease lease(context, recorder, admission);
  if (!admission->has_hold || recorder.open_ledger_entry()) return lease;
  std::move(lease).settle({SettlementStatus::not_sent});
  return std::unexpected(make_refusal_result(
      target, make_admission(context, *admission),
      make_storage_refusal("cannot write the call to the ledger; the data directory's disk is probably full")));
}

/// Runs admission until the decision is not `wait`, or the call can wait no longer. Sets the decision, its time, and,
/// if the provider's rate limit would outlast `call.max_wait`, the fallback route.
net::Task<std::expected<Lease, LocalResult>> admit_with_hold(CallContext& context, const CallTarget& target,
                                                             CallRecorder& recorder,
                                                             std::shared_ptr<Admission> shared_admission) {
  Admission& admission = *shared_admission;
  ProxyState& state = context.state;
  policy::AdmissionDecision& decision = admission.decision;
  admission.request.usage_estimate = state.usage_predictor.estimate_usage(admission.request);
  const auto deadline = SteadyClock::now() + admission.request.get_policy().call.max_wait;
  QueuePosition position(context, admission.request.caller.team);
  for (;;) {
    admission.time = state.clock();
    admission.rate_limit_key = compute_rate_limit_key(target, admission);
    const policy::Backpressure backpressure = get_backpressure(state, admission, position);
    const auto decide = [&admission, &backpressure](Transaction& tx) {
      admission.decision = decide_admission(tx, admission, backpressure);
    };
    const bool committed = co_await run_transaction(context.get_store(), decide, get_outage_mode(admission.request));
    if (!committed) decision = make_outage_decision();
    if (decision.action != Action::wait) break;

    const bool is_provider_exhausted =
        decision.wait_key == backpressure.provider_key && SteadyClock::now() + backpressure.provider_delay >= deadline;
    const UpstreamRoute* fallback = find_fallback_route(*context.snapshot, target, *admission.route);
    if (is_provider_exhausted && fallback != nullptr && !context.is_cancelled()) {
      set_route(admission, *fallback);
      continue;
    }
    if (SteadyClock::now() >= deadline || context.is_cancelled() || !position.join_queue(decision.wait_key)) {
      position.leave_queue();
      decision.refusal.retry_after += decision.delay_per_waiter * state.wait_queue.get_length(decision.wait_key);
      break;
    }
    co_await wait_in_queue(context, position, decision.refusal.retry_after, deadline);
  }
  admission.has_hold = decision.action == Action::allow;
  co_return apply_decision(context, target, recorder, std::move(shared_admission));
}

/// For a free endpoint, and for a retrieval, which needs what the store knows of its response.
net::Task<std::expected<Lease, LocalResult>> admit_without_hold(CallContext& context, const CallTarget& target,
                                                                CallRecorder& recorder,
                                                                std::shared_ptr<Admission> admission) {
  if (target.endpoint.kind == wire::Endpoint::Kind::retrieval) {
    const auto load = [&](Transaction& tx) {
      const std::string& team = admission->request.caller.team;
      admission->stored_response =
          std::make_unique<const StoredResponse>(policy::load_background_response(tx, team, target.endpoint.stored_id),
                                                 policy::load_history_patch(tx, team, target.endpoint.stored_id));
    };
    const bool committed = co_await run_transaction(context.get_store(), load, get_outage_mode(admission->request));
    if (!committed) admission->decision = make_outage_decision();
  }
  co_return apply_decision(context, target, recorder, std::move(admission));
}

}  // namespace

net::Task<std::expected<Lease, LocalResult>> admit_request(CallContext& context, const CallTarget& target,
                                                           CallRecorder& recorder,
                                                           std::shared_ptr<Admission> admission) {
  recorder.set_admission(admission);
  const bool needs_hold = target.is_metered() || target.endpoint.kind == wire::Endpoint::Kind::unmetered;
  return (needs_hold ? admit_with_hold : admit_without_hold)(context, target, recorder, std::move(admission));
}

}  // namespace loopcurb::proxy
