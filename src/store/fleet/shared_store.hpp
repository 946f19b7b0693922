#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "fleet/protocol.hpp"
#include "fleet/replica_counters.hpp"
#include "fleet/script.hpp"
#include "loopcurb/store/store.hpp"
#include "record_log.hpp"

namespace loopcurb::store {

/// The Redis-backed store of a fleet. Its thread executes pending transactions optimistically against cached state and
/// sends their read-write sets as one batch. The server commits those whose reads are current and returns fresh values
/// for the others, which are retried.
class SharedStore final : public Store {
 public:
  struct Options {
    RedisEndpoint endpoint{};
    std::uint64_t replica_id = 0;
    /// How long the server keeps the holds of a proxy that has stopped sending heartbeats.
    Duration lease_duration = std::chrono::seconds(10);
  };

  /// Fails only if the server rejects the connection (see `is_auth_error`). An unreachable server starts an outage.
  static Result<std::unique_ptr<SharedStore>> open(const Options& options);
  explicit SharedStore(const Options& options);

  void transact(TransactionBody body, CompletionCallback on_complete, OutageMode outage_mode) override;
  bool is_healthy() const override { return is_reachable_; }
  bool is_shared() const override { return true; }

  bool take_restore_request() { return is_restore_requested_.exchange(false); }

 private:
  struct PendingTransaction {
    TransactionBody body;
    CompletionCallback on_complete;
    OutageMode outage_mode;
    SteadyTime submitted_at;
    int attempt_count = 0;
    KeyMap<QuotaUsage> usages{};
    ReadWriteSet read_write_set{};  // from the latest execution of `body`
  };

  /// A record written during an outage, to be sent after it.
  struct BufferedWrite {
    RecordVersion base_version = 0;
    std::string value{};
    Time expires_at{};
  };

  void run_loop(const std::stop_token& stop_token);
  void collect_submissions(const std::stop_token& stop_token, SteadyTime deadline);
  Result<> exchange_batch();
  BatchHeader make_next_header(SteadyTime deadline);
  std::size_t prepare_batch(BatchRequestWriter& request);
  void process_response(std::size_t sent_count, const BatchResponse& response);
  void commit_locally(const ReadWriteSet& read_write_set);
  void cache_records(const KeyMap<RecordValue>& records);
  void update_reachability(const Result<>& exchange_result);
  void complete_offline(PendingTransaction& pending);
  void buffer_writes(const ReadWriteSet& read_write_set);
  void enqueue_buffered_writes();

  // Shared with the calling threads.
  std::mutex mutex_;
  std::condition_variable_any submitted_condition_;
  std::vector<PendingTransaction> submitted_;
  std::atomic<bool> is_reachable_ = true;
  std::atomic<bool> is_restore_requested_ = false;

  // Accessed only by `thread_`.
  std::string address_;
  Duration lease_duration_;
  RedisScript script_;
  BatchHeader header_;
  Time server_time_{};
  SteadyTime last_response_time_{};
  SteadyTime next_heartbeat_{};
  SteadyTime paused_until_{};
  bool has_failed_restore_ = false;
  std::deque<PendingTransaction> pending_;
  ReplicaCounters replica_counters_;
  RecordLog cache_{RingBuffer::create_in_memory(RecordLog::kLimits)};
  KeyMap<BufferedWrite> buffered_writes_;

  std::jthread thread_;
};

}  // namespace loopcurb::store
