#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loopcurb/core/request_edits.hpp"
#include "loopcurb/core/request_info.hpp"
#include "loopcurb/core/transaction.hpp"
#include "loopcurb/policy/caller.hpp"

namespace loopcurb::policy {

/// A prediction of an agent's next call from its recent calls, for `tokens_per_minute` limits.
struct UsageEstimate {
  double input_ratio = 1;  // rate-limited input tokens divided by `Hold::expected_input`
  double output_tokens = 256;
};

/// Input to admission control: the caller, upstream, model and parsed request.
struct AdmissionRequest {
  CallId id = 0;
  std::uint32_t replica_id = 0;  // distinguishes this process's call ids from those of other replicas
  const Config* config = nullptr;
  const Upstream* upstream = nullptr;
  bool is_regional_host = false;
  Caller caller{};
  RunHeaders run_headers{};
  RequestInfo info{};
  /// Null for an unmetered call.
  std::shared_ptr<const Model> model{};
  UsageEstimate usage_estimate{};
  std::string traceparent{};
  /// See `wire::Request::get_context_text`. Called only if the session has facts to search for.
  std::function<std::string(std::size_t first_message_index)> get_context{};

  const Policy& get_policy() const { return *caller.policy; }
  bool is_enforcing() const { return get_policy().mode == Mode::enforce; }
};

/// One limit that applies to a call.
struct Limit {
  enum class Measure : std::uint8_t { cost, tokens, requests, rate_tokens, slots };
  enum class Owner : std::uint8_t { team, agent, upstream, run };

  Measure measure = Measure::cost;
  Owner owner = Owner::team;
  const Budget* budget = nullptr;
  Time resets_at{};

  bool is_spend_limit() const { return measure == Measure::cost || measure == Measure::tokens; }
};

/// The quota that is reserved for a call.
struct Hold {
  std::vector<Limit> limits{};
  std::vector<QuotaClaim> claims{};  // parallel to `limits`
  Usage usage{};                     // the upper bound
  NanoUsd cost = 0;
  std::int64_t expected_input = 0;
  std::int64_t rate_tokens = 0;
};

/// The position of a call in its run.
struct RunPosition {
  Key run_key{};
  std::string run_id{};  // empty if the call belongs to no run
  std::string session{};
  std::string subagent{};
  CallKind kind = CallKind::side;
  std::int64_t step = 0;  // 0 if the call is not a step
  std::int64_t steps_used = 0;
  std::int64_t steps_remaining = 0;
  bool repeats_step = false;  // a resend or a continuation, which consumes no step

  static void visit_fields(auto& p, auto&& visit) {
    visit(p.run_key, p.run_id, p.session, p.subagent, p.kind, p.step, p.steps_used, p.steps_remaining, p.repeats_step);
  }
};

/// How a step's prompt differs from the previous step's.
struct PrefixChange {
  CacheCause cause = CacheCause::none;
  std::int64_t message_index = -1;
  std::int64_t reusable_tokens = 0;  // the input tokens of the previous step; 0 if there is none
  bool was_cached = false;           // the previous step read or wrote the cache
  Duration idle_time{};
  std::int64_t growth_bytes = 0;
  bool compacted = false;
};

struct RunEnd {
  RunSummary run{};
  bool is_first = true;  // false if an end of this run was already reported to telemetry
};

struct AdmissionDecision {
  enum class Action : std::uint8_t { allow, wait, respond_locally, refuse };

  Action action = Action::allow;
  /// Why the call is refused or answered locally. For `Action::wait`, the refusal to send if the wait times out.
  Refusal refusal{};
  Key wait_key{};
  Duration delay_per_waiter{};  // the delay that each earlier call in the queue adds

  RunPosition position{};
  Hold hold{};
  RequestEdits edits{};
  Reason reason = Reason::none;           // why an allowed call is capped or wrapped up
  Reason observed_reason = Reason::none;  // the first limit that `mode: observe` did not enforce
  bool wrap_up = false;

  bool loop_detected = false;             // only for the first such step of a run
  std::vector<std::string> lost_facts{};  // only those that are newly lost
  PrefixChange prefix_change{};
  RunOutcome run_outcome{};
  std::optional<RunEnd> run_end{};
};

}  // namespace loopcurb::policy
