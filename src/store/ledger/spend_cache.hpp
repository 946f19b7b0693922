#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "ledger/rollups.hpp"
#include "loopcurb/store/ledger_queries.hpp"

namespace loopcurb::store {

/// Caches the results of `LedgerQueries::query_spend`, which is called once per budget. A segment contains all teams,
/// so each period is summed once and then updated incrementally.
class SpendCache {
 public:
  /// Runs inside the caller's transaction.
  std::vector<Spend> query_spend(Database& database, const TotalsQuery& query, const std::string& team,
                                 const std::string& agent, Time now);

  void remove_expired(Time now);

 private:
  struct PeriodTotals {
    TotalsQuery query;
    Time created_at;
    SegmentId last_segment = 0;
    std::map<std::string, TotalsTable> teams{};
  };

  std::list<PeriodTotals> periods_;
};

}  // namespace loopcurb::store
