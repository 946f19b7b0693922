#include "ledger/batch.hpp"

#include "embedded_store.hpp"
#include "ledger/serialization.hpp"

namespace loopcurb::store {
namespace {

/// Decodes only the first field of a CallRecord.
struct CallRecordPrefix {
  CallId id = 0;

  static void visit_fields(auto& c, auto&& visitor) { visitor(c.id); }
};

void write_open_call(Database& database, CallId id, std::string_view encoded) {
  database.execute("INSERT OR REPLACE INTO open_calls VALUES(?, 0, ?)", static_cast<std::int64_t>(id), Blob{encoded});
}

}  // namespace

std::vector<CallRecord> read_open_calls(Database& database) {
  std::vector<CallRecord> calls;
  for (RowCursor rows = database.query("SELECT call FROM open_calls WHERE NOT charged"); rows.next();) {
    calls.push_back(decode_stored<CallRecord>(rows.get_bytes(0)));
  }
  return calls;
}

BatchWriter::BatchWriter(Database& database, ReplicaId replica_id)
    : database_(database),
      is_local_(replica_id == kLocalReplicaId),
      blocks_(database, replica_id),
      totals_(database, is_local_),
      runs_(database, is_local_, blocks_, totals_) {}

void BatchWriter::apply_entry(std::string_view entry) {
  const std::string_view encoded = entry.substr(sizeof(EntryKind));
  switch (get_entry_kind(entry)) {
    case EntryKind::open: open_calls_[decode_stored<CallRecordPrefix>(encoded).id] = encoded; break;
    case EntryKind::close: close_call(encoded); break;
    case EntryKind::correction: correct_call(decode_stored<Correction>(encoded)); break;
    case EntryKind::run_end: end_run(decode_stored<RunEnd>(encoded)); break;
    case EntryKind::decision: blocks_.apply_decision(decode_stored<ProposalDecision>(encoded)); break;
    case EntryKind::record: write_durable_record(encoded); break;
  }
}

void BatchWriter::finish() {
  write_open_calls();
  runs_.flush();
  blocks_.flush();
  totals_.flush();
}

void BatchWriter::close_call(std::string_view encoded) {
  const auto call = decode_stored<CallRecord>(encoded);
  if (is_local_ && open_calls_.erase(call.id) == 0) {
    database_.execute("DELETE FROM open_calls WHERE id = ? AND NOT charged", static_cast<std::int64_t>(call.id));
  }
  const BlockWriter::CallLocation location = blocks_.add_call(call, encoded);
  totals_.add_call(call, call.run.empty() ? 0 : runs_.add_call(call, location), 1);
}

void BatchWriter::correct_call(const Correction& correction) {
  const std::optional<CallRecord> before = blocks_.correct_call(correction);
  if (!before) return;
  CallRecord after = *before;
  correction.apply_to(after);
  const std::int64_t current_steps = runs_.correct_call(*before, after);
  const std::int64_t run_steps = after.subagent.empty() && after.step > 0 ? after.step : current_steps;
  totals_.add_call(*before, run_steps, -1);
  totals_.add_call(after, run_steps, 1);
}

void BatchWriter::end_run(const RunEnd& run_end) {
  runs_.end_run(run_end);
  if (run_end.outcome.state != RunState::limited) return;
  // Copy the outcome to the run's open calls: one would otherwise mark the run as running, or may be its only record.
  write_open_calls();
  for (CallRecord& call : read_open_calls(database_)) {
    if (call.run != run_end.run || call.team != run_end.team) continue;
    call.run_outcome = run_end.outcome;
    write_open_call(database_, call.id, encode(call));
  }
}

void BatchWriter::write_durable_record(std::string_view encoded) {
  const auto record = decode_stored<DurableRecord>(encoded);
  if (record.value.empty()) {
    database_.execute("DELETE FROM records WHERE key = ?", Blob{encode(record.key)});
  } else {
    database_.execute("INSERT OR REPLACE INTO records VALUES(?, ?, ?)", Blob{encode(record.key)}, record.expires_at,
                      Blob{encoded});
  }
}

void BatchWriter::write_open_calls() {
  for (const auto& [id, encoded] : open_calls_) write_open_call(database_, id, encoded);
  open_calls_.clear();
}

}  // namespace loopcurb::store
