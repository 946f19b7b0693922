#include "fleet/replica_counters.hpp"

#include <algorithm>

namespace loopcurb::store {
namespace {

bool modifies_replica_counter(const CounterDelta& delta) {
  return delta.kind == QuotaClaim::Kind::counter && (delta.max_prior_usage || delta.is_ordered);
}

}  // namespace

void ReplicaCounters::commit(const ReadWriteSet& read_write_set) {
  for (const auto& [key, delta] : read_write_set.deltas) {
    if (!modifies_replica_counter(delta)) continue;
    ReplicaCounter& counter = get_or_create_entry(key, delta.expires_at).counter;
    counter.spent += delta.spent;
    counter.held += delta.held;
    counter.charge_on_expiry += delta.charge_on_expiry;
    counter.prior_spent = std::max(counter.prior_spent, delta.restored - counter.spent);
  }
  if (read_write_set.granted_hold) holds_.insert(*read_write_set.granted_hold);
  for (const HoldId id : read_write_set.settled_holds) holds_.erase(id);
}

const std::vector<QuotaClaim>* ReplicaCounters::find_hold(HoldId id) const {
  const auto iterator = holds_.find(id);
  return iterator == holds_.end() ? nullptr : &iterator->second;
}

void ReplicaCounters::record_fleet_usage(const Key& key, QuotaUsage usage) {
  if (Entry* entry = entries_.find(key)) {
    entry->other_replicas = {usage.spent - entry->counter.prior_spent - entry->counter.spent,
                             usage.held - entry->counter.held};
  }
}

QuotaUsage ReplicaCounters::get_last_known_usage(const Key& key) {
  const Entry* entry = entries_.find(key);
  if (entry == nullptr) return {};
  return {entry->other_replicas.spent + entry->counter.prior_spent + entry->counter.spent,
          entry->other_replicas.held + entry->counter.held};
}

void ReplicaCounters::mark_dirty(const Key& key, Time expires_at) {
  if (!std::exchange(get_or_create_entry(key, expires_at).is_dirty, true)) dirty_keys_.push_back(key);
}

void ReplicaCounters::mark_dirty(const ReadWriteSet& read_write_set) {
  for (const auto& [key, delta] : read_write_set.deltas) {
    if (modifies_replica_counter(delta)) mark_dirty(key, delta.expires_at);
  }
}

void ReplicaCounters::mark_all_dirty() {
  entries_.for_each([this](const Key& key, Entry& entry) {
    if (!std::exchange(entry.is_dirty, true)) dirty_keys_.push_back(key);
  });
}

std::vector<std::pair<Key, ReplicaCounter>> ReplicaCounters::take_dirty_entries(std::size_t limit) {
  std::vector<std::pair<Key, ReplicaCounter>> dirty_entries;
  for (; !dirty_keys_.empty() && dirty_entries.size() < limit; dirty_keys_.pop_back()) {
    Entry& entry = entries_[dirty_keys_.back()];
    entry.is_dirty = false;
    dirty_entries.emplace_back(dirty_keys_.back(), entry.counter);
  }
  return dirty_entries;
}

void ReplicaCounters::remove_expired(Time now) {
  entries_.sweep_next_shard([now](const Entry& entry) {
    return !entry.is_dirty && entry.counter.held == 0 && entry.counter.expires_at < now;
  });
}

ReplicaCounters::Entry& ReplicaCounters::get_or_create_entry(const Key& key, Time expires_at) {
  Entry& entry = entries_[key];
  entry.counter.expires_at = std::max(entry.counter.expires_at, expires_at);
  return entry;
}

}  // namespace loopcurb::store
