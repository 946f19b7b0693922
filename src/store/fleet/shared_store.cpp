#include "fleet/shared_store.hpp"

#include <spdlog/spdlog.h>

#include <boost/unordered/unordered_flat_set.hpp>

#include "fleet/lua_scripts.hpp"
#include "fleet/optimistic_transaction.hpp"

namespace loopcurb::store {
namespace {

using namespace std::chrono_literals;

constexpr Duration kResponseTimeout = 1800ms;
// A transaction older than this is not resent, so that every batch has time for its response before `kResponseTimeout`.
constexpr Duration kRetryTimeout = 1400ms;
// Allowance for clock error: the server's deadline for a batch is this much earlier than the sender's.
constexpr Duration kClockMargin = 100ms;
constexpr Duration kHeartbeatInterval = 500ms;
constexpr Duration kProbeInterval = 100ms;
constexpr Duration kDeferredRetryDelay = 10ms;
constexpr std::size_t kMaxBatchTransactions = 128;
constexpr std::size_t kMaxRequestBytes = 1U << 20U;
constexpr std::size_t kMaxBatchCounters = 500;
constexpr std::size_t kMaxBufferedWrites = 10'000;
constexpr int kStarvationThreshold = 2;

/// The ids of the holds that a batch grants or settles. Two transactions on one hold must not share a batch, because
/// the second depends on the outcome of the first.
class BatchHoldSet {
 public:
  bool try_add(const ReadWriteSet& read_write_set) {
    std::vector<HoldId> ids = read_write_set.settled_holds;
    if (read_write_set.granted_hold) ids.push_back(read_write_set.granted_hold->first);
    if (std::ranges::any_of(ids, [this](HoldId id) { return ids_.contains(id); })) return false;
    ids_.insert(ids.begin(), ids.end());
    return true;
  }

 private:
  boost::unordered_flat_set<HoldId> ids_;
};

/// Returns only the restore operations. Their amounts come from the ledger, so they apply even if the transaction
/// fails.
ReadWriteSet extract_restorations(const ReadWriteSet& read_write_set) {
  ReadWriteSet restorations;
  for (const auto& [key, delta] : read_write_set.deltas) {
    if (delta.restored > 0)
      restorations.deltas[key] = {.expires_at = delta.expires_at, .restored = delta.restored, .is_ordered = true};
  }
  return restorations;
}

template <class T>
const T* find_value(const KeyMap<T>& map, const Key& key) {
  const auto iterator = map.find(key);
  return iterator == map.end() ? nullptr : &iterator->second;
}

}  // namespace

Result<std::unique_ptr<SharedStore>> SharedStore::open(const Options& options) {
  auto store = std::make_unique<SharedStore>(options);
  const Result<> join_result = store->exchange_batch();
  if (!join_result && is_auth_error(join_result.error())) {
    return std::unexpected(fmt::format("cannot use the store at {}: {}", store->address_, join_result.error()));
  }
  store->update_reachability(join_result);
  store->thread_ =
      std::jthread([self = store.get()](const std::stop_token& stop_token) { self->run_loop(stop_token); });
  return store;
}

SharedStore::SharedStore(const Options& options)
    : address_(options.endpoint.host + ":" + options.endpoint.port),
      lease_duration_(options.lease_duration),
      script_(options.endpoint, get_transact_script()),
      header_{.replica_id = options.replica_id, .process_id = compute_fingerprint(generate_random_hex(8))} {}

void SharedStore::transact(TransactionBody body, CompletionCallback on_complete, OutageMode outage_mode) {
  {
    const std::scoped_lock lock(mutex_);
    submitted_.push_back({std::move(body), std::move(on_complete), outage_mode, get_steady_time()});
  }
  submitted_condition_.notify_one();
}

void SharedStore::run_loop(const std::stop_token& stop_token) {
  while (true) {
    const bool is_stopping = stop_token.stop_requested();
    const bool is_busy = is_reachable_ && (!pending_.empty() || replica_counters_.has_dirty_entries());
    collect_submissions(stop_token, is_busy ? paused_until_ : next_heartbeat_);
    while (!pending_.empty() && (!is_reachable_ || get_steady_time() - pending_.front().submitted_at > kRetryTimeout)) {
      complete_offline(pending_.front());
      pending_.pop_front();
    }
    if (is_reachable_ && (!pending_.empty() || replica_counters_.has_dirty_entries())) {
      update_reachability(exchange_batch());
    } else if (is_stopping) {
      return;
    } else if (get_steady_time() >= next_heartbeat_) {
      if (is_reachable_ || script_.ensure_connected()) update_reachability(exchange_batch());
      if (!is_reachable_) next_heartbeat_ = get_steady_time() + kProbeInterval;
    }
  }
}

void SharedStore::collect_submissions(const std::stop_token& stop_token, SteadyTime deadline) {
  std::unique_lock lock(mutex_);
  if (deadline > get_steady_time())
    submitted_condition_.wait_until(lock, stop_token, deadline, [this] { return !submitted_.empty(); });
  std::ranges::move(submitted_, std::back_inserter(pending_));
  submitted_.clear();
}

Result<> SharedStore::exchange_batch() {
  const SteadyTime deadline = (pending_.empty() ? get_steady_time() : pending_.front().submitted_at) + kResponseTimeout;
  const auto dirty_counters = replica_counters_.take_dirty_entries(kMaxBatchCounters);
  BatchRequestWriter request(make_next_header(deadline));
  for (const auto& [key, counter] : dirty_counters) request.write_counter(key, counter);
  // Send no transaction until the server has all of this process's counters, so that holds are checked against full
  // spend.
  const std::size_t sent_count = replica_counters_.has_dirty_entries() ? 0 : prepare_batch(request);

  const Result<std::string> bytes = script_.run({request.get_bytes()}, deadline);
  const std::optional<BatchResponse> response = bytes ? BatchResponse::parse(*bytes) : std::nullopt;
  if (!response) {
    // The outcome is unknown: the server may have executed the batch, or may still execute it.
    for (const auto& [key, counter] : dirty_counters) replica_counters_.mark_dirty(key, counter.expires_at);
    for (std::size_t i = 0; i < sent_count; ++i) replica_counters_.mark_dirty(pending_[i].read_write_set);
    if (!bytes) return std::unexpected(bytes.error());
    return std::unexpected(fmt::format("cannot parse the response of transact.lua ({} bytes)", bytes->size()));
  }
  header_.last_acknowledged = header_.sequence_number;
  server_time_ = response->server_time;
  last_response_time_ = get_steady_time();
  if (response->joined_at == header_.joined_at) {
    process_response(std::min(sent_count, response->statuses.size()), *response);
    return {};
  }
  if (std::exchange(header_.joined_at, response->joined_at) != 0) {
    spdlog::warn("The store at {} lost this proxy's state; resending its counters", address_);
  }
  replica_counters_.mark_all_dirty();
  next_heartbeat_ = {};
  return {};
}

BatchHeader SharedStore::make_next_header(SteadyTime deadline) {
  const bool is_heartbeat = get_steady_time() >= next_heartbeat_;
  if (is_heartbeat) {
    next_heartbeat_ = get_steady_time() + std::min(kHeartbeatInterval, lease_duration_ / 4);
    replica_counters_.remove_expired(get_system_time());
  }
  ++header_.sequence_number;
  header_.deadline = server_time_ + std::chrono::floor<Duration>(deadline - last_response_time_) - kClockMargin;
  header_.lease_duration = is_heartbeat ? lease_duration_ : Duration::zero();
  header_.has_more_counters = replica_counters_.has_dirty_entries();
  return header_;
}

/// Appends pending transactions to `request` and returns their count.
std::size_t SharedStore::prepare_batch(BatchRequestWriter& request) {
  const Time now = get_system_time();
  KeyMap<std::string_view> batch_writes;
  BatchHoldSet holds;
  std::size_t count = 0;
  for (PendingTransaction& pending : pending_) {
    if (count == kMaxBatchTransactions || request.get_bytes().size() > kMaxRequestBytes) break;
    const auto get_cached_record = [&](const Key& key) {
      const std::string_view* batch_value = find_value(batch_writes, key);
      return batch_value == nullptr ? cache_.get(key, now) : *batch_value;
    };
    const auto get_known_usage = [&pending](const Key& key) {
      const QuotaUsage* known_usage = find_value(pending.usages, key);
      return known_usage == nullptr ? std::nullopt : std::optional(*known_usage);
    };
    OptimisticTransaction transaction({std::ref(get_cached_record), std::ref(get_known_usage)}, replica_counters_);
    pending.body(transaction);
    pending.read_write_set = transaction.take_read_write_set();
    if (!holds.try_add(pending.read_write_set)) break;
    request.write_transaction(pending.read_write_set, pending.attempt_count >= kStarvationThreshold);
    for (const auto& [key, write] : pending.read_write_set.writes) batch_writes[key] = write.value;
    ++count;
  }
  return count;
}

void SharedStore::process_response(std::size_t sent_count, const BatchResponse& response) {
  std::vector<PendingTransaction> retries;
  KeyMap<QuotaUsage> usages = response.usages;
  for (const CommitStatus status : std::span(response.statuses).first(sent_count)) {
    PendingTransaction pending = std::move(pending_.front());
    pending_.pop_front();
    const bool is_blocked_barrier = pending.read_write_set.empty() && !retries.empty();
    if (status == CommitStatus::committed && !is_blocked_barrier) {
      commit_locally(pending.read_write_set);
      if (pending.on_complete) pending.on_complete(true);
      continue;
    }
    pending.usages.clear();
    if (status == CommitStatus::deferred) {
      paused_until_ = get_steady_time() + kDeferredRetryDelay;
    } else {
      ++pending.attempt_count;
      for (const auto& [key, delta] : pending.read_write_set.deltas) {
        if (const QuotaUsage* usage = find_value(usages, key)) pending.usages[key] = *usage;
        // Discard the usage, so that a later transaction is not refused for an amount that this one is about to
        // release.
        if (delta.is_ordered && delta.kind == QuotaClaim::Kind::counter) usages.erase(key);
      }
    }
    retries.push_back(std::move(pending));
  }
  pending_.insert(pending_.begin(), std::move_iterator(retries.begin()), std::move_iterator(retries.end()));
  for (const auto& [key, usage] : response.usages) replica_counters_.record_fleet_usage(key, usage);
  cache_records(response.records);
}

void SharedStore::commit_locally(const ReadWriteSet& read_write_set) {
  replica_counters_.commit(read_write_set);
  cache_records(read_write_set.writes);
}

void SharedStore::cache_records(const KeyMap<RecordValue>& records) {
  const Time now = get_system_time();
  for (const auto& [key, record] : records) cache_.put(key, record.value, now + record.lifetime, now);
}

void SharedStore::update_reachability(const Result<>& exchange_result) {
  const bool was_reachable = is_reachable_.exchange(exchange_result.has_value());
  if (!exchange_result) {
    if (was_reachable) spdlog::error("The store at {} is unavailable: {}", address_, exchange_result.error());
    return;
  }
  enqueue_buffered_writes();
  if (std::exchange(has_failed_restore_, false)) is_restore_requested_ = true;
  if (!was_reachable) spdlog::info("The store at {} is available again", address_);
}

void SharedStore::complete_offline(PendingTransaction& pending) {
  const Time now = get_system_time();
  OptimisticTransaction transaction(
      {[&](const Key& key) { return cache_.get(key, now); },
       [this](const Key& key) { return std::optional(replica_counters_.get_last_known_usage(key)); }},
      replica_counters_);
  pending.body(transaction);
  ReadWriteSet read_write_set = transaction.take_read_write_set();
  const bool is_fail_open = pending.outage_mode == OutageMode::fail_open;
  if (!is_fail_open) {
    read_write_set = extract_restorations(read_write_set);
    has_failed_restore_ = has_failed_restore_ || !read_write_set.deltas.empty();
  }
  buffer_writes(read_write_set);
  commit_locally(read_write_set);
  replica_counters_.mark_dirty(read_write_set);
  if (pending.on_complete) pending.on_complete(is_fail_open);
}

void SharedStore::buffer_writes(const ReadWriteSet& read_write_set) {
  const Time now = get_system_time();
  for (const auto& [key, record] : read_write_set.writes) {
    if (buffered_writes_.size() >= kMaxBufferedWrites && !buffered_writes_.contains(key)) continue;
    BufferedWrite& buffered_write =
        buffered_writes_.try_emplace(key, BufferedWrite{.base_version = compute_record_version(cache_.get(key, now))})
            .first->second;
    buffered_write.value = record.value;
    buffered_write.expires_at = now + record.lifetime;
  }
}

/// Queues each buffered write, conditional on no other proxy having changed the record during the outage.
void SharedStore::enqueue_buffered_writes() {
  if (buffered_writes_.empty()) return;
  const SteadyTime submitted_at = pending_.empty() ? get_steady_time() : pending_.front().submitted_at;
  for (auto& entry : std::exchange(buffered_writes_, {})) {
    const auto write_if_unchanged = [key = entry.first, buffered_write = std::move(entry.second)](Transaction& tx) {
      if (compute_record_version(tx.get(key)) != buffered_write.base_version) return;
      tx.put(key, buffered_write.value, buffered_write.expires_at - get_system_time(), Retention::evictable);
    };
    pending_.push_front({write_if_unchanged, {}, OutageMode::fail_closed, submitted_at});
  }
}

}  // namespace loopcurb::store
