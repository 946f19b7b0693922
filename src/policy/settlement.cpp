#include "loopcurb/policy/settlement.hpp"

#include "cache/prefix_diff.hpp"
#include "limits/claims.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/policy/background.hpp"
#include "runs/concurrency_slots.hpp"
#include "runs/durable_records.hpp"
#include "runs/run_resolver.hpp"

namespace loopcurb::policy {
namespace {

using Status = CallResult::Status;

constexpr std::int64_t kUnlimitedQuota = 1000 * kMaxAmount;

bool is_final_response(const CallResult& result) {
  return result.status == Status::completed && result.tool_calls.empty() && !result.needs_continuation;
}

void add_charge(RunSummary& run, const Usage& usage, NanoUsd cost) {
  run.tokens = std::min(run.tokens + usage.get_total_tokens(), kMaxAmount);
  run.cost = std::min(run.cost + cost, kMaxAmount);
}

void record_tool_calls(Run& run, AgentState& agent_state, const CallResult& result) {
  agent_state.requested_calls_fingerprint = 0;
  for (const ToolCall& call : result.tool_calls)
    agent_state.requested_calls_fingerprint += compute_fingerprint(call.arguments, compute_fingerprint(call.name));
  run.summary.tool_calls += std::ssize(result.tool_calls);
  if (!result.tool_calls.empty()) run.summary.last_tool = truncate_utf8(result.tool_calls.back().name, 256);
  if (agent_state.id == 0) run.has_final_response = is_final_response(result);
  // The sub-agent's next call, if any, starts a new task.
  if (agent_state.id != 0 && is_final_response(result)) agent_state.last_step = {};
}

void finalize_step(const AdmissionRequest& request, const AdmissionDecision& decision, const CallResult& result,
                   Run& run, AgentState& agent_state, Time now) {
  if (result.status == Status::completed || result.status == Status::pending) {
    const Charge& charge = result.charge;
    agent_state.last_step = summarize_step(request.info, charge.estimated ? Usage{} : charge.usage, charge.cost, now);
    record_tool_calls(run, agent_state, result);
    return;
  }
  if (agent_state.id == 0) run.failed_request_fingerprint = compute_request_fingerprint(request.info);
  if (decision.wrap_up) agent_state.termination_reason = Reason::none;
  agent_state.last_call_failed = result.status == Status::aborted || decision.position.repeats_step;
  if (agent_state.last_call_failed) return;
  --agent_state.step_count;
  --(agent_state.id == 0 ? run.summary.steps : run.summary.subagent_steps);
}

/// A run whose call failed may never call again, so its slot is released until its next call.
void update_slot(Transaction& tx, const AdmissionRequest& request, const CallResult& result, Run& run, Time now) {
  if (!run.has_slot) return;
  const bool is_continuing = (result.status == Status::completed || result.status == Status::pending) &&
                             !run.has_final_response && !run.is_terminal();
  if (is_continuing) {
    renew_slot(tx, run.summary, compute_slot_expiry(request.get_policy().run, run.summary, now), now);
    return;
  }
  release_slot(tx, run.summary, now);
  run.has_slot = !run.has_final_response && !run.is_terminal() && run.summary.steps > 0;
}

Key make_background_key(std::string_view team, std::string_view response_id) {
  return make_key("background", team, response_id);
}

/// Returns the hold's dollar and token claims with no limit, since they were checked at admission.
std::vector<QuotaClaim> make_spend_claims(const Hold& hold, NanoUsd cost, std::int64_t tokens) {
  std::vector<QuotaClaim> claims = hold.claims;
  set_claim_amounts(hold.limits, {.cost = cost, .tokens = tokens}, claims);
  std::vector<QuotaClaim> spend_claims;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    claims[i].limit = kUnlimitedQuota;
    if (hold.limits[i].is_spend_limit()) spend_claims.push_back(claims[i]);
  }
  return spend_claims;
}

std::vector<Key> get_budget_keys(const Hold& hold, Limit::Measure measure) {
  std::vector<Key> keys;
  for (std::size_t i = 0; i < hold.limits.size(); ++i) {
    if (hold.limits[i].budget != nullptr && hold.limits[i].measure == measure) keys.push_back(hold.claims[i].key);
  }
  return keys;
}

void refund_budgets(Transaction& tx, HoldId id, const BackgroundResponse& background) {
  std::vector<QuotaClaim> claims;
  std::vector<QuotaClaim> adjustments;
  const auto add_adjustments = [&](const std::vector<Key>& keys, std::int64_t adjustment) {
    for (const Key& key : keys) {
      const QuotaClaim& claim = claims.emplace_back(QuotaClaim{.key = key, .limit = kUnlimitedQuota});
      // A budget whose period has ended was not restored, so the refund is limited to the counter's value.
      adjustments.emplace_back(claim).amount = std::max(adjustment, -tx.get_usage(claim).spent);
    }
  };
  add_adjustments(background.dollar_budget_keys, background.charge.cost - background.held_cost);
  add_adjustments(background.token_budget_keys,
                  background.charge.usage.get_total_tokens() - background.held_usage.get_total_tokens());
  if (!claims.empty() && tx.hold(id, claims)) tx.settle(id, adjustments);
}

}  // namespace

RunOutcome compute_run_outcome(const AdmissionRequest& request, const AdmissionDecision& decision,
                               const CallResult& result) {
  if (decision.position.run_id.empty() || !decision.position.subagent.empty()) return {};
  if (decision.position.kind != CallKind::step) {
    // Some agents request their final response with a call that offers no tools.
    const RequestInfo& call = request.info;
    const bool requests_final_response = !call.trailing_messages.tool_results.empty() &&
                                         !call.trailing_messages.has_human_text && !call.compaction &&
                                         !request.run_headers.compaction;
    return {requests_final_response && is_final_response(result) ? RunState::completed : RunState::running};
  }
  if (decision.wrap_up && (result.status == Status::completed || result.status == Status::pending))
    return {RunState::limited, decision.reason};
  // In a run that the caller declares, the response to a call without tools need not be the last.
  const bool could_call_tools =
      request.info.tools_offered > 0 || !request.info.history_id.empty() || !request.run_headers.run_declared;
  return {is_final_response(result) && could_call_tools ? RunState::completed : RunState::running};
}

std::optional<RunEnd> settle_call(Transaction& tx, const AdmissionRequest& request, const AdmissionDecision& decision,
                                  const CallResult& result, Time now) {
  const Charge& charge = result.charge;
  if (!decision.hold.claims.empty()) {
    std::vector<QuotaClaim> claims = decision.hold.claims;
    const std::int64_t rate_tokens = result.status == Status::pending
                                         ? decision.hold.rate_tokens
                                         : count_rate_limited_tokens(*request.upstream, charge.usage);
    set_claim_amounts(
        decision.hold.limits,
        {charge.cost, charge.usage.get_total_tokens(), result.status == Status::not_sent ? 0 : 1, rate_tokens, 0},
        claims);
    tx.settle(request.id, claims);
  }

  const RunPosition& position = decision.position;
  if (result.status != Status::not_sent && result.status != Status::rejected) {
    save_run_links(tx, request, position, result,
                   (result.status == Status::pending ? decision.hold.usage : charge.usage).get_total_tokens());
  }
  std::optional<Run> run = position.run_id.empty() ? std::nullopt : tx.load<Run>(position.run_key);
  if (!run) return std::nullopt;
  run->open_call_count = std::max<std::int64_t>(0, run->open_call_count - 1);
  run->summary.last_seen = now;
  add_charge(run->summary, charge.usage, charge.cost);

  std::optional<RunEnd> run_end;
  if (AgentState* agent_state =
          position.kind == CallKind::step ? run->find_agent(compute_agent_id(position.subagent)) : nullptr) {
    finalize_step(request, decision, result, *run, *agent_state, now);
  }
  if (const RunOutcome outcome = compute_run_outcome(request, decision, result); outcome != RunOutcome{}) {
    run->has_final_response = is_final_response(result);
    run_end = run->set_outcome(outcome);
  }
  if (position.subagent.empty() && (position.kind == CallKind::step || run_end))
    update_slot(tx, request, result, *run, now);
  tx.save(position.run_key, *run, kRunLifetime);
  return run_end;
}

std::optional<RunEnd> complete_run(Transaction& tx, const RunPosition& position, Time now) {
  std::optional<Run> run =
      position.kind == CallKind::step && position.subagent.empty() ? tx.load<Run>(position.run_key) : std::nullopt;
  if (!run) return std::nullopt;
  run->has_final_response = true;
  if (std::exchange(run->has_slot, false)) release_slot(tx, run->summary, now);
  std::optional<RunEnd> run_end = run->set_outcome({RunState::completed});
  tx.save(position.run_key, *run, kRunLifetime);
  return run_end;
}

void charge_run(Transaction& tx, std::string_view team, std::string_view id, const Usage& usage, NanoUsd cost) {
  const Key key = make_run_key(team, id);
  std::optional<Run> run = tx.load<Run>(key);
  if (!run) return;
  add_charge(run->summary, usage, cost);
  run->open_call_count = std::max<std::int64_t>(0, run->open_call_count - 1);
  for (AgentState& agent_state : run->agents) {
    agent_state.last_call_failed = true;
    if (!run->is_terminal()) agent_state.termination_reason = Reason::none;
  }
  tx.save(key, *run, kRunLifetime);
}

std::optional<RunEnd> expire_run(Transaction& tx, const RunSummary& idle_run, Duration idle_timeout, Time now) {
  const Key key = make_run_key(idle_run.team, idle_run.id);
  std::optional<Run> run = tx.load<Run>(key);
  if (!run) {
    RunEnd abandoned_end{idle_run};
    abandoned_end.run.outcome = {RunState::abandoned};
    return abandoned_end;
  }
  // The run's end was already reported, and the ledger is behind the store.
  if (run->get_outcome().state != RunState::running) return RunEnd{run->summary, false};
  // A call that was open when its proxy crashed remains in `open_call_count`, so open calls only extend the timeout.
  const Duration timeout =
      run->open_call_count > 0 ? std::max<Duration>(idle_timeout, std::chrono::hours(2)) : idle_timeout;
  if (now - run->summary.last_seen < timeout) return std::nullopt;
  std::optional<RunEnd> run_end =
      run->set_outcome({run->has_final_response ? RunState::completed : RunState::abandoned});
  run->has_slot = false;
  tx.save(key, *run, kRunLifetime);
  return run_end;
}

void create_background_hold(Transaction& tx, const AdmissionRequest& request, const AdmissionDecision& decision,
                            std::string_view response_id, CallId hold_id, Time held_at) {
  const Hold& hold = decision.hold;
  if (const std::vector<QuotaClaim> claims = make_spend_claims(hold, hold.cost, hold.usage.get_total_tokens());
      !claims.empty())
    tx.hold(hold_id, claims);
  const BackgroundResponse background{.hold_id = hold_id,
                                      .replica_id = request.replica_id,
                                      .held_at = held_at,
                                      .position = decision.position,
                                      .agent = request.caller.agent,
                                      .user = request.caller.user,
                                      .model = request.info.model,
                                      .pricing_options = request.info.pricing_options,
                                      .held_usage = hold.usage,
                                      .held_cost = hold.cost,
                                      .dollar_budget_keys = get_budget_keys(hold, Limit::Measure::cost),
                                      .token_budget_keys = get_budget_keys(hold, Limit::Measure::tokens),
                                      .wrap_up = decision.wrap_up};
  save_bounded_durable_record(tx, request.caller.team, make_background_key(request.caller.team, response_id),
                              background, 2 * kBackgroundLifetime);
}

std::optional<BackgroundResponse> load_background_response(Transaction& tx, std::string_view team,
                                                           std::string_view response_id) {
  return tx.load<BackgroundResponse>(make_background_key(team, response_id));
}

RetrievalResult record_background_result(Transaction& tx, const AdmissionRequest& request, const CallResult& result,
                                         bool is_hold_charged, Time now) {
  const std::string& team = request.caller.team;
  std::optional<BackgroundResponse> background = load_background_response(tx, team, result.response_id);
  if (!background || background->retrieved) return {};
  background->retrieved = true;
  background->charge = result.charge;
  save_bounded_durable_record(tx, team, make_background_key(team, result.response_id), *background,
                              2 * kBackgroundLifetime);
  if (is_hold_charged) refund_budgets(tx, request.id, *background);

  const RunPosition& position = background->position;
  save_run_links(tx, request, position, result, result.charge.usage.get_total_tokens());
  RetrievalResult retrieval{.is_first = true};
  std::optional<Run> run = position.run_id.empty() ? std::nullopt : tx.load<Run>(position.run_key);
  if (!run) return retrieval;
  run->summary.last_seen = now;
  // A hold is charged to its run only by crash recovery, after which `replica_id` differs.
  if (is_hold_charged && background->replica_id != request.replica_id) {
    run->summary.cost = std::max<NanoUsd>(0, run->summary.cost - background->held_cost);
    run->summary.tokens = std::max<std::int64_t>(0, run->summary.tokens - background->held_usage.get_total_tokens());
  }
  add_charge(run->summary, result.charge.usage, result.charge.cost);
  if (AgentState* agent_state =
          position.kind == CallKind::step ? run->find_agent(compute_agent_id(position.subagent)) : nullptr) {
    record_tool_calls(*run, *agent_state, result);
    if (agent_state->id == 0 && run->has_final_response) retrieval.run_end = run->set_outcome({RunState::completed});
    if (agent_state->id == 0) update_slot(tx, request, result, *run, now);
  }
  tx.save(position.run_key, *run, kRunLifetime);
  return retrieval;
}

void settle_background_hold(Transaction& tx, CallId hold_id, const Hold& hold, const Charge& charge) {
  if (const std::vector<QuotaClaim> claims = make_spend_claims(hold, charge.cost, charge.usage.get_total_tokens());
      !claims.empty())
    tx.settle(hold_id, claims);
}

}  // namespace loopcurb::policy
