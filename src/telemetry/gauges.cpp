#include "gauges.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <map>

#include "family.hpp"
#include "logs.hpp"
#include "loopcurb/core/money.hpp"

namespace loopcurb::telemetry {
namespace {

using MetricFamilies = std::vector<prometheus::MetricFamily>;

const Time kProcessStart = get_system_time();

std::int64_t to_unix_seconds(Time time) { return std::chrono::system_clock::to_time_t(time); }

void add_single_sample(MetricFamilies& families, const MetricDefinition& definition, std::int64_t amount,
                       Labels labels = {}) {
  families.push_back(make_metric_family(definition));
  families.back().metric.push_back(make_sample(definition, labels, amount));
}

void add_gauge(MetricFamilies& families, std::string_view metric, std::string_view help, std::int64_t amount) {
  add_single_sample(families, {metric, MetricType::Gauge, help}, amount);
}

void add_budget_amounts(MetricFamilies& families, const std::vector<BudgetStatus>& budgets, Unit unit) {
  const auto add_family = [&](std::string_view part, std::string_view help, auto get_amount) {
    const std::string metric = fmt::format("loopcurb_budget_{}_{}", part, get_enum_name(unit));
    const MetricDefinition definition{metric, MetricType::Gauge, help, unit == Unit::usd ? kNanoUsdPerUsd : 1};
    families.push_back(make_metric_family(definition));
    for (const BudgetStatus& status : budgets) {
      if (status.budget.unit != unit) continue;
      families.back().metric.push_back(make_sample(
          definition, {{"team", status.team}, {"agent", status.agent}, {"per", get_enum_name(status.budget.per)}},
          get_amount(status)));
    }
  };
  add_family("limit", "A budget's limit for one period.",
             [](const BudgetStatus& status) { return status.budget.limit; });
  add_family("spent", "Amount spent in the current period.", [](const BudgetStatus& status) { return status.spent; });
  add_family("held", "Amount held for open calls.", [](const BudgetStatus& status) { return status.held; });
}

void add_budget_states(MetricFamilies& families, const std::vector<BudgetStatus>& budgets) {
  const MetricDefinition exhausted{"loopcurb_budget_exhausted", MetricType::Gauge,
                                   "1 once a budget has refused a call in the current period."};
  families.push_back(make_metric_family(exhausted));
  std::map<Period, Interval> periods;
  for (const BudgetStatus& status : budgets) {
    const Label per{"per", get_enum_name(status.budget.per)};
    families.back().metric.push_back(make_sample(
        exhausted, {{"team", status.team}, {"agent", status.agent}, per, {"unit", get_enum_name(status.budget.unit)}},
        status.exhausted));
    periods[status.budget.per] = status.period;
  }

  const auto add_family = [&](std::string_view metric, std::string_view help, Time Interval::* bound) {
    const MetricDefinition definition{metric, MetricType::Gauge, help};
    families.push_back(make_metric_family(definition));
    for (const auto& [per, period] : periods) {
      families.back().metric.push_back(
          make_sample(definition, {{"per", get_enum_name(per)}}, to_unix_seconds(period.*bound)));
    }
  };
  add_family("loopcurb_period_start_timestamp_seconds", "When the current budget period began.", &Interval::begin);
  add_family("loopcurb_period_end_timestamp_seconds", "When the current budget period ends.", &Interval::end);
}

void add_process_metrics(MetricFamilies& families) {
  std::int64_t mapped_pages = 0;
  std::int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  add_gauge(families, "process_resident_memory_bytes", "Memory in use.", resident_pages * sysconf(_SC_PAGESIZE));
  add_gauge(families, "process_start_time_seconds", "When the process started.", to_unix_seconds(kProcessStart));
  add_single_sample(families, {"process_cpu_seconds_total", MetricType::Counter, "CPU time used.", CLOCKS_PER_SEC},
                    std::clock());
  add_single_sample(families, {"loopcurb_build_info", MetricType::Gauge, "Always 1."}, 1,
                    {{"version", LOOPCURB_VERSION}});
}

}  // namespace

MetricFamilies GaugeCollector::Collect() const {
  MetricFamilies families;
  add_budget_amounts(families, gauges_.budgets, Unit::usd);
  add_budget_amounts(families, gauges_.budgets, Unit::tokens);
  add_budget_states(families, gauges_.budgets);
  add_gauge(families, "loopcurb_open_approvals", "Tool calls that wait for a decision.", gauges_.open_approvals);
  add_gauge(families, "loopcurb_open_calls", "Calls in progress.", gauges_.open_calls);
  add_gauge(families, "loopcurb_queued_calls", "Calls that wait for a rate limit or a budget.", gauges_.queued_calls);
  add_gauge(families, "loopcurb_store_healthy", "1 while the store answers.", gauges_.store_healthy);
  add_gauge(families, "loopcurb_store_shared", "1 if other proxies use the same store.", gauges_.store_shared);
  add_gauge(families, "loopcurb_ledger_healthy", "1 while the ledger can be written.", gauges_.ledger_healthy);
  add_gauge(families, "loopcurb_config_last_reload_successful",
            "0 while the config file is invalid and the previous config is active.", last_reload_succeeded_);
  add_gauge(families, "loopcurb_prices_timestamp_seconds", "The date of the price table.",
            to_unix_seconds(gauges_.prices_published));
  add_single_sample(
      families,
      {"loopcurb_dropped_log_lines_total", MetricType::Counter, "Log lines dropped because the log's reader stalled."},
      get_dropped_log_line_count());
  add_process_metrics(families);
  return families;
}

}  // namespace loopcurb::telemetry
