#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "loopcurb/core/text.hpp"
#include "routes.hpp"

namespace loopcurb::admin {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDefaultReportRange = std::chrono::days(30);
constexpr Duration kMinuteRetention = std::chrono::days(2);
constexpr std::size_t kMaxIntervalCount = 1500;

struct ReportKind {
  std::string_view by;
  store::Grouping grouping = store::Grouping::interval;
  std::string_view label_format{};  // strftime format of an interval's name
  Duration default_range = kDefaultReportRange;
};

constexpr auto kReportKinds = std::to_array<ReportKind>({
    {.by = "team", .grouping = store::Grouping::team},
    {.by = "agent", .grouping = store::Grouping::agent},
    {.by = "model", .grouping = store::Grouping::model},
    {.by = "user", .grouping = store::Grouping::user},
    {.by = "month", .label_format = "%Y-%m", .default_range = std::chrono::days(365)},
    {.by = "week", .label_format = "%Y-%m-%d", .default_range = std::chrono::weeks(12)},
    {.by = "day", .label_format = "%Y-%m-%d"},
    {.by = "hour", .label_format = "%Y-%m-%d %H:%M", .default_range = 24h},
    {.by = "minute", .label_format = "%Y-%m-%d %H:%M", .default_range = 1h},
});

/// Returns the complete intervals that cover the range from `filter.since` to `filter.until`.
ApiResult<std::vector<Interval>> compute_intervals(const ReportKind& kind, const store::LedgerFilter& filter,
                                                   const policy::Calendar& calendar, Time now) {
  const auto period = parse_enum<Period>(kind.by);
  if (!period && *filter.since < now - kMinuteRetention) {
    return make_parameter_error("since", format_time(*filter.since), "a time in the last 2 days when by=minute");
  }
  const auto get_interval_at = [&](Time time) {
    const Time minute = std::chrono::floor<std::chrono::minutes>(time);
    return period ? calendar.get_period(*period, time) : Interval{minute, minute + 1min};
  };

  std::vector<Interval> intervals{get_interval_at(*filter.since)};
  while (intervals.back().end < filter.until.value_or(now + 1us)) {
    if (intervals.size() == kMaxIntervalCount) {
      return make_parameter_error("since", format_time(*filter.since),
                                  fmt::format("a time at most {} {}s before until", kMaxIntervalCount, kind.by));
    }
    intervals.push_back(get_interval_at(intervals.back().end));
  }
  return intervals;
}

store::LedgerFilter apply_default_range(const ApiRequest& request, Duration default_range) {
  store::LedgerFilter filter = request.filter;
  if (!filter.since) filter.since = filter.until.value_or(request.now) - default_range;
  return filter;
}

double compute_ratio(std::int64_t numerator, std::int64_t denominator) {
  return denominator == 0 ? 0
                          : std::round(1e4 * static_cast<double>(numerator) / static_cast<double>(denominator)) / 1e4;
}

void write_totals(Json& json, const store::ReportRow& row) {
  json["calls"] = row.calls;
  json["refused_calls"] = row.refused_calls;
  json["observed_calls"] = row.observed_calls;
  json["estimated_calls"] = row.estimated_calls;
  json["unpriced_calls"] = row.unpriced_calls;
  json["input_tokens"] = row.usage.input;
  json["cache_read_tokens"] = row.usage.cache_read;
  json["cache_write_tokens"] = row.usage.cache_write;
  json["output_tokens"] = row.usage.output;
  json["usd"] = to_usd(row.cost);
  json["cache_savings_usd"] = to_usd(row.cache_savings);
  json["cache_break_usd"] = to_usd(row.cache_break_cost);
}

/// Assigns members individually because initializer lists copy their elements, and a report may have a row per end
/// user.
Json report_rows_to_json(const std::vector<store::ReportRow>& rows, const ReportKind& kind,
                         const policy::Calendar& calendar) {
  constexpr std::size_t kMemberCount = 20;
  const bool is_time_series = kind.grouping == store::Grouping::interval;
  Json json_array = Json::array();
  for (const store::ReportRow& row : rows) {
    Json json = Json::object();
    json.get_ref<Json::object_t&>().reserve(kMemberCount);
    json["name"] = is_time_series ? calendar.format_local_time(kind.label_format, row.begin) : row.name;
    json["team"] = row.team;
    json["begin"] = is_time_series ? Json(format_time(row.begin)) : Json();
    write_totals(json, row);
    json["runs"] = row.runs;
    json["median_steps"] = row.median_steps;
    json["p99_steps"] = row.p99_steps;
    json["runs_at_ceiling"] = row.runs_at_max_steps;
    json["share_at_ceiling"] = compute_ratio(row.runs_at_max_steps, row.runs);
    json_array.push_back(std::move(json));
  }
  return json_array;
}

store::ReportRow sum_rows(const std::vector<store::ReportRow>& rows) {
  store::ReportRow total;
  for (const store::ReportRow& row : rows) {
    total.calls += row.calls;
    total.refused_calls += row.refused_calls;
    total.observed_calls += row.observed_calls;
    total.estimated_calls += row.estimated_calls;
    total.unpriced_calls += row.unpriced_calls;
    total.usage += row.usage;
    total.cost += row.cost;
    total.cache_savings += row.cache_savings;
    total.cache_break_cost += row.cache_break_cost;
  }
  return total;
}

std::string format_cache_break_cause(CacheCause cause, const std::string& caller) {
  switch (cause) {
    case CacheCause::model: return "The model of " + caller + " changes";
    case CacheCause::tools: return "The tools of " + caller + " change";
    case CacheCause::system: return "The system prompt of " + caller + " changes";
    case CacheCause::history: return "Earlier messages of " + caller + " change";
    case CacheCause::settings: return "The request settings of " + caller + " change";
    case CacheCause::expired:
    case CacheCause::none: break;
  }
  return "The prompt cache of " + caller + " has expired";
}

std::string format_cache_break_summary(const store::CacheBreakRow& row) {
  const std::string caller = row.agent.empty() ? row.team : row.team + '/' + row.agent;
  // The first step of a run cannot break the cache, so `breaks` is always less than `steps`.
  const std::string frequency =
      4 * row.breaks >= 3 * row.steps ? "nearly every step" : fmt::format("{} of {} steps", row.breaks, row.steps);
  return fmt::format("{} on {}, which cost {}", format_cache_break_cause(row.cause, caller), frequency,
                     format_dollars(to_usd(row.cost)));
}

Json cache_breaks_to_json(const std::vector<store::CacheBreakRow>& rows) {
  Json json_array = Json::array();
  for (const store::CacheBreakRow& row : rows) {
    json_array.push_back({{"team", row.team},
                          {"agent", row.agent},
                          {"cause", get_enum_name(row.cause)},
                          {"breaks", row.breaks},
                          {"steps", row.steps},
                          {"usd", to_usd(row.cost)},
                          {"summary", format_cache_break_summary(row)}});
  }
  return json_array;
}

}  // namespace

ApiResult<Json> get_report(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                           const policy::Config& config) {
  const std::string by = request.get_parameter("by");
  const auto* kind = by.empty() ? kReportKinds.begin() : std::ranges::find(kReportKinds, by, &ReportKind::by);
  if (kind == kReportKinds.end()) {
    return make_parameter_error("by", by, "team, agent, model, user, month, week, day, hour or minute");
  }

  store::LedgerFilter filter = apply_default_range(request, kind->default_range);
  ApiResult<std::vector<Interval>> intervals;
  if (kind->grouping == store::Grouping::interval) {
    intervals = compute_intervals(*kind, filter, config.calendar, request.now);
    if (!intervals) return std::unexpected(intervals.error());
    filter.since = intervals->front().begin;
    if (filter.until) filter.until = intervals->back().end;
  }

  const auto rows = to_api_result(ledger_queries.query_report(kind->grouping, filter, *intervals));
  if (!rows) return std::unexpected(rows.error());
  const auto cache_breaks = to_api_result(ledger_queries.query_cache_breaks(filter));
  if (!cache_breaks) return std::unexpected(cache_breaks.error());
  Json json{{"by", kind->by},
            {"since", format_time(*filter.since)},
            {"until", format_time(filter.until.value_or(request.now))}};
  json["rows"] = report_rows_to_json(*rows, *kind, config.calendar);
  write_totals(json["total"], sum_rows(*rows));
  json["cache_breaks"] = cache_breaks_to_json(*cache_breaks);
  return json;
}

ApiResult<Json> simulate_max_steps(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                                   const policy::Config& /*config*/) {
  const std::string max_steps_text = request.get_parameter("max_steps");
  const std::int64_t max_steps = parse_integer(max_steps_text).value_or(0);
  if (max_steps < 1) return make_parameter_error("max_steps", max_steps_text, "an integer of at least 1");
  const auto simulation =
      to_api_result(ledger_queries.simulate_max_steps(apply_default_range(request, kDefaultReportRange), max_steps));
  if (!simulation) return std::unexpected(simulation.error());
  return Json{{"max_steps", max_steps},
              {"runs", simulation->runs},
              {"runs_cut", simulation->truncated_runs},
              {"share_cut", compute_ratio(simulation->truncated_runs, simulation->runs)},
              {"usd", to_usd(simulation->cost)},
              {"saved_usd", to_usd(simulation->saved_cost)}};
}

}  // namespace loopcurb::admin
