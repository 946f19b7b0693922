#pragma once

#include "provider/bounded_cache.hpp"
#include "provider/call.hpp"

namespace loopcurb::sim {

/// Simulates the providers' prompt caches, following their published rules.
class PromptCache {
 public:
  /// Returns the input usage of `call`. Reads its longest cached prefix and writes the prefixes that it marks.
  Usage compute_usage(const Call& call, Time now);

 private:
  /// The prompt up to and including one block.
  struct Prefix {
    Fingerprint key;
    std::int64_t tokens;
  };
  struct Entry {
    Time expires_at;
    Duration ttl;
  };

  static std::vector<Prefix> compute_prefixes(const Call& call);
  void apply_explicit_caching(const Call& call, std::span<const Prefix> prefixes, Time now, Usage& usage);
  void apply_automatic_caching(const Call& call, std::span<const Prefix> prefixes, Time now, Usage& usage);
  std::int64_t find_cached_tokens(std::span<const Block> blocks, std::span<const Prefix> prefixes, Time now);
  /// A hit renews the entry's TTL.
  bool read_entry(const Prefix& prefix, Time now);
  void write_entry(const Prefix& prefix, Duration ttl, Time now);

  BoundedCache<Fingerprint, Entry> entries_{100'000};
};

}  // namespace loopcurb::sim
