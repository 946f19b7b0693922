#include "fleet/optimistic_transaction.hpp"

#include <algorithm>

#include "record_log.hpp"

namespace loopcurb::store {
namespace {

// Caps an unlimited lifetime so that adding it to the current time overflows neither on the server nor in the cache.
constexpr Duration kMaxLifetime = std::chrono::years(100);

}  // namespace

std::string_view OptimisticTransaction::get(const Key& key) {
  if (const auto pending_write = read_write_set_.writes.find(key); pending_write != read_write_set_.writes.end())
    return pending_write->second.value;
  const std::string_view value = cached_state_.get_record(key);
  read_write_set_.reads.try_emplace(key, compute_record_version(value));
  return value;
}

void OptimisticTransaction::put(const Key& key, std::string_view value, Duration lifetime, Retention /*retention*/) {
  const bool is_storable = lifetime > Duration::zero() && value.size() <= RecordLog::kMaxValueBytes;
  RecordValue record{std::string(is_storable ? value : ""), std::min(lifetime, kMaxLifetime)};
  read_write_set_.writes[key] = std::move(record);
}

bool OptimisticTransaction::hold(HoldId id, std::span<const QuotaClaim> claims) {
  if (find_open_hold(id) != nullptr) return true;
  bool is_within_limits = true;
  for (const QuotaClaim& claim : claims) {
    if (const auto usage = get_cached_usage(claim))
      is_within_limits = is_within_limits && is_within_limit(claim, *usage);
  }
  if (!is_within_limits) return false;
  for (const QuotaClaim& claim : claims) {
    CounterDelta& delta = get_or_create_delta(claim);
    const bool is_bucket = claim.kind == QuotaClaim::Kind::bucket;
    delta.max_prior_usage =
        claim.limit - (is_bucket ? std::min(claim.amount, claim.limit) : claim.amount) - delta.spent - delta.held;
    delta.min_spent = std::max(delta.min_spent, claim.min_spent);
    (is_bucket ? delta.spent : delta.held) += claim.amount;
    delta.charge_on_expiry += claim.charge_on_expiry;
  }
  read_write_set_.granted_hold.emplace(id, std::vector(claims.begin(), claims.end()));
  return true;
}

void OptimisticTransaction::settle(HoldId id, std::span<const QuotaClaim> claims) {
  const std::vector<QuotaClaim>* held_claims = find_open_hold(id);
  read_write_set_.settled_holds.push_back(id);
  if (held_claims == nullptr) return;
  for (const QuotaClaim& claim : *held_claims) {
    CounterDelta& delta = get_or_create_delta(claim);
    delta.is_ordered = true;
    delta.charge_on_expiry -= claim.charge_on_expiry;
    if (claim.kind == QuotaClaim::Kind::counter) {
      delta.held -= claim.amount;
    } else if (std::ranges::count(claims, claim.key, &QuotaClaim::key) > 0) {
      delta.spent -= claim.amount;
    }
  }
  for (const QuotaClaim& claim : claims) {
    CounterDelta& delta = get_or_create_delta(claim);
    delta.is_ordered = true;
    delta.min_spent = std::max(delta.min_spent, claim.min_spent);
    delta.spent += claim.amount;
  }
}

QuotaUsage OptimisticTransaction::get_usage(const QuotaClaim& claim) {
  const std::optional<QuotaUsage> usage = get_cached_usage(claim);
  read_write_set_.needs_usage = read_write_set_.needs_usage || !usage;
  return usage.value_or(QuotaUsage{});
}

void OptimisticTransaction::restore(const QuotaClaim& claim) {
  CounterDelta& delta = get_or_create_delta(claim);
  delta.is_ordered = true;
  delta.restored = std::max(delta.restored, claim.amount);
}

CounterDelta& OptimisticTransaction::get_or_create_delta(const QuotaClaim& claim) {
  CounterDelta& delta = read_write_set_.deltas[claim.key];
  delta.kind = claim.kind;
  delta.limit = claim.limit;
  delta.expires_at = std::max(delta.expires_at, claim.expires_at);
  return delta;
}

std::optional<QuotaUsage> OptimisticTransaction::get_cached_usage(const QuotaClaim& claim) {
  const CounterDelta& delta = get_or_create_delta(claim);
  const std::optional<QuotaUsage> prior_usage = cached_state_.get_usage(claim.key);
  if (!prior_usage) return std::nullopt;
  const std::int64_t spent = std::max(prior_usage->spent, delta.min_spent) + delta.spent;
  return QuotaUsage{std::max({spent, claim.min_spent, delta.restored}), prior_usage->held + delta.held};
}

const std::vector<QuotaClaim>* OptimisticTransaction::find_open_hold(HoldId id) const {
  if (std::ranges::count(read_write_set_.settled_holds, id) > 0) return nullptr;
  return read_write_set_.granted_hold && read_write_set_.granted_hold->first == id
             ? &read_write_set_.granted_hold->second
             : replica_counters_.find_hold(id);
}

}  // namespace loopcurb::store
