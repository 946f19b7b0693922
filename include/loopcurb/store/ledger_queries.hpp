#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loopcurb/core/budget.hpp"
#include "loopcurb/core/call_record.hpp"
#include "loopcurb/core/result.hpp"

namespace loopcurb::store {

/// An empty field matches every value.
struct LedgerFilter {
  std::string team{};
  std::string agent{};
  std::string user{};
  std::string session{};
  std::string run{};
  std::string model{};
  std::string tool{};
  std::string outcome{};
  std::optional<Time> since{};
  std::optional<Time> until{};
  std::size_t limit = 100;
  std::string cursor{};
};

/// One page of query results, newest first.
template <class T>
struct Page {
  std::vector<T> items{};
  std::string next_cursor{};  // empty on the last page
};

struct AuditEntry {
  Time time{};
  std::string team{};
  std::string agent{};
  std::string user{};
  std::string session{};
  std::string run{};
  std::int64_t step = 0;
  ToolAudit tool_call{};
};

enum class Grouping : std::uint8_t { team, agent, model, user, interval };

struct ReportRow {
  std::string team{};  // set when grouping by team, agent or user
  std::string name{};  // the team, agent, model or user; empty for `Grouping::interval`
  Time begin{};        // set for `Grouping::interval`
  std::int64_t calls = 0;
  std::int64_t refused_calls = 0;
  std::int64_t observed_calls = 0;  // calls that `mode: observe` would have refused or edited
  std::int64_t estimated_calls = 0;
  std::int64_t unpriced_calls = 0;
  Usage usage{};  // only input, cache_read, cache_write and output are set
  NanoUsd cost = 0;
  NanoUsd cache_savings = 0;
  NanoUsd cache_break_cost = 0;
  std::int64_t runs = 0;
  std::int64_t median_steps = 0;
  std::int64_t p99_steps = 0;
  std::int64_t runs_at_max_steps = 0;
};

struct CacheBreakRow {
  std::string team{};
  std::string agent{};
  CacheCause cause = CacheCause::none;
  std::int64_t breaks = 0;
  std::int64_t steps = 0;  // the agent's total step count, for computing the break rate
  NanoUsd cost = 0;
};

/// The effect that a `max_steps` limit would have had on past runs.
struct MaxStepsSimulation {
  std::int64_t runs = 0;
  std::int64_t truncated_runs = 0;
  NanoUsd cost = 0;
  NanoUsd saved_cost = 0;
};

struct Spend {
  std::string user{};
  NanoUsd cost = 0;
  std::int64_t tokens = 0;
};

/// The ledger's read interface. Thread-safe. Queries block, so they must not run on an event loop. A query sees every
/// earlier write and, with a shared store, the calls of the whole fleet.
class LedgerQueries {
 public:
  /// Opens the ledger in `data_dir`, whether or not a proxy is running on it.
  static Result<std::unique_ptr<LedgerQueries>> open(const std::filesystem::path& data_dir);
  virtual ~LedgerQueries() = default;

  virtual Result<Page<CallRecord>> query_calls(const LedgerFilter& filter) = 0;
  /// Includes a run whose first call is still open.
  virtual Result<Page<RunSummary>> query_runs(const LedgerFilter& filter) = 0;
  virtual Result<Page<AuditEntry>> query_tool_calls(const LedgerFilter& filter) = 0;

  /// Uses only `team`, `agent`, `since` and `until` of `filter`. `Grouping::interval` returns one row per element of
  /// `intervals`, whose bounds must be multiples of 1 minute within the last two days and of 15 minutes before that.
  virtual Result<std::vector<ReportRow>> query_report(Grouping grouping, const LedgerFilter& filter,
                                                      const std::vector<Interval>& intervals) = 0;
  virtual Result<std::vector<CacheBreakRow>> query_cache_breaks(const LedgerFilter& filter) = 0;
  virtual Result<MaxStepsSimulation> simulate_max_steps(const LedgerFilter& filter, std::int64_t max_steps) = 0;

  /// Returns the spend of this data dir's calls in `period`: one row, or one row per user if `per_user`. An empty
  /// `agent` selects the whole team.
  virtual Result<std::vector<Spend>> query_spend(const std::string& team, const std::string& agent, Interval period,
                                                 bool per_user) = 0;
  /// Returns up to `limit` runs served by this data dir that are `running` and have `last_seen` < `before`, oldest
  /// first.
  virtual Result<std::vector<RunSummary>> query_idle_runs(Time before, std::size_t limit) = 0;
};

}  // namespace loopcurb::store
