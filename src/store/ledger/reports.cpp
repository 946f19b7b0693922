#include "ledger/reports.hpp"

#include <algorithm>
#include <tuple>

#include "ledger/rollups.hpp"

namespace loopcurb::store {
namespace {

Interval get_filter_period(const LedgerFilter& filter) {
  constexpr Time kMaxQueryTime = std::chrono::sys_days(std::chrono::year(9999) / 1 / 1);
  return {std::clamp(filter.since.value_or(Time{}), Time{}, kMaxQueryTime),
          std::clamp(filter.until.value_or(kMaxQueryTime), Time{}, kMaxQueryTime)};
}

/// Returns a visitor that forwards the rows matching `filter.team` and `filter.agent` to `visitor`.
TotalsVisitor make_filtering_visitor(const LedgerFilter& filter, auto visitor) {
  return [&filter, visitor](const Totals& row) {
    if ((filter.team.empty() || row.team == filter.team) && (filter.agent.empty() || row.agent == filter.agent)) {
      visitor(row);
    }
  };
}

/// Returns the smallest step count that at least `percent` of the `run_count` runs did not exceed.
std::int64_t compute_steps_percentile(const Totals& totals, std::int64_t run_count, std::int64_t percent) {
  std::int64_t cumulative_runs = 0;
  for (const Totals::StepBin& bin : totals.step_bins) {
    cumulative_runs += bin.runs;
    if (run_count > 0 && cumulative_runs * 100 >= run_count * percent) return bin.step;
  }
  return 0;
}

ReportRow make_report_row(const Totals& totals) {
  ReportRow row{.team = totals.team,
                .name = totals.name,
                .calls = totals.calls,
                .refused_calls = totals.refused_calls,
                .observed_calls = totals.observed_calls,
                .estimated_calls = totals.estimated_calls,
                .unpriced_calls = totals.unpriced_calls,
                .usage = {.input = totals.input,
                          .cache_read = totals.cache_read,
                          .cache_write = totals.cache_write,
                          .output = totals.output},
                .cost = totals.cost,
                .cache_savings = totals.cache_savings,
                .runs_at_max_steps = totals.runs_at_max_steps};
  for (const Totals::CacheBreakBin& bin : totals.cache_break_bins) row.cache_break_cost += bin.cost;
  for (const Totals::StepBin& bin : totals.step_bins) row.runs += bin.runs;
  row.median_steps = compute_steps_percentile(totals, row.runs, 50);
  row.p99_steps = compute_steps_percentile(totals, row.runs, 99);
  return row;
}

}  // namespace

std::vector<ReportRow> ReportBuilder::build_grouped_report(Grouping grouping, const LedgerFilter& filter) {
  TotalsTable groups;
  const auto add_to_group = [&](const Totals& row) {
    const std::string& group = grouping == Grouping::team    ? row.team
                               : grouping == Grouping::agent ? row.agent
                                                             : row.name;
    groups.get_or_create_row(grouping == Grouping::model ? std::string_view() : row.team, {}, group).add(row);
  };
  const Breakdown breakdown = grouping == Grouping::user ? Breakdown::user : Breakdown::model;
  visit_totals(database_, {breakdown, get_filter_period(filter)}, now_, make_filtering_visitor(filter, add_to_group));

  std::vector<ReportRow> rows;
  rows.reserve(groups.get_rows().size());
  for (const Totals& group : groups.get_rows()) {
    if (ReportRow row = make_report_row(group); row.calls > 0 || row.runs > 0) rows.push_back(std::move(row));
  }
  std::ranges::sort(rows, [](const ReportRow& a, const ReportRow& b) {
    return std::tie(b.cost, a.team, a.name) < std::tie(a.cost, b.team, b.name);
  });
  return rows;
}

std::vector<ReportRow> ReportBuilder::build_interval_report(const LedgerFilter& filter,
                                                            const std::vector<Interval>& intervals) {
  std::vector<ReportRow> rows;
  for (const Interval& interval : intervals) {
    Totals sum;
    const Interval filter_period = get_filter_period(filter);
    const Interval period{std::max(interval.begin, filter_period.begin), std::min(interval.end, filter_period.end)};
    if (period.begin < period.end) {
      visit_totals(database_, {.period = period}, now_,
                   make_filtering_visitor(filter, [&](const Totals& row) { sum.add(row); }));
    }
    rows.emplace_back(make_report_row(sum)).begin = interval.begin;
  }
  return rows;
}

std::vector<CacheBreakRow> ReportBuilder::build_cache_break_report(const LedgerFilter& filter) {
  TotalsTable agents;
  visit_totals(database_, {.period = get_filter_period(filter)}, now_,
               make_filtering_visitor(
                   filter, [&](const Totals& row) { agents.get_or_create_row(row.team, row.agent, {}).add(row); }));
  std::vector<CacheBreakRow> rows;
  for (const Totals& agent : agents.get_rows()) {
    for (const Totals::CacheBreakBin& bin : agent.cache_break_bins) {
      if (bin.count > 0) rows.push_back({agent.team, agent.agent, bin.cause, bin.count, agent.steps, bin.cost});
    }
  }
  std::ranges::sort(rows, [](const CacheBreakRow& a, const CacheBreakRow& b) {
    return std::tie(b.cost, a.team, a.agent, a.cause) < std::tie(a.cost, b.team, b.agent, b.cause);
  });
  return rows;
}

MaxStepsSimulation ReportBuilder::simulate_max_steps(const LedgerFilter& filter, std::int64_t max_steps) {
  MaxStepsSimulation simulation;
  visit_totals(database_, {.period = get_filter_period(filter)}, now_,
               make_filtering_visitor(filter, [&](const Totals& row) {
                 for (const Totals::StepBin& bin : row.step_bins) {
                   simulation.runs += bin.runs;
                   simulation.cost += bin.cost;
                   if (bin.step <= max_steps) continue;
                   simulation.truncated_runs += bin.runs;
                   simulation.saved_cost += bin.cost;
                 }
               }));
  return simulation;
}

}  // namespace loopcurb::store
