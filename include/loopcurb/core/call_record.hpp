#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "loopcurb/core/enum_names.hpp"
#include "loopcurb/core/money.hpp"
#include "loopcurb/core/refusal.hpp"
#include "loopcurb/core/time.hpp"
#include "loopcurb/core/tool_call.hpp"
#include "loopcurb/core/usage.hpp"

// The enumerators and `visit_fields` lists in this file are stored: append to them only.
namespace loopcurb {

/// Unique within a process and its data directory, and ordered by time.
using CallId = std::uint64_t;

CallId generate_call_id(Time now);

enum class CallKind : std::uint8_t { step, side, unmetered };
constexpr auto get_enum_names(CallKind /*tag*/) {
  return std::to_array<std::string_view>({"step", "side", "unmetered"});
}

enum class CallOutcome : std::uint8_t {
  ok,
  refused,         // by loopcurb
  answered,        // by loopcurb, with the closing message
  replayed,        // from an earlier call with the same Idempotency-Key
  provider_error,  // an error status, or an error inside the response
  failed,          // a connection failure, a timeout or a truncated response
  cancelled,       // the client disconnected
  unmetered,
  interrupted,  // the process ended with the call open; charged at its hold
};
constexpr auto get_enum_names(CallOutcome /*tag*/) {
  return std::to_array<std::string_view>(
      {"ok", "refused", "answered", "replayed", "provider_error", "failed", "cancelled", "unmetered", "interrupted"});
}

/// The state of a run. `get_outcome_name` gives its `outcome` in the API, logs and metrics.
enum class RunState : std::uint8_t { running, completed, abandoned, limited };

struct RunOutcome {
  RunState state = RunState::running;
  Reason reason = Reason::none;  // set if `state` is `limited`

  bool operator==(const RunOutcome&) const = default;
  static void visit_fields(auto& o, auto&& visit) { visit(o.state, o.reason); }
};

/// `running`, `completed`, `abandoned`, or the reason that ended the run, such as `max_steps` or `stopped`.
std::string_view get_outcome_name(RunOutcome outcome);

enum class ToolOutcome : std::uint8_t { requested, ran, failed, denied, pending };
constexpr auto get_enum_names(ToolOutcome /*tag*/) {
  return std::to_array<std::string_view>({"requested", "ran", "failed", "denied", "pending"});
}

/// One entry of the audit trail.
struct ToolAudit {
  std::string id{};  // the provider's call id; may be empty
  std::string tool{};
  std::string arguments{};                       // truncated and masked
  ToolAction action = ToolAction::allow;         // the rules' result, also under `mode: observe`
  ToolOutcome outcome = ToolOutcome::requested;  // the ledger updates it to `ran` or `failed`
  std::string decided_by{};                      // `default`, `rule 2`, `webhook`, `limit`, or a person's name
  std::string approval{};                        // the approval's id, if one was requested

  static void visit_fields(auto& t, auto&& visit) {
    visit(t.id, t.tool, t.arguments, t.action, t.outcome, t.decided_by, t.approval);
  }
};

/// A tool result in a request. It belongs to the run's tool call with `id`, or else to the latest call of `tool`.
struct ToolResult {
  std::string id{};
  std::string tool{};  // may be empty
  bool failed = false;
  std::string type{};  // of the call, as in ToolCall; not stored

  static void visit_fields(auto& a, auto&& visit) { visit(a.id, a.tool, a.failed); }
};

enum class CacheCause : std::uint8_t { none, model, tools, system, history, settings, expired };
constexpr auto get_enum_names(CacheCause /*tag*/) {
  return std::to_array<std::string_view>({"", "model", "tools", "system", "history", "settings", "expired"});
}

struct CacheBreak {
  CacheCause cause = CacheCause::none;
  std::int64_t message_index = -1;  // for `history`: the 0-based index of the first message that differs
  NanoUsd cost = 0;

  static void visit_fields(auto& b, auto&& visit) { visit(b.cause, b.message_index, b.cost); }
};

struct ContextStats {
  std::int64_t system_bytes = 0;
  std::int64_t tools_bytes = 0;
  std::int64_t history_bytes = 0;  // includes the tool results
  std::int64_t tool_result_bytes = 0;
  std::int64_t growth_bytes = 0;  // since the previous step; negative after compaction
  std::string largest_tool{};
  std::int64_t largest_tool_bytes = 0;
  std::int64_t truncated_result_count = 0;
  bool compacted = false;

  static void visit_fields(auto& c, auto&& visit) {
    visit(c.system_bytes, c.tools_bytes, c.history_bytes, c.tool_result_bytes, c.growth_bytes, c.largest_tool,
          c.largest_tool_bytes, c.truncated_result_count, c.compacted);
  }
};

/// The record of one call, for the ledger, the metrics, the span and the log. It contains no prompt, response or
/// credential. Its names come from callers and models and are untrusted text.
struct CallRecord {
  CallId id = 0;
  Time time{};  // the time of admission, which selects the budget periods
  std::string team{};
  std::string agent{};
  std::string user{};
  std::string session{};
  std::string run{};       // empty outside any run; unique only within the team
  std::string subagent{};  // empty for the run's main agent
  std::int64_t step = 0;   // the 1-based step of the agent or sub-agent; 0 if the call consumed no step
  CallKind kind = CallKind::side;
  std::string upstream{};
  std::string model{};
  bool streamed = false;

  int status = 0;  // the status sent to the client; 499 if it disconnected before one was sent
  CallOutcome outcome = CallOutcome::ok;
  Reason reason = Reason::none;    // why loopcurb refused, ended or truncated the call
  Reason observed = Reason::none;  // the `reason` that would apply without `mode: observe`
  RunOutcome run_outcome{};        // the run's outcome after this call; `running` if the call does not change it
  bool loop = false;               // a loop was detected at this step

  Usage usage{};
  NanoUsd cost = 0;
  bool estimated = false;
  bool unpriced = false;
  NanoUsd overshoot_cost = 0;  // the cost above the hold, if a limit counted the hold
  std::int64_t overshoot_tokens = 0;
  NanoUsd cache_savings = 0;  // net of write premiums, so it can be negative
  bool cache_hinted = false;
  CacheBreak cache_break{};
  ContextStats context{};
  std::vector<std::string> lost_facts{};  // the facts first found missing at this step

  std::int64_t tools_offered = 0;
  std::vector<ToolAudit> tool_calls{};
  std::vector<ToolResult> tool_results{};

  Duration duration{};
  Duration time_to_first_token{};  // from the start of the call to the first body byte of a stream; otherwise zero
  Duration queue_time{};
  Duration
      proxy_time{};  // `duration` less the time spent queued or waiting for the provider, the client or an approver
  std::int64_t retries = 0;

  // For telemetry only; not stored.
  bool names_configured = false;  // the team and the agent are in the config, or are the defaults
  bool model_listed = false;      // the price table or the config names the model literally
  std::string provider{};         // `ProviderProfile::telemetry_name`
  std::string_view operation{};   // a literal: `chat`, `text_completion`, `generate_content` or `embeddings`
  std::string traceparent{};

  static void visit_fields(auto& c, auto&& visit) {
    visit(c.id, c.time, c.team, c.agent, c.user, c.session, c.run, c.subagent, c.step, c.kind, c.upstream, c.model,
          c.streamed, c.status, c.outcome, c.reason, c.observed, c.run_outcome, c.loop, c.usage, c.cost, c.estimated,
          c.unpriced, c.overshoot_cost, c.overshoot_tokens, c.cache_savings, c.cache_hinted, c.cache_break, c.context,
          c.lost_facts, c.tools_offered, c.tool_calls, c.tool_results, c.duration, c.time_to_first_token, c.queue_time,
          c.proxy_time, c.retries);
  }
};

struct RunSummary {
  std::string id{};
  std::string team{};
  std::string agent{};
  std::string user{};
  std::string session{};
  Time started{};
  Time last_seen{};
  std::int64_t steps = 0;           // of the main agent, which is what `run.max_steps` counts
  std::int64_t subagent_steps = 0;  // of all sub-agents
  std::int64_t tool_calls = 0;
  std::int64_t tokens = 0;
  NanoUsd cost = 0;
  std::string last_tool{};
  RunOutcome outcome{};
  std::string traceparent{};  // of the first call; not stored in the ledger

  static void visit_fields(auto& r, auto&& visit) {
    visit(r.id, r.team, r.agent, r.user, r.session, r.started, r.last_seen, r.steps, r.subagent_steps, r.tool_calls,
          r.tokens, r.cost, r.last_tool, r.outcome, r.traceparent);
  }
};

}  // namespace loopcurb
