#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string_view>
#include <vector>

#include "ledger/runs.hpp"

namespace loopcurb::store {

/// Returns the calls that are open and not yet charged.
std::vector<CallRecord> read_open_calls(Database& database);

/// Applies one replica's journal entries to the database, inside the caller's transaction. It keeps no state between
/// transactions, so any process can apply the next batch.
class BatchWriter {
 public:
  BatchWriter(Database& database, ReplicaId replica_id);

  /// The bytes of `entry` must remain valid until `finish`.
  void apply_entry(std::string_view entry);
  void finish();

 private:
  void close_call(std::string_view encoded);
  void correct_call(const Correction& correction);
  void end_run(const RunEnd& run_end);
  void write_durable_record(std::string_view encoded);
  void write_open_calls();

  Database& database_;
  bool is_local_;
  BlockWriter blocks_;
  TotalsWriter totals_;
  RunWriter runs_;
  boost::unordered_flat_map<CallId, std::string_view> open_calls_;
};

}  // namespace loopcurb::store
