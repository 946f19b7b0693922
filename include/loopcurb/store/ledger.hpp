#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/call_record.hpp"

namespace loopcurb::store {

/// The ledger's write interface. Thread-safe. Methods return without waiting for the database, and their writes survive
/// `kill -9`.
class Ledger {
 public:
  virtual ~Ledger() = default;

  /// Records `call` before it is forwarded, with its hold as its usage and cost. If `close_call` never follows, the
  /// next start charges the hold as an `interrupted`, estimated call. Returns false if the ledger is unwritable, in
  /// which case the call must not be forwarded.
  virtual bool open_call(const CallRecord& call) = 0;

  /// Records a finished call, with or without a preceding `open_call`. Also updates the run's row and the audit trail.
  virtual void close_call(const CallRecord& call) = 0;

  /// Replaces `usage`, `cost` and `estimated` of the closed call `id`, which may predate a restart, and adjusts the
  /// totals of that call's period. Used when a background response reports its usage later.
  virtual void correct_call(CallId id, const Usage& usage, NanoUsd cost, bool estimated) = 0;

  /// Records an `outcome` that no call caused: an operator stopped the run, or it was abandoned.
  virtual void end_run(std::string_view team, std::string_view run, RunOutcome outcome) = 0;

  /// Records an operator's decision on a proposal whose call has already been closed.
  virtual void record_approval_decision(std::string_view approval_id, bool approved, std::string_view decided_by) = 0;

  virtual bool is_healthy() const = 0;
};

}  // namespace loopcurb::store
