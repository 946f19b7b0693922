#include "ledger/runs.hpp"

#include <algorithm>
#include <ranges>

#include "ledger/serialization.hpp"

namespace loopcurb::store {
namespace {

constexpr std::ptrdiff_t kMaxPendingToolCalls = 256;

template <class T>
void truncate_to_latest(std::vector<T>& items) {
  if (std::ssize(items) > kMaxPendingToolCalls) items.erase(items.begin(), items.end() - kMaxPendingToolCalls);
}

ToolOutcome get_tool_outcome(const ToolResult& tool_result) {
  return tool_result.failed ? ToolOutcome::failed : ToolOutcome::ran;
}

std::string_view get_outcome_column(const StoredRun& run) {
  return run.summary.outcome.state == RunState::completed ? "" : get_outcome_name(run.summary.outcome);
}

Time get_idle_since_column(const StoredRun& run) {
  return run.served_locally && run.summary.outcome.state == RunState::running ? run.summary.last_seen : Time{};
}

std::optional<ToolSlot> take_matching_tool_call(std::vector<StoredRun::PendingToolCall>& pending_tool_calls,
                                                const ToolResult& tool_result, bool by_id_only) {
  const auto latest_first = std::views::reverse(pending_tool_calls);
  auto iterator = latest_first.end();
  if (!tool_result.id.empty())
    iterator =
        std::ranges::find(latest_first, compute_fingerprint(tool_result.id), &StoredRun::PendingToolCall::id_hash);
  if (iterator == latest_first.end() && !by_id_only) {
    iterator =
        std::ranges::find(latest_first, compute_fingerprint(tool_result.tool), &StoredRun::PendingToolCall::tool_hash);
  }
  if (iterator == latest_first.end()) return std::nullopt;
  const ToolSlot slot = iterator->slot;
  pending_tool_calls.erase(std::prev(iterator.base()));
  return slot;
}

std::vector<StoredRun> decode_runs(RowCursor rows) {
  std::vector<StoredRun> runs;
  while (rows.next()) runs.push_back(decode_stored<StoredRun>(rows.get_bytes(0)));
  return runs;
}

}  // namespace

StoredRun StoredRun::from_first_call(const CallRecord& call, CallPosition position) {
  return {.position = position,
          .summary = {.id = call.run,
                      .team = call.team,
                      .agent = call.agent,
                      .user = call.user,
                      .session = call.session,
                      .started = call.time}};
}

void StoredRun::add_call(const CallRecord& call) {
  if (summary.steps == 0) model = call.model;
  summary.started = std::min(summary.started, call.time);
  const Time end_time = call.time + call.duration;
  summary.last_seen = std::max(summary.last_seen, end_time);
  if (call.subagent.empty()) {
    summary.steps = std::max(summary.steps, call.step);
  } else if (call.step > 0) {
    ++summary.subagent_steps;
  }
  summary.tool_calls += std::ssize(call.tool_calls);
  summary.tokens += call.usage.get_total_tokens();
  summary.cost += call.cost;
  const bool is_latest = is_latest_outcome(end_time);
  if (!call.tool_calls.empty() && (is_latest || summary.last_tool.empty()))
    summary.last_tool = call.tool_calls.back().tool;
  // A `running` outcome replaces the stored one only if the call consumed a step.
  if (is_latest && (call.run_outcome.state != RunState::running || call.step > 0)) {
    summary.outcome = call.run_outcome;
    outcome_time = end_time;
  }
}

std::optional<StoredRun> find_run(Database& database, std::string_view team, std::string_view id) {
  RowCursor row = database.query("SELECT run FROM runs WHERE id = ? AND team = ?", id, team);
  if (!row.next()) return std::nullopt;
  return decode_stored<StoredRun>(row.get_bytes(0));
}

std::vector<StoredRun> read_runs_of_block(Database& database, BlockId block) {
  return decode_runs(database.query("SELECT run FROM runs WHERE place >= ? AND place < ?", block * kCallsPerBlock,
                                    (block + 1) * kCallsPerBlock));
}

std::vector<StoredRun> read_runs_of_block(Database& database, BlockId block, std::string_view outcome) {
  const CallPosition first_position = block * kCallsPerBlock;
  if (outcome == get_outcome_name({RunState::completed})) {
    return decode_runs(database.query("SELECT run FROM runs WHERE place >= ? AND place < ? AND outcome = ''",
                                      first_position, first_position + kCallsPerBlock));
  }
  return decode_runs(
      database.query("SELECT run FROM runs INDEXED BY runs_by_outcome WHERE place >= ? AND place < ? AND outcome = ? "
                     "AND outcome != ''",
                     first_position, first_position + kCallsPerBlock, outcome));
}

std::vector<StoredRun> read_runs_with_id(Database& database, std::string_view id) {
  return decode_runs(database.query("SELECT run FROM runs WHERE id = ?", id));
}

std::int64_t RunWriter::add_call(const CallRecord& call, const BlockWriter::CallLocation& location) {
  // Step 1 usually starts a new run, so skip the lookup and try the insert first.
  StoredRun* run = call.step == 1 && call.subagent.empty() ? nullptr : load_for_update(call.team, call.run);
  if (run == nullptr) {
    StoredRun new_run = StoredRun::from_first_call(call, location.position);
    update_run(new_run, call, location.first_tool_slot);
    if (insert_run(new_run)) return new_run.summary.steps;
    run = load_for_update(call.team, call.run);
    if (run == nullptr) {
      throw DatabaseError(
          fmt::format("the ledger is inconsistent: call position {} already belongs to a run other than {:?}",
                      location.position, call.run));
    }
  }
  if (call.time < run->summary.started) blocks_.extend_first_time(run->position / kCallsPerBlock, call.time);
  update_run(*run, call, location.first_tool_slot);
  return run->summary.steps;
}

std::int64_t RunWriter::correct_call(const CallRecord& before, const CallRecord& after) {
  StoredRun* run = load_for_update(before.team, before.run);
  if (run == nullptr) return 0;
  run->summary.tokens += after.usage.get_total_tokens() - before.usage.get_total_tokens();
  run->summary.cost += after.cost - before.cost;
  return run->summary.steps;
}

void RunWriter::end_run(const RunEnd& run_end) {
  StoredRun* run = load_for_update(run_end.team, run_end.run);
  if (run == nullptr || !run->is_latest_outcome(run_end.time)) return;
  if (run_end.outcome.state != RunState::abandoned) {
    run->summary.outcome = run_end.outcome;
    run->outcome_time = run_end.time;
  } else if (run->summary.outcome.state == RunState::running) {  // otherwise a call ended it concurrently
    run->summary.outcome = run_end.outcome;
  }
}

void RunWriter::flush() {
  for (const StoredRun& run : std::views::values(modified_runs_)) {
    database_.execute("UPDATE runs SET outcome = ?, idle_since = ?, run = ? WHERE place = ?", get_outcome_column(run),
                      get_idle_since_column(run), Blob{encode_stored(run)}, run.position);
    totals_.add_run(run.summary, run.model, 1);
  }
  modified_runs_.clear();
}

StoredRun* RunWriter::load_for_update(std::string_view team, std::string_view id) {
  const Fingerprint key = compute_fingerprint(id, compute_fingerprint(team));
  if (const auto modified_run = modified_runs_.find(key); modified_run != modified_runs_.end())
    return &modified_run->second;
  std::optional<StoredRun> run = find_run(database_, team, id);
  if (!run) return nullptr;
  totals_.add_run(run->summary, run->model, -1);
  return &modified_runs_.emplace(key, std::move(*run)).first->second;
}

void RunWriter::update_run(StoredRun& run, const CallRecord& call, ToolSlot first_tool_slot) {
  (is_local_ ? run.served_locally : run.served_remotely) = true;
  match_tool_results(run, call);
  track_tool_calls(run, call, first_tool_slot);
  run.add_call(call);
}

void RunWriter::match_tool_results(StoredRun& run, const CallRecord& call) {
  const bool has_missing_steps = call.subagent.empty() && call.step > run.summary.steps + 1;
  // Match in reverse order, so that parallel calls of one tool pair with their results without ids.
  for (const ToolResult& tool_result : std::views::reverse(call.tool_results)) {
    const bool may_be_early = !tool_result.id.empty() && (has_missing_steps || run.served_remotely);
    if (const auto slot = take_matching_tool_call(run.pending_tool_calls, tool_result, may_be_early)) {
      blocks_.set_tool_outcome(*slot, get_tool_outcome(tool_result));
    } else if (may_be_early) {
      run.early_results.push_back(tool_result);
    }
  }
  truncate_to_latest(run.early_results);
}

void RunWriter::track_tool_calls(StoredRun& run, const CallRecord& call, ToolSlot first_tool_slot) {
  for (ToolSlot slot = first_tool_slot; const ToolAudit& tool_call : call.tool_calls) {
    if (const auto early_result = std::ranges::find(run.early_results, tool_call.id, &ToolResult::id);
        early_result != run.early_results.end() && tool_call.outcome == ToolOutcome::requested) {
      blocks_.set_tool_outcome(slot, get_tool_outcome(*early_result));
      run.early_results.erase(early_result);
    } else if (tool_call.outcome != ToolOutcome::denied) {
      run.pending_tool_calls.push_back({compute_fingerprint(tool_call.id), compute_fingerprint(tool_call.tool), slot});
    }
    ++slot.index;
  }
  truncate_to_latest(run.pending_tool_calls);
}

bool RunWriter::insert_run(const StoredRun& run) {
  if (database_.execute("INSERT OR IGNORE INTO runs VALUES(?, ?, ?, ?, ?, ?)", run.position, run.summary.id,
                        run.summary.team, get_outcome_column(run), get_idle_since_column(run),
                        Blob{encode_stored(run)}) == 0) {
    return false;
  }
  totals_.add_run(run.summary, run.model, 1);
  return true;
}

}  // namespace loopcurb::store
