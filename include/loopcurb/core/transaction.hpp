#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "loopcurb/core/codec.hpp"
#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/time.hpp"

namespace loopcurb {

/// Identifies a counter, bucket or record. Caller text affects only `name`, so it cannot address another team's keys.
struct Key {
  Fingerprint scope = 0;
  Fingerprint name = 0;

  auto operator<=>(const Key&) const = default;
  static void visit_fields(auto& k, auto&& visit) { visit(k.scope, k.name); }
};

struct KeyHash {
  std::size_t operator()(const Key& key) const noexcept { return key.scope ^ key.name; }
};

inline Key make_key(std::string_view kind, std::string_view team, Fingerprint name) {
  return {compute_fingerprint(team, compute_fingerprint(kind)), name};
}

inline Key make_key(std::string_view kind, std::string_view team, std::string_view name) {
  return make_key(kind, team, compute_fingerprint(name));
}

/// Requests `amount` units from the counter or token bucket at `key`.
struct QuotaClaim {
  enum class Kind : std::uint8_t {
    /// Granted if spent + held + amount <= limit. Each period has its own key.
    counter,
    /// Has capacity `limit` and refills by `limit` per minute. Granted if it contains min(amount, limit) tokens, so its
    /// balance can become negative.
    bucket,
  };

  Kind kind = Kind::counter;
  Key key{};
  std::int64_t limit = 0;
  std::int64_t amount = 0;
  /// Added to `spent` if the hold expires unsettled: `amount` for money and tokens, 0 for a concurrency slot.
  std::int64_t charge_on_expiry = 0;
  /// The counter may be deleted after this time, once it has no holds.
  Time expires_at{};
  /// The counter's `spent` is first raised to this value, if it is less.
  std::int64_t min_spent = 0;
};

/// For a bucket, `spent` is its deficit from full capacity and `held` is 0.
struct QuotaUsage {
  std::int64_t spent = 0;
  std::int64_t held = 0;
};

inline bool is_within_limit(const QuotaClaim& claim, const QuotaUsage& usage) {
  const bool is_bucket = claim.kind == QuotaClaim::Kind::bucket;
  return usage.spent + usage.held + (is_bucket ? std::min(claim.amount, claim.limit) : claim.amount) <= claim.limit;
}

using HoldId = std::uint64_t;

enum class Retention : std::uint8_t {
  /// May be evicted before it expires, oldest first, when the store reaches its size limit.
  evictable,
  /// Never evicted. The writer of such records must bound their number.
  durable,
};

/// Policy's view of the store: one atomic transaction. A shared store may run the same policy function several times
/// until it has read current values. Only the last run's effects are committed, so the function must overwrite its
/// results and have no other side effects.
class Transaction {
 public:
  virtual ~Transaction() = default;

  /// Empty if absent or expired. Valid until the next `put` or `erase`.
  virtual std::string_view get(const Key& key) = 0;
  virtual void put(const Key& key, std::string_view value, Duration lifetime, Retention retention) = 0;
  virtual void erase(const Key& key) = 0;

  /// Grants all claims or none. At most one hold is granted in a transaction, and no key appears twice in it.
  virtual bool hold(HoldId id, std::span<const QuotaClaim> claims) = 0;

  /// Ends a hold of this process. `claims` are the held claims with their actual amounts, which replace the held
  /// amounts even if they are larger. Idempotent.
  virtual void settle(HoldId id, std::span<const QuotaClaim> claims) = 0;

  /// Needs a round trip with a shared store; `hold` alone does not.
  virtual QuotaUsage get_usage(const QuotaClaim& claim) = 0;

  /// Declares that this process's data directory has spent a total of `claim.amount` on the counter. Never lowers it.
  virtual void restore(const QuotaClaim& claim) = 0;

  template <class T>
  std::optional<T> load(const Key& key) {
    const std::string_view bytes = get(key);
    return bytes.empty() ? std::nullopt : decode<T>(bytes);
  }

  template <class T>
  void save(const Key& key, const T& value, Duration lifetime, Retention retention = Retention::evictable) {
    put(key, encode(value), lifetime, retention);
  }
};

}  // namespace loopcurb
