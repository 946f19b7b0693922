#pragma once

#include <cstdint>
#include <string_view>

#include "loopcurb/core/transaction.hpp"

namespace loopcurb::policy {

/// Saves a record that must not be evicted under load. Each team has at most `kMaxRecordsPerTeam`; a new record
/// replaces the oldest.
template <class T>
void save_bounded_durable_record(Transaction& tx, std::string_view team, const Key& record_key, const T& value,
                                 Duration lifetime) {
  constexpr std::uint64_t kMaxRecordsPerTeam = 20'000;
  if (tx.get(record_key).empty()) {
    const Key count_key = make_key("lasting-count", team, 0);
    const std::uint64_t count = tx.load<std::uint64_t>(count_key).value_or(0);
    const Key slot_key = make_key("lasting", team, combine_fingerprints(1, count % kMaxRecordsPerTeam));
    if (const auto oldest_key = tx.load<Key>(slot_key)) tx.erase(*oldest_key);
    tx.save(slot_key, record_key, lifetime, Retention::durable);
    tx.save(count_key, count + 1, std::chrono::days(31), Retention::durable);
  }
  tx.save(record_key, value, lifetime, Retention::durable);
}

}  // namespace loopcurb::policy
