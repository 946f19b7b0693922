#pragma once

#include <memory>
#include <optional>

#include "call_summary.hpp"

namespace loopcurb::proxy {

/// Writes an identified caller's call to the ledger exactly once, and on destruction reports any call to telemetry.
class CallRecorder {
 public:
  CallRecorder(CallContext& context, const wire::Endpoint& endpoint) : context_(context), endpoint_(endpoint) {}
  ~CallRecorder();
  CallRecorder(const CallRecorder&) = delete;
  CallRecorder& operator=(const CallRecorder&) = delete;

  /// If the pipeline is left by an exception, the call is recorded as abandoned, with its latest admission.
  void set_admission(std::shared_ptr<const Admission> admission) {
    admission_ = std::move(admission);
    record_.reset();
  }

  CallRecord build_record(const CallSummary& summary) const;

  /// Writes the admission's hold to the ledger, so that a crash cannot lose the call. Returns false if the write fails.
  bool open_ledger_entry();

  /// Closes the ledger entry. Call it before the client receives the end of the response, so that the client's next
  /// report includes the call. After a wait for approvals, a second call updates only what telemetry receives.
  const CallRecord& record_call(const CallSummary& summary);

 private:
  CallContext& context_;
  const wire::Endpoint& endpoint_;
  std::shared_ptr<const Admission> admission_;
  std::optional<CallRecord> record_;
  std::optional<CallStats> closed_stats_;  // as they were when the ledger entry was closed
};

}  // namespace loopcurb::proxy
