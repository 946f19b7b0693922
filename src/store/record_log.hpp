#pragma once

#include <cstddef>
#include <string_view>

#include "ring_buffer.hpp"
#include "sharded_map.hpp"

namespace loopcurb::store {

/// Stores the evictable records in a memory-mapped ring buffer, which is both their cache and their file. A write is
/// one append and evicts the oldest records as needed.
class RecordLog {
 public:
  static constexpr RingBuffer::Limits kLimits{.capacity = 32U << 20U, .max_payload_size = 1U << 20U};
  static constexpr std::size_t kMaxValueBytes = kLimits.max_payload_size - sizeof(Key) - sizeof(Time);

  /// Indexes the records already in `ring`.
  explicit RecordLog(RingBuffer ring);

  std::string_view get(const Key& key, Time now);
  /// A `value` larger than `kMaxValueBytes` erases the record.
  void put(const Key& key, std::string_view value, Time expires_at, Time now);
  void erase(const Key& key, Time now);

  void release_memory() const { ring_.release_memory(); }

 private:
  struct EntryLocation {
    std::uint32_t position = 0;  // the low 32 bits, which suffice to address an entry
    std::uint32_t total_size = 0;
  };

  void update_index(const Key& key, RingBuffer::Position position, std::size_t payload_size);
  void evict_records(std::size_t written_bytes, Time now);
  std::size_t reclaim_oldest_entry(bool may_relocate, Time now);

  RingBuffer ring_;
  ShardedMap<EntryLocation> locations_;
  std::size_t live_bytes_ = 0;
};

}  // namespace loopcurb::store
