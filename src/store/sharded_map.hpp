#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>

#include "loopcurb/core/transaction.hpp"

namespace loopcurb::store {

/// A hash map split into `kShardCount` shards, which bounds the pause of a rehash or a sweep.
template <class T>
class ShardedMap {
 public:
  static constexpr std::size_t kShardCount = 32;

  T* find(const Key& key) {
    Shard& shard = get_shard(key);
    const auto iterator = shard.find(key);
    return iterator == shard.end() ? nullptr : &iterator->second;
  }

  T& operator[](const Key& key) { return get_shard(key)[key]; }
  bool erase(const Key& key) { return get_shard(key).erase(key) != 0; }

  void for_each(auto&& visitor) {
    for (Shard& shard : shards_) {
      for (auto& [key, value] : shard) visitor(key, value);
    }
  }

  /// Erases the values for which `is_stale` is true from one shard. Successive calls visit the shards round-robin.
  void sweep_next_shard(auto&& is_stale) {
    boost::unordered::erase_if(shards_[sweep_count_++ % kShardCount],
                               [&](auto& entry) { return is_stale(entry.second); });
  }

 private:
  using Shard = boost::unordered_flat_map<Key, T, KeyHash>;

  Shard& get_shard(const Key& key) { return shards_[KeyHash{}(key) % kShardCount]; }

  std::array<Shard, kShardCount> shards_;
  std::size_t sweep_count_ = 0;
};

}  // namespace loopcurb::store
