#include "ledger/writer.hpp"

#include <spdlog/spdlog.h>

#include "ledger/batch.hpp"
#include "ledger/serialization.hpp"

namespace loopcurb::store {
namespace {

constexpr std::size_t kMaxBatchBytes = 2U << 20U;
constexpr std::int64_t kMaxBlocksPerPrune = 64;
// Six hours of a busy proxy's batches. Older rows are deleted without being replicated.
constexpr std::int64_t kMaxOutboxRows = 86'400;

bool is_replicated_entry(std::string_view entry) {
  return get_entry_kind(entry) != EntryKind::open && get_entry_kind(entry) != EntryKind::record;
}

std::string_view take_entry(std::string_view& entries) {
  const char* const start = entries.data();
  entries.remove_prefix(sizeof(EntryKind));
  return {start, sizeof(EntryKind) + take_encoded(entries).size()};
}

CallRecord mark_interrupted(CallRecord call) {
  call.outcome = CallOutcome::interrupted;
  call.estimated = true;
  return call;
}

}  // namespace

// The stored column names differ from the code's terms: `folded` is the checkpoint, `place` a CallPosition, `parcel`
// the id of a ReplicationBatch, and `pulls_wished` and `pulls_granted` count the requested and completed syncs.

RingBuffer::Position LedgerWriter::get_checkpoint() {
  return static_cast<RingBuffer::Position>(database_.query_integer("SELECT folded FROM state"));
}

void LedgerWriter::apply_journal(const RingBuffer& journal,
                                 const std::function<void(RingBuffer::Position)>& on_checkpoint) {
  const RingBuffer::Position target_position = journal.get_head();
  RingBuffer::Position position = get_checkpoint();
  if (position >= target_position) on_checkpoint(position);
  while (position < target_position) {
    position = database_.run_write_transaction([&] { return apply_journal_batch(journal); });
    on_checkpoint(position);
  }
}

// The journal's writer overwrites only checkpointed entries, so the database's write lock also protects these reads.
RingBuffer::Position LedgerWriter::apply_journal_batch(const RingBuffer& journal) {
  const RingBuffer::Position start = std::max(get_checkpoint(), journal.get_tail());
  const RingBuffer::Position head = journal.get_head();
  RingBuffer::Position position = start;
  std::vector<std::string_view> entries;
  while (position < std::min(head, start + kMaxBatchBytes)) {
    const auto entry = journal.read_checked(position);
    if (!entry) {
      spdlog::warn("Skipping the last {} bytes of the journal, which fail their checksum, as after a power failure",
                   head - position);
      position = head;
      break;
    }
    entries.push_back(*entry);
    position += RingBuffer::get_entry_size(entry->size());
  }
  apply_local_entries(entries);
  database_.execute("UPDATE state SET folded = ?", static_cast<std::int64_t>(position));
  return position;
}

void LedgerWriter::apply_local_entries(std::span<const std::string_view> entries) {
  BatchWriter batch(database_, kLocalReplicaId);
  for (const std::string_view entry : entries) batch.apply_entry(entry);
  batch.finish();

  if (database_.query_integer("SELECT publishes FROM state") == 0) return;
  std::string replicated_entries;
  for (const std::string_view entry : entries) {
    if (is_replicated_entry(entry)) replicated_entries += entry;
  }
  if (!replicated_entries.empty())
    database_.execute("INSERT INTO outbox VALUES(NULL, ?)", Blob{compress(replicated_entries)});
}

void LedgerWriter::charge_open_calls(const std::function<bool()>& is_owner_dead) {
  if (read_open_calls(database_).empty() || !is_owner_dead()) return;
  database_.run_write_transaction([&] {
    if (!is_owner_dead()) return;  // a proxy started after the first check
    std::vector<std::string> entries;
    for (CallRecord& call : read_open_calls(database_)) {
      entries.emplace_back(1, std::to_underlying(EntryKind::close)).append(encode(mark_interrupted(std::move(call))));
    }
    database_.execute("UPDATE open_calls SET charged = 1");
    apply_local_entries(std::vector<std::string_view>(entries.begin(), entries.end()));
  });
}

std::vector<CallRecord> LedgerWriter::take_interrupted_calls() {
  std::vector<CallRecord> calls;
  for (RowCursor rows = database_.query("SELECT call FROM open_calls WHERE charged"); rows.next();) {
    calls.push_back(mark_interrupted(decode_stored<CallRecord>(rows.get_bytes(0))));
  }
  if (!calls.empty()) database_.execute("DELETE FROM open_calls WHERE charged");
  return calls;
}

std::vector<DurableRecord> LedgerWriter::read_durable_records(Time now) {
  std::vector<DurableRecord> records;
  for (RowCursor rows = database_.query("SELECT record FROM records WHERE expires > ?", now); rows.next();) {
    records.push_back(decode_stored<DurableRecord>(rows.get_bytes(0)));
  }
  return records;
}

bool LedgerWriter::compact_and_prune(Time now, Duration retention) {
  return database_.run_write_transaction([&] {
    const bool has_more_totals = compact_totals(database_, now);
    database_.execute("DELETE FROM records WHERE expires <= ?", now);
    database_.execute("DELETE FROM outbox WHERE id <= (SELECT max(id) FROM outbox) - ?", kMaxOutboxRows);
    database_.execute("DELETE FROM imported WHERE seen < ?",
                      now - std::max<Duration>(retention, std::chrono::days(30)));
    return prune_blocks(now - retention) || has_more_totals;
  });
}

bool LedgerWriter::prune_blocks(Time before) {
  std::vector<BlockId> blocks;
  for (RowCursor rows = database_.query("SELECT id FROM blocks WHERE last_time < ? ORDER BY last_time DESC LIMIT ?",
                                        before, kMaxBlocksPerPrune);
       rows.next();) {
    blocks.push_back(rows.get_integer(0));
  }
  for (const BlockId block : blocks) {
    // A run seen after `before` is kept, as is its block's row and Bloom filter. `last_time` schedules the next check.
    Time last_seen{};
    for (const StoredRun& run : read_runs_of_block(database_, block)) {
      if (run.summary.last_seen < before) {
        database_.execute("DELETE FROM runs WHERE place = ?", run.position);
      } else {
        last_seen = std::max(last_seen, run.summary.last_seen);
      }
    }
    database_.execute("DELETE FROM block_calls WHERE block = ?", block);
    if (last_seen == Time{}) {
      database_.execute("DELETE FROM blocks WHERE id = ?", block);
    } else {
      database_.execute("UPDATE blocks SET last_time = ? WHERE id = ?", last_seen, block);
    }
  }
  return std::ssize(blocks) == kMaxBlocksPerPrune;
}

ReplicaId LedgerWriter::get_replica_id() { return database_.query_integer("SELECT identity FROM state"); }

void LedgerWriter::set_publishing(bool is_publishing) {
  database_.execute("UPDATE state SET publishes = ?1 WHERE publishes != ?1", is_publishing);
}

std::vector<ReplicationBatch> LedgerWriter::read_outbox(std::int64_t limit) {
  std::vector<ReplicationBatch> replication_batches;
  RowCursor rows = database_.query("SELECT identity, id, entries FROM outbox, state ORDER BY id LIMIT ?", limit);
  while (rows.next())
    replication_batches.push_back({rows.get_integer(0), rows.get_integer(1), std::string(rows.get_bytes(2))});
  return replication_batches;
}

void LedgerWriter::mark_sent(std::int64_t sequence_number) {
  database_.execute("DELETE FROM outbox WHERE id <= ?", sequence_number);
}

std::string LedgerWriter::get_replication_cursor() {
  RowCursor row = database_.query("SELECT feed_cursor FROM state");
  return std::string(row.next() ? row.get_bytes(0) : "");
}

void LedgerWriter::import_batches(std::span<const ReplicationBatch> replication_batches, const std::string& cursor,
                                  Time now) {
  database_.run_write_transaction([&] {
    const ReplicaId local_replica_id = get_replica_id();
    std::map<ReplicaId, std::string> entries;
    for (const ReplicationBatch& replication_batch : replication_batches) {
      const std::int64_t last_sequence_number =
          database_.query_integer("SELECT parcel FROM imported WHERE origin = ?", replication_batch.replica_id);
      if (replication_batch.replica_id == local_replica_id || replication_batch.sequence_number <= last_sequence_number)
        continue;
      entries[replication_batch.replica_id] += decompress(replication_batch.entries);
      database_.execute("INSERT OR REPLACE INTO imported VALUES(?, ?, ?)", replication_batch.replica_id,
                        replication_batch.sequence_number, now);
    }
    // Apply calls in the first pass, because the other entries may refer to calls of any replica.
    for (const bool is_call_pass : {true, false}) {
      for (const auto& [replica_id, replica_entries] : entries) {
        BatchWriter batch(database_, replica_id);
        for (std::string_view remaining = replica_entries; !remaining.empty();) {
          const std::string_view entry = take_entry(remaining);
          if ((get_entry_kind(entry) == EntryKind::close) == is_call_pass) batch.apply_entry(entry);
        }
        batch.finish();
      }
    }
    database_.execute("UPDATE state SET feed_cursor = ?", cursor);
  });
}

std::int64_t LedgerWriter::request_sync() {
  if (database_.execute("UPDATE state SET pulls_wished = pulls_wished + 1 WHERE publishes") == 0) return 0;
  return get_pending_sync();
}

std::int64_t LedgerWriter::get_pending_sync() {
  return database_.query_integer("SELECT pulls_wished FROM state WHERE pulls_wished > pulls_granted");
}

void LedgerWriter::complete_sync(std::int64_t sync_id) {
  database_.execute("UPDATE state SET pulls_granted = ?", sync_id);
}

bool LedgerWriter::is_sync_complete(std::int64_t sync_id) {
  return database_.query_integer("SELECT pulls_granted FROM state") >= sync_id;
}

}  // namespace loopcurb::store
