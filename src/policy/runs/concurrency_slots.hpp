#pragma once

#include <cstdint>

#include "run.hpp"

/// Implements `run.max_concurrent`: each open run of an agent has a slot, which expires if the run is abandoned.
namespace loopcurb::policy {

/// Counts the slots that other runs of the same agent occupy.
std::int64_t count_used_slots(Transaction& tx, const RunSummary& run, Time now);
/// Returns when the slot of `run` expires if the run has no activity after `active_until`.
Time compute_slot_expiry(const RunLimits& limits, const RunSummary& run, Time active_until);
void renew_slot(Transaction& tx, const RunSummary& run, Time expires_at, Time now);
void release_slot(Transaction& tx, const RunSummary& run, Time now);

}  // namespace loopcurb::policy
