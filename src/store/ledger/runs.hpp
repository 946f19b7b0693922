#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ledger/blocks.hpp"
#include "ledger/rollups.hpp"

namespace loopcurb::store {

/// A run's state, derived from its calls.
struct StoredRun {
  /// A tool call delivered to the agent whose result has not arrived.
  struct PendingToolCall {
    Fingerprint id_hash = 0;
    Fingerprint tool_hash = 0;
    ToolSlot slot{};

    static void visit_fields(auto& u, auto&& visitor) { visitor(u.id_hash, u.tool_hash, u.slot); }
  };

  CallPosition position = 0;  // of the first call, so that block's Bloom filter also covers the run
  RunSummary summary{};
  std::string model{};  // of the first step
  bool served_locally = false;
  std::vector<PendingToolCall> pending_tool_calls{};

  // Remote calls are imported late, so the calls of a run with `served_remotely` may arrive in any order.
  bool served_remotely = false;
  Time outcome_time{};
  std::vector<ToolResult> early_results{};

  static StoredRun from_first_call(const CallRecord& call, CallPosition position);
  void add_call(const CallRecord& call);
  bool is_latest_outcome(Time time) const { return !served_remotely || time >= outcome_time; }

  static void visit_fields(auto& r, auto&& visitor) {
    visitor(r.position, r.summary, r.model, r.served_locally, r.pending_tool_calls, r.served_remotely, r.outcome_time,
            r.early_results);
  }
};

std::optional<StoredRun> find_run(Database& database, std::string_view team, std::string_view id);
/// Returns the runs whose first call is in `block`.
std::vector<StoredRun> read_runs_of_block(Database& database, BlockId block);
/// Like the overload above, but returns only runs whose outcome name is `outcome`.
std::vector<StoredRun> read_runs_of_block(Database& database, BlockId block, std::string_view outcome);
/// Searches all teams.
std::vector<StoredRun> read_runs_with_id(Database& database, std::string_view id);

/// Buffers the changes to runs within one transaction, and updates tool outcomes and totals to match.
class RunWriter {
 public:
  RunWriter(Database& database, bool is_local, BlockWriter& blocks, TotalsWriter& totals)
      : database_(database), is_local_(is_local), blocks_(blocks), totals_(totals) {}

  /// Returns the run's step count including `call`.
  std::int64_t add_call(const CallRecord& call, const BlockWriter::CallLocation& location);
  /// Returns the run's step count, or 0 if the run is unknown.
  std::int64_t correct_call(const CallRecord& before, const CallRecord& after);
  void end_run(const RunEnd& run_end);
  void flush();

 private:
  StoredRun* load_for_update(std::string_view team, std::string_view id);
  void update_run(StoredRun& run, const CallRecord& call, ToolSlot first_tool_slot);
  void match_tool_results(StoredRun& run, const CallRecord& call);
  void track_tool_calls(StoredRun& run, const CallRecord& call, ToolSlot first_tool_slot);
  bool insert_run(const StoredRun& run);

  Database& database_;
  bool is_local_;
  BlockWriter& blocks_;
  TotalsWriter& totals_;
  /// These runs are subtracted from the totals until `flush` adds them back.
  std::unordered_map<Fingerprint, StoredRun> modified_runs_;
};

}  // namespace loopcurb::store
