#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "loopcurb/core/transaction.hpp"

namespace loopcurb::store {

template <class T>
using KeyMap = boost::unordered_flat_map<Key, T, KeyHash>;

/// A record's version is the fingerprint of its value, so the writer knows it before the server commits.
using RecordVersion = Fingerprint;

inline RecordVersion compute_record_version(std::string_view value) {
  return value.empty() ? 0 : compute_fingerprint(value);
}

/// An empty `value` means that the record is absent.
struct RecordValue {
  std::string value{};
  Duration lifetime{};
};

/// A transaction's change to one counter or bucket. All amounts are zero if it only reads the usage.
struct CounterDelta {
  QuotaClaim::Kind kind = QuotaClaim::Kind::counter;
  std::int64_t limit = 0;
  Time expires_at{};
  std::int64_t min_spent = 0;
  /// Precondition of a hold: the maximum of spent + held before the transaction.
  std::optional<std::int64_t> max_prior_usage{};
  std::int64_t spent = 0;
  std::int64_t held = 0;
  std::int64_t charge_on_expiry = 0;
  std::int64_t restored = 0;
  /// Set by a settle or restore. Later transactions on the counter must not commit before this one.
  bool is_ordered = false;
};

/// The reads, writes and counter changes of one execution of a transaction's body.
struct ReadWriteSet {
  KeyMap<RecordVersion> reads{};
  KeyMap<RecordValue> writes{};
  KeyMap<CounterDelta> deltas{};
  /// The body read a usage that was not cached, so it must be executed again.
  bool needs_usage = false;
  std::optional<std::pair<HoldId, std::vector<QuotaClaim>>> granted_hold{};
  std::vector<HoldId> settled_holds{};

  bool empty() const {
    return reads.empty() && writes.empty() && deltas.empty() && !granted_hold && settled_holds.empty();
  }
};

/// This process's contribution to a counter. The local value is authoritative; the server has a copy.
struct ReplicaCounter {
  std::int64_t prior_spent = 0;  // spent by earlier processes on this data dir
  std::int64_t spent = 0;
  std::int64_t held = 0;
  std::int64_t charge_on_expiry = 0;
  Time expires_at{};
};

}  // namespace loopcurb::store
