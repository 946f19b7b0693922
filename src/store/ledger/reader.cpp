#include "ledger/reader.hpp"

#include "ledger/lists.hpp"
#include "ledger/reports.hpp"

namespace loopcurb::store {

auto LedgerReader::run_snapshot_query(const auto& query) {
  const std::scoped_lock lock(mutex_);
  spend_cache_.remove_expired(clock_());
  auto result = catch_database_error([&] { return database_.run_read_transaction(query); });
  database_.release_memory();
  return result;
}

/// For operator queries. Ignores a sync error (full disk, unreachable store), because stale results are still useful.
auto LedgerReader::run_fleet_query(const auto& query) {
  std::ignore = sync_(QueryScope::fleet);
  return run_snapshot_query(query);
}

/// For queries that enforcement depends on. Fails on a sync error, because the result must be complete.
auto LedgerReader::run_local_query(const auto& query) {
  const Result<> sync_result = sync_(QueryScope::local);
  return sync_result ? run_snapshot_query(query) : std::unexpected(sync_result.error());
}

Result<Page<CallRecord>> LedgerReader::query_calls(const LedgerFilter& filter) {
  return run_fleet_query([&] { return list_calls(database_, filter); });
}

Result<Page<RunSummary>> LedgerReader::query_runs(const LedgerFilter& filter) {
  return run_fleet_query([&] { return list_runs(database_, filter); });
}

Result<Page<AuditEntry>> LedgerReader::query_tool_calls(const LedgerFilter& filter) {
  return run_fleet_query([&] { return list_tool_calls(database_, filter); });
}

Result<std::vector<ReportRow>> LedgerReader::query_report(Grouping grouping, const LedgerFilter& filter,
                                                          const std::vector<Interval>& intervals) {
  return run_fleet_query([&] {
    ReportBuilder reports(database_, clock_());
    return grouping == Grouping::interval ? reports.build_interval_report(filter, intervals)
                                          : reports.build_grouped_report(grouping, filter);
  });
}

Result<std::vector<CacheBreakRow>> LedgerReader::query_cache_breaks(const LedgerFilter& filter) {
  return run_fleet_query([&] { return ReportBuilder(database_, clock_()).build_cache_break_report(filter); });
}

Result<MaxStepsSimulation> LedgerReader::simulate_max_steps(const LedgerFilter& filter, std::int64_t max_steps) {
  return run_fleet_query([&] { return ReportBuilder(database_, clock_()).simulate_max_steps(filter, max_steps); });
}

Result<std::vector<Spend>> LedgerReader::query_spend(const std::string& team, const std::string& agent, Interval period,
                                                     bool per_user) {
  const TotalsQuery query{per_user ? Breakdown::user : Breakdown::model, period, true};
  return run_local_query([&] { return spend_cache_.query_spend(database_, query, team, agent, clock_()); });
}

Result<std::vector<RunSummary>> LedgerReader::query_idle_runs(Time before, std::size_t limit) {
  return run_local_query([&] { return list_idle_runs(database_, before, limit); });
}

}  // namespace loopcurb::store
