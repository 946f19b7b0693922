#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>

#include "sharded_map.hpp"

namespace loopcurb::store {

/// In-memory counters, token buckets and their holds. See `Transaction` for the methods' contracts.
class Counters {
 public:
  bool hold(HoldId id, std::span<const QuotaClaim> claims, Time now);
  void settle(HoldId id, std::span<const QuotaClaim> claims, Time now);
  QuotaUsage get_usage(const QuotaClaim& claim, Time now);
  void restore(const QuotaClaim& claim);

  /// Removes expired counters and full buckets, one shard per call.
  void remove_expired(Time now);

 private:
  struct Counter {
    QuotaUsage usage{};
    Time expires_at{};
  };

  struct Bucket {
    double deficit = 0;
    std::int64_t limit = 0;
    Time updated_at{};

    double get_deficit(Time now) const;
  };

  struct HeldAmount {
    Key key{};
    std::int64_t amount = 0;
  };

  QuotaUsage& get_or_create_counter(const QuotaClaim& claim);
  void consume_tokens(const QuotaClaim& claim, std::int64_t amount, Time now);

  ShardedMap<Counter> counters_;
  ShardedMap<Bucket> buckets_;
  boost::unordered_flat_map<HoldId, boost::container::small_vector<HeldAmount, 8>> holds_;
};

}  // namespace loopcurb::store
