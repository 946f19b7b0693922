#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "counters.hpp"
#include "loopcurb/store/store.hpp"
#include "record_log.hpp"

namespace loopcurb::store {

/// An empty `value` erases the record.
struct DurableRecord {
  Key key{};
  std::string value{};
  Time expires_at{};

  static void visit_fields(auto& r, auto&& visitor) { visitor(r.key, r.value, r.expires_at); }
};

/// The single-process store. It implements `Transaction` itself and runs each body under `mutex_`.
class EmbeddedStore final : public Store, private Transaction {
 public:
  using PersistCallback = std::function<void(const DurableRecord&)>;

  EmbeddedStore(Clock clock, RingBuffer evictable_buffer, std::vector<DurableRecord> durable_records,
                PersistCallback persist);

  void transact(TransactionBody body, CompletionCallback on_complete, OutageMode outage_mode) override;
  bool is_healthy() const override { return true; }
  bool is_shared() const override { return false; }

  void release_memory() const { evictable_records_.release_memory(); }

 private:
  std::string_view get(const Key& key) override;
  void put(const Key& key, std::string_view value, Duration lifetime, Retention retention) override;
  void erase(const Key& key) override;
  bool hold(HoldId id, std::span<const QuotaClaim> claims) override { return counters_.hold(id, claims, now_); }
  void settle(HoldId id, std::span<const QuotaClaim> claims) override { counters_.settle(id, claims, now_); }
  QuotaUsage get_usage(const QuotaClaim& claim) override { return counters_.get_usage(claim, now_); }
  void restore(const QuotaClaim& claim) override { counters_.restore(claim); }

  void erase_durable(const Key& key);
  void remove_expired();

  const Clock clock_;
  const PersistCallback persist_;
  std::mutex mutex_;
  Time now_;
  Time last_sweep_time_;
  Counters counters_;
  RecordLog evictable_records_;
  ShardedMap<DurableRecord> durable_records_;
};

}  // namespace loopcurb::store
