#include "call_record_builder.hpp"

#include <algorithm>

namespace loopcurb::proxy {
namespace {

/// nginx's status for a client that disconnected before it received one.
constexpr int kClientClosedRequest = 499;

struct ClientOutcome {
  int status = 0;
  CallOutcome outcome = CallOutcome::ok;
  Reason reason = Reason::none;
};

/// Maps each kind of ending to its status, outcome and reason.
struct OutcomeVisitor {
  const CallSummary& summary;

  Reason get_edit_reason() const { return summary.admission.get_edit_reason(); }

  ClientOutcome operator()(const ending::Open& /*open*/) const { return {0, CallOutcome::ok, get_edit_reason()}; }

  ClientOutcome operator()(const ending::Refused& refused) const {
    return {refused.status, CallOutcome::refused, refused.reason};
  }

  ClientOutcome operator()(const ending::RespondedLocally& /*responded*/) const {
    return {200, CallOutcome::answered, summary.admission.decision.refusal.reason};
  }

  ClientOutcome operator()(const ending::Replayed& replayed) const {
    return {replayed.status, CallOutcome::replayed, get_edit_reason()};
  }

  ClientOutcome operator()(const ending::Relayed& relayed) const {
    return {relayed.status, relayed.is_provider_error ? CallOutcome::provider_error : CallOutcome::ok,
            summary.tool_gate.reason != Reason::none ? summary.tool_gate.reason : get_edit_reason()};
  }

  ClientOutcome operator()(const ending::Failed& failed) const {
    if (failed.kind == net::NetworkError::Kind::cancelled) {
      return {failed.sent_status.value_or(kClientClosedRequest), CallOutcome::cancelled, get_edit_reason()};
    }
    const Reason reason =
        failed.kind == net::NetworkError::Kind::timed_out ? Reason::upstream_timeout : Reason::upstream_failed;
    return {failed.sent_status.value_or(get_http_status(reason)), CallOutcome::failed, reason};
  }

  ClientOutcome operator()(const ending::Abandoned& abandoned) const {
    return {kClientClosedRequest, abandoned.is_disconnected ? CallOutcome::cancelled : CallOutcome::failed,
            get_edit_reason()};
  }
};

bool has_background_entry(const CallSummary& summary) {
  return summary.background != nullptr && summary.background->ledger_entry;
}

void set_request_fields(CallRecord& record, const wire::Endpoint& endpoint, const CallSummary& summary) {
  const policy::AdmissionRequest& request = summary.admission.request;
  const policy::AdmissionDecision& decision = summary.admission.decision;
  const policy::RunPosition& position = summary.get_position();
  record.time = summary.admission.time;
  // `request.caller` is empty for an unidentified caller, which bounds label cardinality.
  record.names_configured = !summary.admission.is_identified() || request.caller.is_configured();
  record.team = request.caller.team;
  record.agent = request.caller.agent;
  record.user = request.caller.user;
  record.session = position.session.empty() ? request.run_headers.session : position.session;
  record.run = position.run_id;
  record.subagent = position.subagent;
  record.step = position.step;
  record.kind = endpoint.kind == wire::Endpoint::Kind::metered ? position.kind : CallKind::unmetered;
  if (request.upstream != nullptr) {
    record.upstream = request.upstream->name;
    record.provider = request.upstream->profile.telemetry_name;
  }
  record.operation = wire::get_operation_name(endpoint.api);
  record.traceparent = request.traceparent;
  record.observed =
      decision.observed_reason != Reason::none ? decision.observed_reason : summary.admission.observed_reason;
  record.run_outcome = decision.run_outcome;
  record.loop = decision.loop_detected;
  record.lost_facts = decision.lost_facts;
  if (!request.model) return;

  record.model = request.info.model;
  record.model_listed = request.model->is_listed();
  record.streamed = request.info.stream;
  record.tools_offered = request.info.tools_offered;
  record.context = request.info.context;
  record.context.growth_bytes = decision.prefix_change.growth_bytes;
  record.context.compacted = decision.prefix_change.compacted;
}

void set_settlement_fields(CallRecord& record, const Settlement& settlement) {
  const Admission& admission = *settlement.admission;
  set_charge(record, settlement.result.charge, admission.decision.hold);
  record.cache_break = settlement.cache_break;
  record.cache_hinted = settlement.cache_hinted;
  record.run_outcome = policy::compute_run_outcome(admission.request, admission.decision, settlement.result);
  if (settlement.is_step_refunded() || admission.decision.position.repeats_step) record.step = 0;
}

}  // namespace

void set_charge(CallRecord& record, const policy::Charge& charge, const policy::Hold& hold) {
  if (!charge.model.empty()) {
    record.model = charge.model;
    record.model_listed = charge.model_listed;
  }
  record.usage = charge.usage;
  record.cost = charge.cost;
  record.estimated = charge.estimated;
  record.unpriced = charge.unpriced;
  record.cache_savings = charge.cache_savings;
  for (const policy::Limit& limit : hold.limits) {
    if (limit.measure == policy::Limit::Measure::cost) {
      record.overshoot_cost = std::max<NanoUsd>(0, record.cost - hold.cost);
    }
    if (limit.measure == policy::Limit::Measure::tokens) {
      record.overshoot_tokens =
          std::max<std::int64_t>(0, record.usage.get_total_tokens() - hold.usage.get_total_tokens());
    }
  }
}

Reason get_call_reason(const CallSummary& summary) {
  return std::visit(OutcomeVisitor{summary}, summary.ending).reason;
}

CallRecord build_call_record(CallId id, const wire::Endpoint& endpoint, const CallSummary& summary,
                             const CallStats& stats, Duration duration) {
  CallRecord record;
  if (has_background_entry(summary)) {
    // The retrieval is recorded in the entry of the response's hold, so that the charge falls in the hold's period.
    record = *summary.background->ledger_entry;
  } else {
    record.id = id;
    set_request_fields(record, endpoint, summary);
  }
  update_call_record(record, summary, stats, duration);
  return record;
}

void update_call_record(CallRecord& record, const CallSummary& summary, const CallStats& stats, Duration duration) {
  const Admission& admission = summary.admission;
  const bool is_open = std::holds_alternative<ending::Open>(summary.ending);
  if (!has_background_entry(summary)) {
    record.usage = is_open ? admission.decision.hold.usage : Usage{};
    record.cost = is_open ? admission.decision.hold.cost : 0;
    record.time_to_first_token = stats.time_to_first_token;
    record.queue_time = stats.queue_time;
    record.retries = stats.retry_count;
  }
  if (summary.settlement != nullptr) set_settlement_fields(record, *summary.settlement);
  if (summary.background != nullptr) record.run_outcome = summary.background->run_outcome;

  const auto [status, outcome, reason] = std::visit(OutcomeVisitor{summary}, summary.ending);
  record.status = status;
  record.outcome = outcome;
  record.reason = reason;
  if (is_open) return;

  if (outcome == CallOutcome::ok && record.kind == CallKind::unmetered) record.outcome = CallOutcome::unmetered;
  if (record.observed == Reason::none) record.observed = summary.tool_gate.observed;
  record.tool_calls.assign_range(summary.tool_gate.audits);
  record.tool_results = admission.request.info.trailing_messages.tool_results;
  record.duration = duration;
  record.proxy_time = std::max(Duration{}, duration - stats.wait_time);
}

}  // namespace loopcurb::proxy
