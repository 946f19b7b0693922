#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ledger/database.hpp"
#include "ledger/entries.hpp"

/// Calls are stored in compressed blocks, because a row and index entries per call would cost more than proxying the
/// call.
namespace loopcurb::store {

using BlockId = std::int64_t;

/// The block id times `kCallsPerBlock`, plus the call's index in the block.
using CallPosition = std::int64_t;
inline constexpr std::int64_t kCallsPerBlock = 256;

/// Index into a block's `tool_outcomes`, which has one byte per tool call so that a tool result need not rewrite the
/// calls.
struct ToolSlot {
  BlockId block = 0;
  std::int64_t index = 0;

  static void visit_fields(auto& s, auto&& visitor) { visitor(s.block, s.index); }
};

/// Returns the calls of `block` in position order, with current tool outcomes. Empty if the block was pruned.
std::vector<CallRecord> read_block(Database& database, BlockId block);

/// Buffers the changes to blocks within one transaction.
class BlockWriter {
 public:
  struct CallLocation {
    CallPosition position = 0;
    ToolSlot first_tool_slot{};
  };

  BlockWriter(Database& database, ReplicaId replica_id) : database_(database), replica_id_(replica_id) {}

  CallLocation add_call(const CallRecord& call, std::string_view encoded);
  void set_tool_outcome(ToolSlot slot, ToolOutcome outcome);
  /// Lowers the block's `first_time` to `time`, so that a query by time finds the run positioned in `block`.
  void extend_first_time(BlockId block, Time time);

  /// Returns the call before the correction, or nullopt if it is not found.
  std::optional<CallRecord> correct_call(const Correction& correction);
  void apply_decision(const ProposalDecision& decision);

  void flush();

 private:
  /// The replica's last block, to which new calls are appended.
  struct TailBlock {
    BlockId id = 0;
    std::int64_t call_count = 0;
    Time first_time{};
    Time last_time{};
    CallId first_call_id = 0;
    CallId last_call_id = 0;
    std::string bloom_filter{};
    std::string tool_outcomes{};
    std::string encoded_calls{};

    bool has_capacity_for(const CallRecord& call) const;
  };

  void load_tail(const CallRecord& call);
  void begin_block(const CallRecord& call);
  void write_tail();
  void rewrite_block(BlockId block, const std::vector<CallRecord>& calls);

  Database& database_;
  ReplicaId replica_id_;
  std::optional<TailBlock> tail_;
  std::map<BlockId, std::string> changed_outcomes_;
};

}  // namespace loopcurb::store
