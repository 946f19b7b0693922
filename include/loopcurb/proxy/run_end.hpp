#pragma once

#include <cstdint>

#include "loopcurb/policy/admission_types.hpp"
#include "loopcurb/store/ledger.hpp"
#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::proxy {

enum class RunEndSource : std::uint8_t {
  call,      // the call's record carries the run's outcome to the ledger
  approval,  // a wait for approvals that ended after its call was recorded
  external,  // an operator's stop or the idle timeout; if the run had already ended, only the ledger is updated
};

/// The only function that reports the end of a run to the ledger, the metrics, the log and the trace.
inline void report_run_end(store::Ledger& ledger, telemetry::Telemetry& telemetry, RunEndSource source,
                           const policy::RunEnd& run_end) {
  const RunSummary& run = run_end.run;
  if (source != RunEndSource::call) ledger.end_run(run.team, run.id, run.outcome);
  if (source != RunEndSource::external || run_end.is_first) telemetry.record_run_end(run, run_end.is_first);
}

}  // namespace loopcurb::proxy
