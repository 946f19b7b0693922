#include "ledger/journal.hpp"

#include <spdlog/spdlog.h>

#include "ledger/serialization.hpp"

namespace loopcurb::store {
namespace {

constexpr std::size_t kBatchBytes = 1U << 20U;
// `open_call` fails when fewer bytes are free, which leaves capacity to close the calls in flight.
constexpr std::size_t kReserveBytes = 6U << 20U;
constexpr std::size_t kMaxOverflowBytes = 32U << 20U;
constexpr auto kCapacityTimeout = std::chrono::seconds(1);

bool is_within_entry_limit(std::string_view bytes) {
  return sizeof(EntryKind) + bytes.size() <= Journal::kLimits.max_payload_size;
}

/// If `call` exceeds the entry size limit, drops tool arguments and then tool calls, so that its cost is still
/// recorded.
std::string_view encode_within_entry_limit(const CallRecord& call) {
  if (const std::string_view bytes = encode_stored(call); is_within_entry_limit(bytes)) return bytes;
  CallRecord truncated = call;
  for (ToolAudit& tool_call : truncated.tool_calls) tool_call.arguments.clear();
  while (!is_within_entry_limit(encode(truncated)) && truncated.tool_calls.size() + truncated.tool_results.size() > 0) {
    truncated.tool_calls.resize(truncated.tool_calls.size() / 2);
    truncated.tool_results.resize(truncated.tool_results.size() / 2);
  }
  return encode(truncated);
}

}  // namespace

bool Journal::open_call(const CallRecord& call) {
  const std::string_view bytes = encode_within_entry_limit(call);
  std::unique_lock lock(mutex_);
  wait_for_capacity(lock);
  if (!is_healthy_ || !is_within_entry_limit(bytes)) return false;
  append_locked(EntryKind::open, bytes);
  return true;
}

void Journal::close_call(const CallRecord& call) {
  const std::string_view bytes = encode_within_entry_limit(call);
  std::unique_lock lock(mutex_);
  wait_for_capacity(lock);
  // Drop zero-cost refusals when capacity is low: their number is unbounded while the disk is full.
  if (call.outcome == CallOutcome::refused && call.usage.get_total_tokens() == 0 && call.cost == 0 &&
      !has_reserve_capacity()) {
    ++dropped_count_;
    return;
  }
  append_locked(EntryKind::close, bytes);
}

void Journal::correct_call(CallId id, const Usage& usage, NanoUsd cost, bool estimated) {
  append(EntryKind::correction, encode(Correction{id, usage, cost, estimated}));
}

void Journal::end_run(std::string_view team, std::string_view run, RunOutcome outcome) {
  append(EntryKind::run_end, encode(RunEnd{std::string(team), std::string(run), outcome, clock_()}));
}

void Journal::record_approval_decision(std::string_view approval_id, bool approved, std::string_view decided_by) {
  append(EntryKind::decision, encode(ProposalDecision{std::string(approval_id), approved, std::string(decided_by)}));
}

void Journal::persist_record(const DurableRecord& record) { append(EntryKind::record, encode(record)); }

void Journal::wait_for_batch(const std::stop_token& stop_token, Duration timeout) {
  std::unique_lock lock(mutex_);
  batch_ready_.wait_for(lock, stop_token, timeout,
                        [this] { return is_healthy_ && ring_.get_used_bytes() >= kBatchBytes; });
}

void Journal::set_checkpoint(RingBuffer::Position position) {
  const std::scoped_lock lock(mutex_);
  ring_.set_tail(position);
  if (position > ring_.get_head()) ring_.set_head(position);  // the file was deleted, or lost writes in a power failure
  for (; !overflow_.empty() && ring_.get_free_bytes() >= RingBuffer::get_entry_size(overflow_.front().size());
       overflow_.pop_front()) {
    ring_.append(overflow_.front());
    overflow_bytes_ -= overflow_.front().size();
  }
  if (!has_reserve_capacity()) return;
  capacity_available_.notify_all();
  if (!is_healthy_.exchange(true)) spdlog::info("The ledger is writable again");
  if (dropped_count_ > 0)
    spdlog::warn("The ledger dropped {} entries because the journal was full", std::exchange(dropped_count_, 0));
}

void Journal::report_checkpoint_failure(const std::string& error) {
  const std::scoped_lock lock(mutex_);
  mark_unhealthy(error);
  capacity_available_.notify_all();
}

bool Journal::has_reserve_capacity() const { return overflow_.empty() && ring_.get_free_bytes() >= kReserveBytes; }

/// Blocks for up to `kCapacityTimeout`, so that a slow disk delays calls instead of causing refusals.
void Journal::wait_for_capacity(std::unique_lock<std::mutex>& lock) {
  if (has_reserve_capacity()) return;
  if (!capacity_available_.wait_for(lock, kCapacityTimeout,
                                    [this] { return !is_healthy_ || has_reserve_capacity(); })) {
    mark_unhealthy(fmt::format("the journal backlog is {} bytes; timed out after {} s waiting for a checkpoint",
                               ring_.get_used_bytes() + overflow_bytes_, kCapacityTimeout.count()));
  }
}

void Journal::mark_unhealthy(std::string_view reason) {
  if (is_healthy_.exchange(false)) spdlog::error("Calls are refused until the ledger can be written: {}", reason);
}

void Journal::append(EntryKind kind, std::string_view bytes) {
  std::unique_lock lock(mutex_);
  wait_for_capacity(lock);
  append_locked(kind, bytes);
}

void Journal::append_locked(EntryKind kind, std::string_view bytes) {
  const char tag = std::to_underlying(kind);
  const std::size_t size = sizeof tag + bytes.size();
  if (!is_within_entry_limit(bytes) || overflow_bytes_ > kMaxOverflowBytes) {
    ++dropped_count_;
  } else if (overflow_.empty() && ring_.get_free_bytes() >= RingBuffer::get_entry_size(size)) {
    const bool was_below_batch_size = ring_.get_used_bytes() < kBatchBytes;
    ring_.append({&tag, sizeof tag}, bytes);
    if (was_below_batch_size && ring_.get_used_bytes() >= kBatchBytes) batch_ready_.notify_one();
  } else {
    overflow_.emplace_back(1, tag).append(bytes);
    overflow_bytes_ += size;
  }
}

}  // namespace loopcurb::store
