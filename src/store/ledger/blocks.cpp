#include "ledger/blocks.hpp"

#include <algorithm>

#include "ledger/bloom_filter.hpp"
#include "ledger/serialization.hpp"

namespace loopcurb::store {
namespace {

constexpr std::size_t kMaxBlockBytes = 128U << 10U;
// Retention deletes whole blocks, so a call may outlive the retention period by this much.
constexpr auto kMaxBlockDuration = std::chrono::hours(1);

void add_bloom_keys(const CallRecord& call, std::string& bloom_filter) {
  const auto add_key = [&](BloomField field, std::string_view value) {
    if (!value.empty()) BloomKey(field, value).add_to(bloom_filter);
  };
  add_key(BloomField::team, call.team);
  add_key(BloomField::agent, call.agent);
  add_key(BloomField::user, call.user);
  add_key(BloomField::session, call.session);
  add_key(BloomField::run, call.run);
  add_key(BloomField::model, call.model);
  add_key(BloomField::outcome, get_enum_name(call.outcome));
  add_key(BloomField::outcome, get_enum_name(call.reason));
  for (const ToolAudit& tool_call : call.tool_calls) {
    add_key(BloomField::tool, tool_call.tool);
    add_key(BloomField::approval, tool_call.approval);
  }
}

void add_tool_outcomes(const CallRecord& call, std::string& outcomes) {
  for (const ToolAudit& tool_call : call.tool_calls) outcomes += static_cast<char>(tool_call.outcome);
}

void write_calls(Database& database, BlockId block, std::string_view encoded_calls) {
  database.execute("INSERT OR REPLACE INTO block_calls VALUES(?, ?)", block, Blob{compress(encoded_calls)});
}

void write_tool_outcomes(Database& database, BlockId block, std::string_view outcomes) {
  database.execute("UPDATE blocks SET tool_outcomes = ? WHERE id = ?", Blob{outcomes}, block);
}

}  // namespace

std::vector<CallRecord> read_block(Database& database, BlockId block) {
  std::vector<CallRecord> calls;
  RowCursor row = database.query(
      "SELECT block_calls.calls, tool_outcomes FROM blocks JOIN block_calls ON block = id WHERE id = ?", block);
  if (!row.next()) return calls;
  const std::string decompressed = decompress(row.get_bytes(0));
  const std::string_view outcomes = row.get_bytes(1);
  calls.reserve(kCallsPerBlock);
  std::size_t slot = 0;
  for (std::string_view remaining = decompressed; !remaining.empty();) {
    for (ToolAudit& tool_call : calls.emplace_back(decode_stored<CallRecord>(take_encoded(remaining))).tool_calls) {
      if (slot < outcomes.size()) tool_call.outcome = static_cast<ToolOutcome>(outcomes[slot++]);
    }
  }
  return calls;
}

bool BlockWriter::TailBlock::has_capacity_for(const CallRecord& call) const {
  return call_count < kCallsPerBlock && encoded_calls.size() < kMaxBlockBytes &&
         call.time - first_time < kMaxBlockDuration;
}

BlockWriter::CallLocation BlockWriter::add_call(const CallRecord& call, std::string_view encoded) {
  if (!tail_) {
    load_tail(call);
  } else if (!tail_->has_capacity_for(call)) {
    write_tail();
  }
  if (!tail_) begin_block(call);
  TailBlock& tail = *tail_;
  const CallLocation location{.position = tail.id * kCallsPerBlock + tail.call_count++,
                              .first_tool_slot = {tail.id, std::ssize(tail.tool_outcomes)}};
  tail.first_time = std::min(tail.first_time, call.time);
  tail.last_time = std::max(tail.last_time, call.time);
  tail.first_call_id = std::min(tail.first_call_id, call.id);
  tail.last_call_id = std::max(tail.last_call_id, call.id);
  add_bloom_keys(call, tail.bloom_filter);
  add_tool_outcomes(call, tail.tool_outcomes);
  tail.encoded_calls += encoded;
  return location;
}

void BlockWriter::set_tool_outcome(ToolSlot slot, ToolOutcome outcome) {
  const bool is_in_tail = tail_ && tail_->id == slot.block;
  std::string& outcomes = is_in_tail ? tail_->tool_outcomes : changed_outcomes_[slot.block];
  if (outcomes.empty()) {
    RowCursor row = database_.query("SELECT tool_outcomes FROM blocks WHERE id = ?", slot.block);
    if (row.next()) outcomes = row.get_bytes(0);
  }
  const auto index = static_cast<std::size_t>(slot.index);
  // Only a `requested` tool call reached the agent; a pending or denied one keeps its outcome.
  if (index < outcomes.size() && outcomes[index] == static_cast<char>(ToolOutcome::requested)) {
    outcomes[index] = static_cast<char>(outcome);
  }
}

void BlockWriter::extend_first_time(BlockId block, Time time) {
  database_.execute("UPDATE blocks SET first_time = ?1 WHERE id = ?2 AND first_time > ?1", time, block);
}

std::optional<CallRecord> BlockWriter::correct_call(const Correction& correction) {
  flush();
  RowCursor blocks =
      database_.query("SELECT id FROM blocks WHERE origin = ? AND ? BETWEEN first_call AND last_call ORDER BY id DESC",
                      replica_id_, static_cast<std::int64_t>(correction.call_id));
  while (blocks.next()) {
    std::vector<CallRecord> calls = read_block(database_, blocks.get_integer(0));
    const auto call = std::ranges::find(calls, correction.call_id, &CallRecord::id);
    if (call == calls.end()) continue;
    CallRecord before = *call;
    correction.apply_to(*call);
    rewrite_block(blocks.get_integer(0), calls);
    return before;
  }
  return std::nullopt;
}

void BlockWriter::apply_decision(const ProposalDecision& decision) {
  flush();
  const BloomKey approval_key(BloomField::approval, decision.approval_id);
  const char pending = static_cast<char>(ToolOutcome::pending);
  // Several calls may refer to one approval, if the agent repeated its proposal.
  std::vector<BlockId> blocks;
  for (RowCursor rows =
           database_.query("SELECT id, tags FROM blocks WHERE instr(tool_outcomes, ?)", Blob{{&pending, 1}});
       rows.next();) {
    if (approval_key.may_be_in(rows.get_bytes(1))) blocks.push_back(rows.get_integer(0));
  }
  for (const BlockId block : blocks) {
    std::vector<CallRecord> calls = read_block(database_, block);
    for (CallRecord& call : calls) {
      for (ToolAudit& tool_call : call.tool_calls) decision.apply_to(tool_call);
    }
    if (!calls.empty()) rewrite_block(block, calls);
  }
}

void BlockWriter::flush() {
  if (tail_) write_tail();
  for (const auto& [block, outcomes] : changed_outcomes_) write_tool_outcomes(database_, block, outcomes);
  changed_outcomes_.clear();
}

void BlockWriter::load_tail(const CallRecord& call) {
  RowCursor row = database_.query(
      "SELECT id, blocks.calls, first_time, last_time, first_call, last_call, tags, tool_outcomes, block_calls.calls "
      "FROM blocks JOIN block_calls ON block = id WHERE id = (SELECT max(id) FROM blocks WHERE origin = ?)",
      replica_id_);
  if (!row.next()) return;
  tail_ = TailBlock{.id = row.get_integer(0),
                    .call_count = row.get_integer(1),
                    .first_time = row.get_time(2),
                    .last_time = row.get_time(3),
                    .first_call_id = static_cast<CallId>(row.get_integer(4)),
                    .last_call_id = static_cast<CallId>(row.get_integer(5)),
                    .bloom_filter = std::string(row.get_bytes(6)),
                    .tool_outcomes = std::string(row.get_bytes(7)),
                    .encoded_calls = decompress(row.get_bytes(8))};
  if (!tail_->has_capacity_for(call)) tail_.reset();
}

void BlockWriter::begin_block(const CallRecord& call) {
  tail_ = TailBlock{.id = database_.query_integer("SELECT seq FROM sqlite_sequence WHERE name = 'blocks'") + 1,
                    .first_time = call.time,
                    .last_time = call.time,
                    .first_call_id = call.id,
                    .last_call_id = call.id,
                    .bloom_filter = std::string(kBloomFilterBytes, '\0')};
}

void BlockWriter::write_tail() {
  const TailBlock& tail = *tail_;
  database_.execute("INSERT OR REPLACE INTO blocks VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?)", tail.id, replica_id_,
                    tail.call_count, tail.first_time, tail.last_time, static_cast<std::int64_t>(tail.first_call_id),
                    static_cast<std::int64_t>(tail.last_call_id), Blob{tail.bloom_filter}, Blob{tail.tool_outcomes});
  write_calls(database_, tail.id, tail.encoded_calls);
  tail_.reset();
}

void BlockWriter::rewrite_block(BlockId block, const std::vector<CallRecord>& calls) {
  std::string encoded;
  std::string outcomes;
  for (const CallRecord& call : calls) {
    encoded += encode(call);
    add_tool_outcomes(call, outcomes);
  }
  write_calls(database_, block, encoded);
  write_tool_outcomes(database_, block, outcomes);
}

}  // namespace loopcurb::store
