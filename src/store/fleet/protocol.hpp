#pragma once

#include <string>
#include <vector>

#include "fleet/read_write_set.hpp"

/// The wire protocol between a proxy and transact.lua, which documents each field.
namespace loopcurb::store {

struct BatchHeader {
  std::uint64_t replica_id = 0;
  std::uint64_t process_id = 0;
  std::int64_t sequence_number = 0;
  std::int64_t last_acknowledged = 0;
  std::int64_t joined_at = 0;
  Time deadline{};
  Duration lease_duration{};  // zero unless this batch renews the lease
  bool has_more_counters = false;
};

class BatchRequestWriter {
 public:
  explicit BatchRequestWriter(const BatchHeader& header);

  void write_counter(const Key& key, const ReplicaCounter& counter);
  void write_transaction(const ReadWriteSet& read_write_set, bool is_starving);
  const std::string& get_bytes() const { return bytes_; }

 private:
  void write_tagged_key(char tag, const Key& key);
  void write_numbers(auto... values);
  void write_hex(std::uint64_t value);

  std::string bytes_;
};

enum class CommitStatus : char {
  committed = 'c',
  conflict = 'a',  // retry with the response's records and usages
  deferred = 'l',  // retry after the fleet has restored its counters
};

struct BatchResponse {
  std::int64_t joined_at = 0;
  Time server_time{};
  std::vector<CommitStatus> statuses{};
  KeyMap<QuotaUsage> usages{};
  KeyMap<RecordValue> records{};

  static std::optional<BatchResponse> parse(std::string_view bytes);
};

}  // namespace loopcurb::store
