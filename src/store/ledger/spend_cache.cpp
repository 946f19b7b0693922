#include "ledger/spend_cache.hpp"

#include <algorithm>

namespace loopcurb::store {
namespace {

constexpr auto kSpendCacheLifetime = std::chrono::seconds(10);

}  // namespace

std::vector<Spend> SpendCache::query_spend(Database& database, const TotalsQuery& query, const std::string& team,
                                           const std::string& agent, Time now) {
  const auto cached = std::ranges::find_if(periods_, [&](const PeriodTotals& period_totals) {
    return period_totals.query.breakdown == query.breakdown && period_totals.query.period.begin == query.period.begin &&
           period_totals.query.period.end == query.period.end;
  });
  // Move the entry out of the cache while updating it, so that an exception leaves no partial sum.
  PeriodTotals period_totals = cached == periods_.end() ? PeriodTotals{query, now} : std::move(*cached);
  const bool per_user = query.breakdown == Breakdown::user;
  const auto add_row = [&](const Totals& row) {
    period_totals.teams[row.team].get_or_create_row({}, row.agent, per_user ? row.name : std::string_view()).add(row);
  };
  if (cached == periods_.end()) {
    visit_totals(database, query, now, add_row);
  } else {
    periods_.erase(cached);
    visit_totals_after(database, query, period_totals.last_segment, add_row);
  }
  period_totals.last_segment = get_last_segment(database);

  std::map<std::string_view, Spend> spend_by_user;
  if (!per_user) spend_by_user[""];
  for (const Totals& row : periods_.emplace_back(std::move(period_totals)).teams[team].get_rows()) {
    if (!agent.empty() && row.agent != agent) continue;
    Spend& user_spend = spend_by_user[row.name];
    user_spend = {row.name, user_spend.cost + row.cost, user_spend.tokens + row.input + row.output};
  }
  std::vector<Spend> rows;
  rows.reserve(spend_by_user.size());
  for (auto& [user, user_spend] : spend_by_user) rows.push_back(std::move(user_spend));
  return rows;
}

void SpendCache::remove_expired(Time now) {
  periods_.remove_if([now](const PeriodTotals& period_totals) {
    return std::chrono::abs(now - period_totals.created_at) > kSpendCacheLifetime;
  });
}

}  // namespace loopcurb::store
