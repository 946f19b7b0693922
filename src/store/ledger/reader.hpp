#pragma once

#include <functional>
#include <mutex>

#include "ledger/database.hpp"
#include "ledger/spend_cache.hpp"
#include "loopcurb/store/ledger_queries.hpp"

namespace loopcurb::store {

/// Runs queries on a separate connection, so that they never block the writer.
class LedgerReader final : public LedgerQueries {
 public:
  enum class QueryScope : std::uint8_t { local, fleet };
  /// Called before each query to bring the database up to date for the given scope.
  using SyncCallback = std::function<Result<>(QueryScope)>;

  LedgerReader(Database database, Clock clock, SyncCallback sync)
      : database_(std::move(database)), clock_(std::move(clock)), sync_(std::move(sync)) {}

  Result<Page<CallRecord>> query_calls(const LedgerFilter& filter) override;
  Result<Page<RunSummary>> query_runs(const LedgerFilter& filter) override;
  Result<Page<AuditEntry>> query_tool_calls(const LedgerFilter& filter) override;
  Result<std::vector<ReportRow>> query_report(Grouping grouping, const LedgerFilter& filter,
                                              const std::vector<Interval>& intervals) override;
  Result<std::vector<CacheBreakRow>> query_cache_breaks(const LedgerFilter& filter) override;
  Result<MaxStepsSimulation> simulate_max_steps(const LedgerFilter& filter, std::int64_t max_steps) override;
  Result<std::vector<Spend>> query_spend(const std::string& team, const std::string& agent, Interval period,
                                         bool per_user) override;
  Result<std::vector<RunSummary>> query_idle_runs(Time before, std::size_t limit) override;

 private:
  auto run_snapshot_query(const auto& query);
  auto run_fleet_query(const auto& query);
  auto run_local_query(const auto& query);

  std::mutex mutex_;
  Database database_;
  Clock clock_;
  SyncCallback sync_;
  SpendCache spend_cache_;
};

}  // namespace loopcurb::store
