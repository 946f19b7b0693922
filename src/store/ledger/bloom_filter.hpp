#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "loopcurb/core/hash.hpp"

/// Each block has a Bloom filter (column `tags`) of its calls' field values. A query uses it to skip the block unread,
/// at a small fraction of the per-call cost of SQL indexes.
namespace loopcurb::store {

enum class BloomField : std::uint8_t { team, agent, user, session, run, model, tool, outcome, approval };

inline constexpr std::size_t kBloomFilterBytes = 1024;

class BloomKey {
 public:
  BloomKey(BloomField field, std::string_view value)
      : hash_(combine_fingerprints(std::to_underlying(field), compute_fingerprint(value))) {}

  void add_to(std::string& bloom_filter) const {
    for (unsigned hash_index = 0; hash_index < kHashCount; ++hash_index) {
      char& byte = bloom_filter[get_bit_index(hash_index) / 8];
      byte = static_cast<char>(static_cast<unsigned char>(byte) | get_bit_mask(hash_index));
    }
  }

  bool may_be_in(std::string_view bloom_filter) const {
    for (unsigned hash_index = 0; hash_index < kHashCount && bloom_filter.size() == kBloomFilterBytes; ++hash_index) {
      if ((static_cast<unsigned char>(bloom_filter[get_bit_index(hash_index) / 8]) & get_bit_mask(hash_index)) == 0)
        return false;
    }
    return true;
  }

 private:
  static constexpr unsigned kHashCount = 4;

  std::size_t get_bit_index(unsigned hash_index) const {
    return (hash_ >> (16 * hash_index)) % (8 * kBloomFilterBytes);
  }
  unsigned get_bit_mask(unsigned hash_index) const { return 1U << (get_bit_index(hash_index) % 8); }

  Fingerprint hash_;
};

}  // namespace loopcurb::store
