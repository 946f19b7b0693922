#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "embedded_store.hpp"
#include "ledger/database.hpp"
#include "ledger/entries.hpp"
#include "ring_buffer.hpp"

namespace loopcurb::store {

/// Journal entries of one replica, for replication to the rest of the fleet.
struct ReplicationBatch {
  ReplicaId replica_id = 0;
  std::int64_t sequence_number = 0;  // increases with each batch of `replica_id`
  std::string entries{};             // zstd-compressed

  static void visit_fields(auto& p, auto&& visitor) { visitor(p.replica_id, p.sequence_number, p.entries); }
};

/// Writes to the ledger database. Not thread-safe. Every method may throw DatabaseError.
class LedgerWriter {
 public:
  explicit LedgerWriter(Database database) : database_(std::move(database)) {}

  /// Applies the entries of `journal` after the stored checkpoint. Calls `on_checkpoint` with each committed position.
  void apply_journal(const RingBuffer& journal, const std::function<void(RingBuffer::Position)>& on_checkpoint);
  /// Closes the open calls at their hold amounts if `is_owner_dead` returns true.
  void charge_open_calls(const std::function<bool()>& is_owner_dead);
  /// Returns and deletes the calls closed by `charge_open_calls`.
  std::vector<CallRecord> take_interrupted_calls();

  std::vector<DurableRecord> read_durable_records(Time now);

  /// Does a bounded amount of roll-up and pruning. Returns whether work may remain.
  bool compact_and_prune(Time now, Duration retention);
  void release_memory() { database_.release_memory(); }

  ReplicaId get_replica_id();
  /// While `is_publishing` is true, applied entries are also written to the outbox as replication batches.
  void set_publishing(bool is_publishing);
  std::vector<ReplicationBatch> read_outbox(std::int64_t limit);
  void mark_sent(std::int64_t sequence_number);
  std::string get_replication_cursor();
  /// Applies `replication_batches`, skipping this replica's and those already imported.
  void import_batches(std::span<const ReplicationBatch> replication_batches, const std::string& cursor, Time now);

  /// The CLI has no Redis connection, so it requests a sync from the proxy. Requests have sequence numbers; 0 means
  /// that none is pending.
  std::int64_t request_sync();
  std::int64_t get_pending_sync();
  void complete_sync(std::int64_t sync_id);
  bool is_sync_complete(std::int64_t sync_id);

 private:
  RingBuffer::Position get_checkpoint();
  RingBuffer::Position apply_journal_batch(const RingBuffer& journal);
  void apply_local_entries(std::span<const std::string_view> entries);
  bool prune_blocks(Time before);

  Database database_;
};

}  // namespace loopcurb::store
