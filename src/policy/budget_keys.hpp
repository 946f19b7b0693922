#pragma once

#include <string_view>
#include <utility>

#include "loopcurb/core/budget.hpp"
#include "loopcurb/core/transaction.hpp"

namespace loopcurb::policy {

inline QuotaClaim make_budget_claim(std::string_view team, std::string_view agent, std::string_view user,
                                    const Budget& budget, Interval period, std::int64_t amount) {
  // The key excludes `budget.limit`, so that changing the limit keeps the period's spend.
  Key key = make_key(budget.each_user ? "user-budget" : "budget", team, budget.each_user ? user : "");
  key.scope = combine_fingerprints(compute_fingerprint(agent, key.scope),
                                   std::to_underlying(budget.unit) * 8U + std::to_underlying(budget.per));
  key.scope = combine_fingerprints(key.scope, static_cast<Fingerprint>(period.begin.time_since_epoch().count()));
  // A background response may be settled a day after its period has ended.
  const Time expires_at = period.end + std::chrono::hours(26);
  return {.key = key, .limit = budget.limit, .amount = amount, .charge_on_expiry = amount, .expires_at = expires_at};
}

/// A record at this key marks that the budget has refused a call. The key includes the limit, so changing it clears the
/// mark.
inline Key make_exhausted_key(const QuotaClaim& budget_claim) {
  return {combine_fingerprints(budget_claim.key.scope, static_cast<Fingerprint>(budget_claim.limit)),
          budget_claim.key.name};
}

}  // namespace loopcurb::policy
