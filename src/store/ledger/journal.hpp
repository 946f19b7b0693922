#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>
#include <string>

#include "embedded_store.hpp"
#include "ledger/entries.hpp"
#include "loopcurb/store/ledger.hpp"
#include "ring_buffer.hpp"

namespace loopcurb::store {

/// The ledger's write-ahead log. Each write appends an entry to a ring buffer, which `Checkpointer` applies to the
/// database.
class Journal final : public Ledger {
 public:
  static constexpr RingBuffer::Limits kLimits{.capacity = 16U << 20U, .max_payload_size = 2U << 20U};

  Journal(RingBuffer ring, Clock clock) : ring_(std::move(ring)), clock_(std::move(clock)) {}

  bool open_call(const CallRecord& call) override;
  void close_call(const CallRecord& call) override;
  void correct_call(CallId id, const Usage& usage, NanoUsd cost, bool estimated) override;
  void end_run(std::string_view team, std::string_view run, RunOutcome outcome) override;
  void record_approval_decision(std::string_view approval_id, bool approved, std::string_view decided_by) override;
  bool is_healthy() const override { return is_healthy_; }

  void persist_record(const DurableRecord& record);

  // The remaining methods are for `Checkpointer`.
  const RingBuffer& get_ring() const { return ring_; }
  /// Blocks until a full batch is buffered, a stop is requested or `timeout` expires.
  void wait_for_batch(const std::stop_token& stop_token, Duration timeout);
  void set_checkpoint(RingBuffer::Position position);
  void report_checkpoint_failure(const std::string& error);

 private:
  bool has_reserve_capacity() const;
  void wait_for_capacity(std::unique_lock<std::mutex>& lock);
  void mark_unhealthy(std::string_view reason);
  void append(EntryKind kind, std::string_view bytes);
  void append_locked(EntryKind kind, std::string_view bytes);

  std::mutex mutex_;
  std::condition_variable_any batch_ready_;
  std::condition_variable capacity_available_;
  RingBuffer ring_;
  Clock clock_;
  std::atomic<bool> is_healthy_ = true;
  /// Entries that did not fit in `ring_`, even in its reserve; oldest first.
  std::deque<std::string> overflow_;
  std::size_t overflow_bytes_ = 0;
  std::size_t dropped_count_ = 0;
};

}  // namespace loopcurb::store
