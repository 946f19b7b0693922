#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/policy/admission_types.hpp"
#include "loopcurb/policy/charge.hpp"

namespace loopcurb::policy {

/// The result of an admitted call.
struct CallResult {
  enum class Status : std::uint8_t {
    not_sent,  // the request never reached the provider
    rejected,  // the provider rejected the request
    aborted,   // the connection failed, the call timed out, or the client disconnected
    completed,
    pending,  // a background response
  };

  Status status = Status::not_sent;
  Charge charge{};
  std::string response_id{};
  Fingerprint signature_hash = 0;
  std::vector<ToolCall> tool_calls{};  // only those delivered to the agent
  bool needs_continuation = false;
};

/// Returns the run's outcome after this call. Needs no store access, so the ledger entry can be written before
/// settlement.
RunOutcome compute_run_outcome(const AdmissionRequest& request, const AdmissionDecision& decision,
                               const CallResult& result);

/// Replaces the hold with the actual amounts and updates the run. Returns a `RunEnd` if this call ended the run.
std::optional<RunEnd> settle_call(Transaction& tx, const AdmissionRequest& request, const AdmissionDecision& decision,
                                  const CallResult& result, Time now);

/// Completes the run of a step that was settled while its tool calls awaited approval, when none of them was approved.
std::optional<RunEnd> complete_run(Transaction& tx, const RunPosition& position, Time now);

/// Adds `usage` and `cost` to the run `id` for a call that was not settled, as after a crash.
void charge_run(Transaction& tx, std::string_view team, std::string_view id, const Usage& usage, NanoUsd cost);

/// Ends `idle_run`, which the ledger shows as idle, if its record in the store is idle too.
std::optional<RunEnd> expire_run(Transaction& tx, const RunSummary& idle_run, Duration idle_timeout, Time now);

}  // namespace loopcurb::policy
