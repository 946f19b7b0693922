#include "loopcurb/policy/admission.hpp"

#include <fmt/format.h>

#include "cache/fact_checker.hpp"
#include "cache/prefix_diff.hpp"
#include "limits/call_rules.hpp"
#include "limits/claims.hpp"
#include "limits/reservation.hpp"
#include "limits/run_limits.hpp"
#include "loopcurb/policy/control.hpp"
#include "loopcurb/policy/history_patches.hpp"
#include "runs/concurrency_slots.hpp"
#include "runs/run_resolver.hpp"

namespace loopcurb::policy {
namespace {

using Action = AdmissionDecision::Action;

/// The number of resends and continuations that may share one step, so that endless retries still consume steps.
constexpr std::int64_t kMaxRepeatsPerStep = 16;
/// Sub-agents above `max_count` that are still stored, so that each gets one closing message and then refusals.
constexpr std::int64_t kMaxExcessSubagents = 16;

constexpr std::string_view kWrapUpPrompt =
    "[loopcurb] This run has reached its limit, and no tool can be called again until the user's next message. Do not "
    "call any tool. Answer now with what you have, and say plainly what is unfinished.";

/// Makes the admission decision for one call. Each `check_` method returns whether admission continues.
class AdmissionController {
 public:
  AdmissionController(Transaction& tx, const AdmissionRequest& request, Time now)
      : tx_(tx),
        request_(request),
        call_(request.info),
        limits_(request.get_policy().run),
        now_(now),
        resolver_(tx, request, now) {}

  AdmissionDecision decide(const Backpressure& backpressure) {
    resolve_position();
    if (check_pause() && check_rules() && check_run() && check_step() && check_concurrency() && check_session_state())
      reserve_quota(backpressure);
    if (decision_.action == Action::wait) return std::move(decision_);
    if (fact_checker_) fact_checker_->save(tx_);
    if (resolved_) decision_.action == Action::allow ? record_admission() : record_refusal();
    return std::move(decision_);
  }

 private:
  Run& get_run() { return resolved_->run; }
  bool is_step() const { return decision_.position.kind == CallKind::step; }

  /// False for structured output and compaction, where the client would parse synthetic text as data or as a summary.
  bool can_end_with_text() const {
    return is_step() && !call_.structured && !call_.compaction && !request_.run_headers.compaction;
  }

  void resolve_position() {
    RunPosition& position = decision_.position;
    position.kind = classify_call(request_);
    position.session = request_.run_headers.session;
    resolved_ = resolver_.resolve();
    if (!call_.history_id.empty()) apply_history_patch();
    if (!resolved_) return;

    if (!resolved_->subagent.empty() && !get_run().summary.session.empty())
      position.session = get_run().summary.session;
    position.subagent = resolved_->subagent;
    agent_ = get_run().find_agent(compute_agent_id(position.subagent));
    if (agent_ == nullptr) {
      const AgentState* parent = get_run().find_agent(compute_agent_id(request_.run_headers.parent));
      new_agent_ = {.id = compute_agent_id(position.subagent), .depth = (parent != nullptr ? parent->depth : 0) + 1};
      agent_ = &new_agent_;
    }
    const auto& requested_max_steps = request_.run_headers.max_steps;
    if (requested_max_steps && agent_->id == 0)
      get_run().max_steps =
          get_run().max_steps > 0 ? std::min(get_run().max_steps, *requested_max_steps) : *requested_max_steps;
    if (is_step()) decision_.prefix_change = compare_prompts(agent_->last_step, call_, now_);
  }

  void apply_history_patch() {
    HistoryPatch patch = load_history_patch(tx_, request_.caller.team, call_.history_id);
    if (patch.synthetic) decision_.edits.history_id = std::move(patch.provider_id);
    std::erase_if(patch.unanswered_calls, [this](const UnansweredToolCall& unanswered) {
      return std::ranges::find(call_.trailing_messages.tool_results, unanswered.id, &ToolResult::id) !=
             call_.trailing_messages.tool_results.end();
    });
    decision_.edits.unanswered_calls = std::move(patch.unanswered_calls);
  }

  bool record_violation(Reason reason) {
    if (decision_.observed_reason == Reason::none) decision_.observed_reason = reason;
    return true;
  }

  bool refuse_in_any_mode(Refusal refusal) {
    decision_.action = Action::refuse;
    decision_.refusal = std::move(refusal);
    return false;
  }

  bool refuse_if_enforcing(Refusal refusal) {
    return request_.is_enforcing() ? refuse_in_any_mode(std::move(refusal)) : record_violation(refusal.reason);
  }

  /// Rejects a call that exceeds a run limit. The agent's first such call may get the closing message instead of an
  /// error.
  bool terminate_agent(Refusal refusal) {
    if (!request_.is_enforcing()) return record_violation(refusal.reason);
    const bool is_first_termination = agent_->termination_reason == Reason::none && can_store_agent();
    agent_->termination_reason = refusal.reason;
    refuse_in_any_mode(std::move(refusal));
    if (is_first_termination && limits_.at_limit != LimitAction::error && can_end_with_text())
      decision_.action = Action::respond_locally;
    return false;
  }

  bool terminate_agent(Reason reason) {
    return terminate_agent(make_run_refusal(request_, get_run(), *agent_, reason, now_));
  }

  bool can_store_agent() {
    return agent_ != &new_agent_ || std::ssize(get_run().agents) <= limits_.subagents.max_count + kMaxExcessSubagents;
  }
  bool can_wrap_up() const { return limits_.at_limit == LimitAction::wrap_up && can_end_with_text(); }

  bool start_wrap_up(Reason reason) {
    if (!request_.is_enforcing()) return record_violation(reason);
    if (!decision_.wrap_up) decision_.reason = reason;
    return decision_.wrap_up = true;
  }

  /// For a limit that one more step does not violate.
  bool wrap_up_or_terminate(Reason reason) { return can_wrap_up() ? start_wrap_up(reason) : terminate_agent(reason); }

  // An operator's stop or pause also applies under `mode: observe`.
  bool check_pause() {
    const std::optional<Pause> pause = find_pause(tx_, request_.caller.team, request_.caller.agent);
    return !pause || refuse_in_any_mode(
                         {Reason::stopped, fmt::format("an operator has paused {}; run `loopcurb resume` to resume it",
                                                       format_scope_name(pause->team, pause->agent))});
  }

  bool check_rules() {
    std::optional<Refusal> refusal = request_.model ? check_request(request_) : std::nullopt;
    return !refusal || refuse_if_enforcing(std::move(*refusal));
  }

  bool check_run() {
    if (!resolved_) return true;
    const Reason terminal_reason = get_run().is_terminal() ? get_run().get_outcome().reason : Reason::none;
    if (terminal_reason == Reason::stopped)
      return refuse_in_any_mode(make_run_refusal(request_, get_run(), *agent_, terminal_reason, now_));
    if (terminal_reason != Reason::none) return terminate_agent(terminal_reason);
    return agent_->termination_reason == Reason::none || !is_step() || terminate_agent(agent_->termination_reason);
  }

  bool check_step() {
    if (!is_step()) return true;
    const bool is_resent =
        agent_->last_request_fingerprint == compute_request_fingerprint(call_) && agent_->step_count > 0;
    RunPosition& position = decision_.position;
    position.repeats_step = agent_->step_count > 0 && ((is_resent && agent_->last_call_failed) || call_.continuation) &&
                            agent_->repeat_count < kMaxRepeatsPerStep;

    const RunLimits::Subagents& subagents = limits_.subagents;
    const auto subagent_count = std::ranges::count_if(
        get_run().agents, [](const AgentState& agent) { return agent.id != 0 && agent.step_count > 0; });
    const bool exceeds_subagent_limits = agent_->id != 0 && agent_->step_count == 0 &&
                                         (agent_->depth > subagents.max_depth || subagent_count >= subagents.max_count);
    const Reason limit_reason = agent_->id == 0 ? Reason::max_steps : Reason::subagents;
    const std::int64_t max_steps = get_max_steps(request_, get_run(), *agent_);
    step_number_ = agent_->step_count + (position.repeats_step ? 0 : 1);
    if ((exceeds_subagent_limits || step_number_ > max_steps) && !terminate_agent(limit_reason)) return false;
    if (step_number_ == max_steps && can_wrap_up()) start_wrap_up(limit_reason);

    const bool exceeds_max_duration = limits_.max_duration && now_ - get_run().summary.started >= *limits_.max_duration;
    if (exceeds_max_duration && !wrap_up_or_terminate(Reason::max_duration)) return false;
    return check_loop(is_resent);
  }

  bool check_loop(bool is_resent) {
    const TrailingMessages& trailing_messages = call_.trailing_messages;
    if (!is_resent && !call_.continuation && !trailing_messages.tool_results.empty()) {
      const Fingerprint calls_fingerprint = trailing_messages.calls_fingerprint != 0
                                                ? trailing_messages.calls_fingerprint
                                                : agent_->requested_calls_fingerprint;
      agent_->is_looping = agent_->loop_detector.record_step(
          combine_fingerprints(calls_fingerprint, trailing_messages.results_fingerprint), limits_.loops.repeats);
    }
    if (!agent_->is_looping) return true;
    decision_.loop_detected = !get_run().loop_reported;
    return limits_.loops.action == LoopAction::report || wrap_up_or_terminate(Reason::loop);
  }

  bool check_concurrency() {
    if (!is_step() || !limits_.max_concurrent || get_run().has_slot || agent_->id != 0) return true;
    const std::int64_t used_slots = count_used_slots(tx_, get_run().summary, now_);
    return used_slots < *limits_.max_concurrent ||
           refuse_if_enforcing(
               {Reason::max_concurrent,
                "the limit on concurrent runs is reached " + format_rule_source(request_, "run.max_concurrent"),
                std::to_string(*limits_.max_concurrent), std::to_string(used_slots)});
  }

  bool check_session_state() {
    if (request_.run_headers.session.empty() || !request_.model) return true;
    fact_checker_.emplace(tx_, request_, is_step() && agent_->id == 0, now_);
    decision_.lost_facts = fact_checker_->get_newly_lost_facts();
    decision_.edits.injected_messages = fact_checker_->get_injected_messages();
    const LostStateAction action = request_.get_policy().context.on_lost_state;
    if (fact_checker_->get_lost_facts().empty() || action == LostStateAction::report) return true;
    if (action == LostStateAction::restore) return request_.is_enforcing() || record_violation(Reason::lost_state);
    return refuse_if_enforcing(
        {Reason::lost_state,
         fmt::format("the context is missing the session facts \"{}\", which is configured as an error {}",
                     fmt::join(fact_checker_->get_lost_facts(), "\", \""),
                     format_rule_source(request_, "context.on_lost_state"))});
  }

  CostUpperBound compute_upper_bound() {
    const bool extends_last_step = is_step() && decision_.prefix_change.cause == CacheCause::none;
    CostUpperBound upper_bound(request_, extends_last_step ? &agent_->last_step : nullptr,
                               resolver_.get_history_tokens(decision_.edits.history_id.value_or(call_.history_id)),
                               now_);
    if (is_step() && can_wrap_up()) {
      const Reason final_step_reason =
          find_final_step_reason(request_, get_run(), *agent_, upper_bound, decision_.prefix_change);
      if (final_step_reason != Reason::none) start_wrap_up(final_step_reason);
    }
    RequestEdits& edits = decision_.edits;
    if (decision_.wrap_up) {
      edits.forbid_tools = true;
      edits.injected_messages.push_back({call_.trailing_messages.last_message_index, std::string(kWrapUpPrompt)});
    }
    for (const InjectedMessage& message : edits.injected_messages) upper_bound.add_input_bytes(message.text.size());
    for (const UnansweredToolCall& unanswered : edits.unanswered_calls)
      upper_bound.add_input_bytes(unanswered.result_text.size() + unanswered.id.size());
    return upper_bound;
  }

  void reserve_quota(const Backpressure& backpressure) {
    const std::optional<CostUpperBound> upper_bound =
        request_.model ? std::optional(compute_upper_bound()) : std::nullopt;
    collect_limits(request_, resolved_ ? &*resolved_ : nullptr, now_, decision_.hold);
    Reservation(tx_, request_, upper_bound ? &*upper_bound : nullptr, decision_, now_).reserve(backpressure);
    const Reason reason = decision_.refusal.reason;
    if (decision_.action == Action::refuse && resolved_ &&
        (reason == Reason::max_usd || reason == Reason::max_tokens)) {
      terminate_agent(std::move(decision_.refusal));
    }
  }

  void record_admission() {
    Run& run = get_run();
    if (is_step()) {
      if (!decision_.position.repeats_step) ++(agent_->id == 0 ? run.summary.steps : run.summary.subagent_steps);
      agent_->repeat_count = decision_.position.repeats_step ? agent_->repeat_count + 1 : 0;
      agent_->step_count = decision_.position.step = step_number_;
      agent_->last_request_fingerprint = compute_request_fingerprint(call_);
      agent_->last_call_failed = false;
      if (decision_.wrap_up) agent_->termination_reason = decision_.reason;
    }
    if (is_step() && agent_->id == 0) {
      if (!run.is_terminal()) run.summary.outcome = {};
      run.has_final_response = false;
      run.failed_request_fingerprint = 0;
      run.has_slot = limits_.max_concurrent.has_value();
      if (run.has_slot)
        renew_slot(tx_, run.summary, compute_slot_expiry(limits_, run.summary, now_ + request_.upstream->idle_timeout),
                   now_);
    }
    ++run.open_call_count;
    save_run();
  }

  /// For `Action::refuse` and `Action::respond_locally`.
  void record_refusal() {
    // A new run whose first call is refused is not stored.
    if (resolved_->is_new && agent_->termination_reason == Reason::none) return;
    Run& run = get_run();
    if (agent_->id == 0 && (is_step() || agent_->termination_reason != Reason::none)) {
      if (decision_.action == Action::refuse) run.failed_request_fingerprint = compute_request_fingerprint(call_);
      // A wrap-up call in flight ends the run at its own settlement, so that its cost is included.
      const bool is_wrapping_up = run.open_call_count > 0 && agent_->termination_reason != Reason::none &&
                                  limits_.at_limit == LimitAction::wrap_up;
      const bool is_paused = decision_.refusal.reason == Reason::stopped && !run.is_terminal();
      if (!is_wrapping_up && !is_paused)
        decision_.run_end = run.set_outcome({RunState::limited, decision_.refusal.reason});
      if (decision_.run_end) decision_.run_outcome = run.get_outcome();
      if (std::exchange(run.has_slot, false)) release_slot(tx_, run.summary, now_);
    }
    decision_.position.step = 0;
    save_run();
  }

  void save_run() {
    RunPosition& position = decision_.position;
    position.run_key = resolved_->key;
    position.run_id = get_run().summary.id;
    position.steps_used = agent_->step_count;
    const bool is_terminated = agent_->termination_reason != Reason::none || get_run().is_terminal();
    position.steps_remaining =
        is_terminated ? 0 : std::max<std::int64_t>(0, get_max_steps(request_, get_run(), *agent_) - agent_->step_count);
    get_run().loop_reported = get_run().loop_reported || decision_.loop_detected;
    get_run().summary.last_seen = now_;
    if (agent_ == &new_agent_ && can_store_agent()) get_run().agents.push_back(std::move(new_agent_));
    resolver_.save_header_links(*resolved_);
    tx_.save(resolved_->key, get_run(), kRunLifetime);
  }

  Transaction& tx_;
  const AdmissionRequest& request_;
  const RequestInfo& call_;
  const RunLimits& limits_;
  Time now_;
  RunResolver resolver_;
  std::optional<ResolvedRun> resolved_;
  AgentState* agent_ = nullptr;
  AgentState new_agent_;
  std::int64_t step_number_ = 0;
  std::optional<FactChecker> fact_checker_;
  AdmissionDecision decision_;
};

}  // namespace

AdmissionDecision admit_call(Transaction& tx, const AdmissionRequest& request, const Backpressure& backpressure,
                             Time now) {
  return AdmissionController(tx, request, now).decide(backpressure);
}

}  // namespace loopcurb::policy
