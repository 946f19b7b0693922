#pragma once

#include <cstdint>
#include <string>

#include "loopcurb/core/call_record.hpp"

/// Journal entry formats. An entry is one `EntryKind` byte followed by the encoded struct.
namespace loopcurb::store {

enum class EntryKind : char {
  open = 'o',        // CallRecord
  close = 'c',       // CallRecord
  correction = 'x',  // Correction
  run_end = 'e',     // RunEnd
  decision = 'd',    // ProposalDecision
  record = 'r',      // DurableRecord
};

inline EntryKind get_entry_kind(std::string_view entry) { return static_cast<EntryKind>(entry.front()); }

struct Correction {
  CallId call_id = 0;
  Usage usage{};
  NanoUsd cost = 0;
  bool estimated = false;

  void apply_to(CallRecord& record) const {
    record.usage = usage;
    record.cost = cost;
    record.estimated = estimated;
  }

  static void visit_fields(auto& c, auto&& visitor) { visitor(c.call_id, c.usage, c.cost, c.estimated); }
};

struct RunEnd {
  std::string team{};
  std::string run{};
  RunOutcome outcome{};
  Time time{};

  static void visit_fields(auto& e, auto&& visitor) { visitor(e.team, e.run, e.outcome, e.time); }
};

struct ProposalDecision {
  std::string approval_id{};
  bool approved = false;
  std::string decided_by{};

  void apply_to(ToolAudit& tool_call) const {
    if (tool_call.approval != approval_id || tool_call.outcome != ToolOutcome::pending) return;
    tool_call.outcome = approved ? ToolOutcome::requested : ToolOutcome::denied;
    tool_call.decided_by = decided_by;
  }

  static void visit_fields(auto& d, auto&& visitor) { visitor(d.approval_id, d.approved, d.decided_by); }
};

/// Identifies the data dir whose proxy served a call.
using ReplicaId = std::int64_t;
inline constexpr ReplicaId kLocalReplicaId = 0;

}  // namespace loopcurb::store
