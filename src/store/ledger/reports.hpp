#pragma once

#include "ledger/database.hpp"
#include "loopcurb/store/ledger_queries.hpp"

namespace loopcurb::store {

/// The `LedgerQueries` that aggregate totals. Each runs inside the caller's transaction.
class ReportBuilder {
 public:
  ReportBuilder(Database& database, Time now) : database_(database), now_(now) {}

  std::vector<ReportRow> build_grouped_report(Grouping grouping, const LedgerFilter& filter);
  std::vector<ReportRow> build_interval_report(const LedgerFilter& filter, const std::vector<Interval>& intervals);
  std::vector<CacheBreakRow> build_cache_break_report(const LedgerFilter& filter);
  MaxStepsSimulation simulate_max_steps(const LedgerFilter& filter, std::int64_t max_steps);

 private:
  Database& database_;
  Time now_;
};

}  // namespace loopcurb::store
