#pragma once

#include <span>
#include <vector>

#include "fleet/read_write_set.hpp"
#include "sharded_map.hpp"

namespace loopcurb::store {

/// This process's spent and held amounts for each counter. An entry is dirty when the server's copy may differ, and is
/// then resent in full, which is idempotent. This one mechanism handles lost responses, late grants, outages, expired
/// leases and server data loss.
class ReplicaCounters {
 public:
  void commit(const ReadWriteSet& read_write_set);
  /// Returns the claims of the unsettled hold `id`, or null.
  const std::vector<QuotaClaim>* find_hold(HoldId id) const;

  void record_fleet_usage(const Key& key, QuotaUsage usage);
  /// Returns the other replicas' last reported usage plus this process's current usage.
  QuotaUsage get_last_known_usage(const Key& key);

  void mark_dirty(const Key& key, Time expires_at);
  void mark_dirty(const ReadWriteSet& read_write_set);
  void mark_all_dirty();
  bool has_dirty_entries() const { return !dirty_keys_.empty(); }
  /// Returns up to `limit` dirty entries for sending, and marks them clean.
  std::vector<std::pair<Key, ReplicaCounter>> take_dirty_entries(std::size_t limit);

  void remove_expired(Time now);

 private:
  struct Entry {
    ReplicaCounter counter{};
    QuotaUsage other_replicas{};
    bool is_dirty = false;
  };

  Entry& get_or_create_entry(const Key& key, Time expires_at);

  ShardedMap<Entry> entries_;
  std::vector<Key> dirty_keys_;
  boost::unordered_flat_map<HoldId, std::vector<QuotaClaim>> holds_;
};

}  // namespace loopcurb::store
