#include "call_recorder.hpp"

#include "call_record_builder.hpp"

namespace loopcurb::proxy {

// NOLINTNEXTLINE(bugprone-exception-escape): a CallEnding is never valueless
CallRecorder::~CallRecorder() {
  if (!closed_stats_) {
    Admission unidentified;
    unidentified.time = context_.start_time;
    record_call({admission_ ? *admission_ : unidentified, ending::Abandoned{context_.is_cancelled()}});
  }
  context_.state.telemetry.record_call(*record_);
}

CallRecord CallRecorder::build_record(const CallSummary& summary) const {
  return build_call_record(context_.id, endpoint_, summary, context_.stats, get_elapsed_time(context_.started_at));
}

bool CallRecorder::open_ledger_entry() {
  record_.emplace(build_call_record(context_.id, endpoint_, {*admission_, ending::Open{}}, context_.stats, {}));
  return context_.state.storage.get_ledger().open_call(*record_);
}

const CallRecord& CallRecorder::record_call(const CallSummary& summary) {
  if (closed_stats_) {
    update_call_record(*record_, summary, *closed_stats_, record_->duration);
    return *record_;
  }
  closed_stats_ = context_.stats;
  if (record_ && &summary.admission == admission_.get()) {
    update_call_record(*record_, summary, context_.stats, get_elapsed_time(context_.started_at));
  } else {
    record_ = build_record(summary);
  }
  if (summary.admission.is_identified()) context_.state.storage.get_ledger().close_call(*record_);
  return *record_;
}

}  // namespace loopcurb::proxy
