#pragma once

#include "call_summary.hpp"

namespace loopcurb::proxy {

/// Derives a call's record, including its status, outcome and reason. `duration` is the call's so far. Pure.
CallRecord build_call_record(CallId id, const wire::Endpoint& endpoint, const CallSummary& summary,
                             const CallStats& stats, Duration duration);

/// Gives the same result from `record`, which was built earlier for the same admission and background completion,
/// without copying the request's names again.
void update_call_record(CallRecord& record, const CallSummary& summary, const CallStats& stats, Duration duration);

/// The `reason` of that record, which is also the value of X-Loopcurb-Reason.
Reason get_call_reason(const CallSummary& summary);

/// Sets the model, usage and cost of `record`, and its overshoot beyond `hold`.
void set_charge(CallRecord& record, const policy::Charge& charge, const policy::Hold& hold);

}  // namespace loopcurb::proxy
