#pragma once

#include <functional>

#include "fleet/replica_counters.hpp"

namespace loopcurb::store {

/// One execution of a transaction's body against cached state. It modifies nothing and records a `ReadWriteSet`.
class OptimisticTransaction final : public Transaction {
 public:
  struct CachedState {
    /// An uncached record is treated as absent.
    std::function<std::string_view(const Key&)> get_record;
    /// A claim whose usage is not cached is assumed to be within its limit.
    std::function<std::optional<QuotaUsage>(const Key&)> get_usage;
  };

  OptimisticTransaction(CachedState cached_state, const ReplicaCounters& replica_counters)
      : cached_state_(std::move(cached_state)), replica_counters_(replica_counters) {}

  ReadWriteSet take_read_write_set() { return std::move(read_write_set_); }

  std::string_view get(const Key& key) override;
  void put(const Key& key, std::string_view value, Duration lifetime, Retention retention) override;
  void erase(const Key& key) override { read_write_set_.writes[key] = {}; }
  bool hold(HoldId id, std::span<const QuotaClaim> claims) override;
  void settle(HoldId id, std::span<const QuotaClaim> claims) override;
  QuotaUsage get_usage(const QuotaClaim& claim) override;
  void restore(const QuotaClaim& claim) override;

 private:
  CounterDelta& get_or_create_delta(const QuotaClaim& claim);
  std::optional<QuotaUsage> get_cached_usage(const QuotaClaim& claim);
  const std::vector<QuotaClaim>* find_open_hold(HoldId id) const;

  CachedState cached_state_;
  const ReplicaCounters& replica_counters_;
  ReadWriteSet read_write_set_;
};

}  // namespace loopcurb::store
