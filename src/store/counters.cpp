#include "counters.hpp"

#include <algorithm>
#include <cmath>

namespace loopcurb::store {
namespace {

// Saturation bound for `spent`: above any limit, with headroom before overflow.
constexpr std::int64_t kMaxSpent = std::int64_t{1} << 62;
// Prevents a floating-point error in a refill from rounding the deficit up by one unit.
constexpr double kRefillTolerance = 1e-6;

}  // namespace

double Counters::Bucket::get_deficit(Time now) const {
  const double elapsed_minutes = std::max(0.0, to_seconds(now - updated_at) / 60);
  return std::max(0.0, deficit - elapsed_minutes * static_cast<double>(limit));
}

bool Counters::hold(HoldId id, std::span<const QuotaClaim> claims, Time now) {
  if (holds_.contains(id)) return true;
  if (!std::ranges::all_of(claims,
                           [&](const QuotaClaim& claim) { return is_within_limit(claim, get_usage(claim, now)); }))
    return false;
  auto& held_amounts = holds_[id];
  for (const QuotaClaim& claim : claims) {
    held_amounts.push_back({claim.key, claim.amount});
    if (claim.kind == QuotaClaim::Kind::bucket) {
      consume_tokens(claim, claim.amount, now);
    } else {
      get_or_create_counter(claim).held += claim.amount;
    }
  }
  return true;
}

void Counters::settle(HoldId id, std::span<const QuotaClaim> claims, Time now) {
  const auto hold_entry = holds_.find(id);
  if (hold_entry == holds_.end()) return;
  for (const HeldAmount& held_amount : hold_entry->second) {
    if (Counter* counter = counters_.find(held_amount.key)) counter->usage.held -= held_amount.amount;
  }
  for (const QuotaClaim& claim : claims) {
    if (claim.kind == QuotaClaim::Kind::bucket) {
      const auto held_amount = std::ranges::find(hold_entry->second, claim.key, &HeldAmount::key);
      consume_tokens(claim, claim.amount - (held_amount == hold_entry->second.end() ? 0 : held_amount->amount), now);
    } else {
      QuotaUsage& usage = get_or_create_counter(claim);
      usage.spent = std::min(usage.spent + claim.amount, kMaxSpent);
    }
  }
  holds_.erase(hold_entry);
}

QuotaUsage Counters::get_usage(const QuotaClaim& claim, Time now) {
  if (claim.kind == QuotaClaim::Kind::bucket) {
    const Bucket* bucket = buckets_.find(claim.key);
    if (bucket == nullptr) return {};
    return {.spent = static_cast<std::int64_t>(std::ceil(bucket->get_deficit(now) - kRefillTolerance))};
  }
  const Counter* counter = counters_.find(claim.key);
  const QuotaUsage usage = counter == nullptr ? QuotaUsage{} : counter->usage;
  return {.spent = std::max(usage.spent, claim.min_spent), .held = usage.held};
}

void Counters::restore(const QuotaClaim& claim) {
  QuotaUsage& usage = get_or_create_counter(claim);
  usage.spent = std::max(usage.spent, claim.amount);
}

void Counters::remove_expired(Time now) {
  counters_.sweep_next_shard(
      [now](const Counter& counter) { return counter.usage.held == 0 && counter.expires_at < now; });
  buckets_.sweep_next_shard([now](const Bucket& bucket) { return bucket.get_deficit(now) == 0; });
}

QuotaUsage& Counters::get_or_create_counter(const QuotaClaim& claim) {
  Counter& counter = counters_[claim.key];
  counter.expires_at = std::max(counter.expires_at, claim.expires_at);
  counter.usage.spent = std::max(counter.usage.spent, claim.min_spent);
  return counter.usage;
}

void Counters::consume_tokens(const QuotaClaim& claim, std::int64_t amount, Time now) {
  Bucket& bucket = buckets_[claim.key];
  bucket = {.deficit = std::max(0.0, bucket.get_deficit(now) + static_cast<double>(amount)),
            .limit = claim.limit,
            .updated_at = std::max(bucket.updated_at, now)};
}

}  // namespace loopcurb::store
