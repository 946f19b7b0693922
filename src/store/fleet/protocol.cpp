#include "fleet/protocol.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

namespace loopcurb::store {
namespace {

static_assert(std::endian::native == std::endian::little,
              "the protocol sends numbers in native byte order, which must be little-endian");

using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr std::size_t kHexDigits = 16;

// Lua numbers are doubles. They are sent in binary, because Lua's text conversion rounds to 14 digits.
double to_lua_number(std::integral auto number) { return static_cast<double>(number); }
double to_lua_number(double number) { return number; }
double to_lua_number(Duration duration) { return std::ceil(Milliseconds(duration).count()); }
double to_lua_number(Time time) { return to_lua_number(time.time_since_epoch()); }

class BatchResponseReader {
 public:
  explicit BatchResponseReader(std::string_view bytes) : remaining_(bytes) {}

  bool is_valid() const { return is_valid_; }
  bool is_at_end() const { return remaining_.empty(); }

  std::string_view read_bytes(std::size_t size) {
    is_valid_ = is_valid_ && size <= remaining_.size();
    const std::string_view result = remaining_.substr(0, size);
    remaining_.remove_prefix(result.size());
    return result;
  }

  std::int64_t read_number() {
    constexpr double kMaxMagnitude = 0x1p61;
    double value = 0;
    read_bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return std::llround(std::clamp(value, -kMaxMagnitude, kMaxMagnitude));
  }

  Key read_key() { return {read_hex(), read_hex()}; }

 private:
  std::uint64_t read_hex() {
    const std::string_view digits = read_bytes(kHexDigits);
    std::uint64_t value = 0;
    std::from_chars(digits.begin(), digits.end(), value, 16);
    return value;
  }

  std::string_view remaining_;
  bool is_valid_ = true;
};

}  // namespace

void BatchRequestWriter::write_numbers(auto... values) {
  const std::array converted{to_lua_number(values)...};
  bytes_.append(reinterpret_cast<const char*>(converted.data()), sizeof converted);
}

void BatchRequestWriter::write_hex(std::uint64_t value) {
  fmt::format_to(std::back_inserter(bytes_), "{:016x}", value);
}

void BatchRequestWriter::write_tagged_key(char tag, const Key& key) {
  bytes_ += tag;
  write_hex(key.scope);
  write_hex(key.name);
}

BatchRequestWriter::BatchRequestWriter(const BatchHeader& header) {
  write_hex(header.replica_id);
  write_hex(header.process_id);
  write_numbers(header.sequence_number, header.last_acknowledged, header.joined_at, header.deadline,
                header.lease_duration, header.has_more_counters);
}

void BatchRequestWriter::write_counter(const Key& key, const ReplicaCounter& counter) {
  write_tagged_key('s', key);
  write_numbers(counter.prior_spent, counter.spent, counter.held, counter.charge_on_expiry, counter.expires_at);
}

void BatchRequestWriter::write_transaction(const ReadWriteSet& read_write_set, bool is_starving) {
  const auto append_version = [this](RecordVersion version) {
    bytes_.append(reinterpret_cast<const char*>(&version), sizeof version);
  };
  for (const auto& [key, version] : read_write_set.reads) {
    write_tagged_key('r', key);
    append_version(version);
  }
  for (const auto& [key, record] : read_write_set.writes) {
    write_tagged_key('w', key);
    write_numbers(record.lifetime, sizeof(RecordVersion) + record.value.size());
    append_version(compute_record_version(record.value));
    bytes_ += record.value;
  }
  for (const auto& [key, delta] : read_write_set.deltas) {
    const double max_prior_usage =
        delta.max_prior_usage ? to_lua_number(*delta.max_prior_usage) : std::numeric_limits<double>::infinity();
    if (delta.kind == QuotaClaim::Kind::bucket) {
      write_tagged_key('b', key);
      write_numbers(max_prior_usage, delta.spent, delta.limit);
    } else {
      write_tagged_key('c', key);
      write_numbers(max_prior_usage, delta.spent, delta.held, delta.charge_on_expiry, delta.min_spent, delta.restored,
                    delta.expires_at, delta.is_ordered);
    }
  }
  bytes_ += 't';
  write_numbers(read_write_set.needs_usage, is_starving);
}

std::optional<BatchResponse> BatchResponse::parse(std::string_view bytes) {
  BatchResponseReader reader(bytes);
  BatchResponse response{.joined_at = reader.read_number(),
                         .server_time = Time(std::chrono::milliseconds(reader.read_number()))};
  while (!reader.is_at_end()) {
    const char tag = reader.read_bytes(1).front();
    if (tag == 'v') {
      QuotaUsage& usage = response.usages[reader.read_key()];
      usage = {reader.read_number(), reader.read_number()};
    } else if (tag == 'r') {
      RecordValue& record = response.records[reader.read_key()];
      record.lifetime = std::chrono::milliseconds(reader.read_number());
      record.value = reader.read_bytes(static_cast<std::size_t>(reader.read_number()));
    } else {
      response.statuses.push_back(static_cast<CommitStatus>(tag));
    }
  }
  if (!reader.is_valid()) return std::nullopt;
  return response;
}

}  // namespace loopcurb::store
