#include "record_log.hpp"

#include <cstring>
#include <utility>

namespace loopcurb::store {
namespace {

/// Precedes the value in an entry. An entry with an empty value erases the record.
struct RecordHeader {
  Key key{};
  Time expires_at{};
};

RecordHeader read_record_header(std::string_view entry) {
  RecordHeader header;
  std::memcpy(&header, entry.data(), sizeof header);
  return header;
}

// Capacity to append one record and relocate another.
constexpr std::size_t kMinFreeBytes = 2 * RingBuffer::get_entry_size(RecordLog::kLimits.max_payload_size);
// While live records total at most this, the buffer is mostly superseded versions and no live record is evicted.
constexpr std::size_t kMaxLiveBytes = RecordLog::kLimits.capacity / 2;
// Bytes reclaimed per byte written. Reclaiming starts early and is incremental, which bounds the latency of a write.
constexpr std::size_t kReclaimRatio = 4;
constexpr std::size_t kTargetFreeBytes = kMinFreeBytes + kMaxLiveBytes / kReclaimRatio;

}  // namespace

RecordLog::RecordLog(RingBuffer ring) : ring_(std::move(ring)) {
  RingBuffer::Position position = ring_.get_tail();
  while (const auto entry = ring_.read_checked(position)) {
    update_index(read_record_header(*entry).key, position, entry->size());
    position += RingBuffer::get_entry_size(entry->size());
  }
  ring_.set_head(position);
  evict_records(0, Time{});
  release_memory();
}

std::string_view RecordLog::get(const Key& key, Time now) {
  const EntryLocation* location = locations_.find(key);
  if (location == nullptr) return {};
  const std::string_view entry = ring_.read_unchecked(location->position);
  return read_record_header(entry).expires_at > now ? entry.substr(sizeof(RecordHeader)) : std::string_view();
}

void RecordLog::put(const Key& key, std::string_view value, Time expires_at, Time now) {
  if (value.size() > kMaxValueBytes) value = {};
  const RecordHeader header{key, expires_at};
  const RingBuffer::Position position = ring_.append({reinterpret_cast<const char*>(&header), sizeof header}, value);
  update_index(key, position, sizeof header + value.size());
  evict_records(RingBuffer::get_entry_size(sizeof header + value.size()), now);
}

void RecordLog::erase(const Key& key, Time now) {
  if (locations_.find(key) != nullptr) put(key, {}, now, now);
}

void RecordLog::update_index(const Key& key, RingBuffer::Position position, std::size_t payload_size) {
  EntryLocation& location = locations_[key];
  live_bytes_ -= location.total_size;
  location = {static_cast<std::uint32_t>(position),
              static_cast<std::uint32_t>(RingBuffer::get_entry_size(payload_size))};
  live_bytes_ += location.total_size;
}

void RecordLog::evict_records(std::size_t written_bytes, Time now) {
  for (std::size_t reclaimed_bytes = 0;
       reclaimed_bytes < kReclaimRatio * written_bytes && ring_.get_free_bytes() < kTargetFreeBytes;) {
    reclaimed_bytes += reclaim_oldest_entry(live_bytes_ <= kMaxLiveBytes, now);
  }
  while (ring_.get_free_bytes() < kMinFreeBytes) reclaim_oldest_entry(false, now);
}

/// Frees the oldest entry and returns its size. A live record is moved to the head if `may_relocate`, otherwise
/// evicted.
std::size_t RecordLog::reclaim_oldest_entry(bool may_relocate, Time now) {
  const RingBuffer::Position position = ring_.get_tail();
  const std::string_view entry = ring_.read_unchecked(position);
  const std::size_t total_size = RingBuffer::get_entry_size(entry.size());
  const RecordHeader header = read_record_header(entry);
  EntryLocation* location = locations_.find(header.key);
  if (location != nullptr && location->position == static_cast<std::uint32_t>(position)) {
    if (may_relocate && header.expires_at > now) {
      location->position = static_cast<std::uint32_t>(ring_.append(entry));
    } else {
      locations_.erase(header.key);
      live_bytes_ -= total_size;
    }
  }
  ring_.set_tail(position + total_size);
  ring_.prefetch(position + total_size);
  return total_size;
}

}  // namespace loopcurb::store
