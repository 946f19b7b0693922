#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "commands/output.hpp"

namespace loopcurb::app::commands {
namespace {

constexpr std::string_view kReportCsvKeys =
    "name team begin calls refused_calls observed_calls estimated_calls unpriced_calls input_tokens cache_read_tokens "
    "cache_write_tokens output_tokens usd cache_savings_usd cache_break_usd runs median_steps p99_steps "
    "runs_at_ceiling share_at_ceiling";
constexpr std::size_t kMaxCacheBreakLines = 10;

std::string format_period(const Json& report, const Query& query) {
  const std::string& since = query.at("since");
  const auto format_bound = [&](const char* key) {
    return format_table_time(get_string_member(report, key)).substr(0, 16);
  };
  if (!query.at("until").empty()) return fmt::format("from {} to {} UTC", format_bound("since"), format_bound("until"));
  if (since == "today") return since;
  return since == "week" || since == "month" ? "this " + since : fmt::format("since {} UTC", format_bound("since"));
}

Json make_report_table_row(Json row, const std::string& by) {
  if (by == "team") row.erase("team");
  if (get_string_member(row, "name").empty()) row["name"] = "(none)";
  if (const double input = row["input_tokens"]; input > 0)
    row["cached"] = row["cache_read_tokens"].get<double>() / input;
  if (row.value("runs", 0) == 0) {
    for (const char* key : {"runs", "median_steps", "p99_steps", "share_at_ceiling"}) row.erase(key);
  }
  return row;
}

void print_report_table(const Json& report) {
  using enum Column::Kind;
  const std::string by = get_string_member(report, "by");
  Json rows = Json::array();
  for (const Json& row : report["rows"]) {
    if (row["calls"] != 0 || row["runs"] != 0) rows.push_back(make_report_table_row(row, by));
  }
  if (rows.size() > 1) {
    Json total = report["total"];
    total["name"] = "total";
    rows.push_back(make_report_table_row(std::move(total), by));
  }

  const std::string header = boost::algorithm::to_upper_copy(by);
  const auto columns = std::to_array<Column>({{header, "name"},
                                              {"TEAM", "team"},
                                              {"COST", "usd", usd},
                                              {"CALLS", "calls", count},
                                              {"REFUSED", "refused_calls", nonzero_count},
                                              {"INPUT", "input_tokens", count},
                                              {"CACHED", "cached", percentage},
                                              {"OUTPUT", "output_tokens", count},
                                              {"RUNS", "runs", count},
                                              {"MEDIAN STEPS", "median_steps", count},
                                              {"P99", "p99_steps", count},
                                              {"AT CEILING", "share_at_ceiling", percentage}});
  print_table(columns, rows);
}

std::vector<std::string> format_report_notes(const Json& report, const std::string& period) {
  std::vector<std::string> notes;
  const Json& total = report["total"];
  if (const double saved = total["cache_savings_usd"]; saved > 0) {
    notes.push_back(fmt::format("Prompt caching saved {}.", admin::format_dollars(saved)));
  } else if (saved < 0) {
    notes.push_back(fmt::format("Cache writes cost {} more than cache reads saved.", admin::format_dollars(-saved)));
  }
  const Json& breaks = report["cache_breaks"];
  for (std::size_t i = 0; i < std::min(breaks.size(), kMaxCacheBreakLines); ++i) {
    notes.push_back(fmt::format("{} {}.", get_string_member(breaks[i], "summary"), period));
  }
  if (breaks.size() > kMaxCacheBreakLines) notes.emplace_back("--format json lists the cheaper cache breaks too.");

  const auto add_call_count_note = [&](const char* key, std::string_view prefix, std::string_view suffix) {
    if (total[key] != 0) notes.push_back(fmt::format("{} {}{}", prefix, format_count(total[key], "call"), suffix));
  };
  add_call_count_note("observed_calls", "With mode: enforce, loopcurb would have refused or changed", ".");
  add_call_count_note("estimated_calls", "The cost is an estimate for", ".");
  add_call_count_note("unpriced_calls", "The cost excludes",
                      " to models with no price; set one under prices in the config.");
  return notes;
}

Result<int> print_max_steps_simulation(const CommandOptions& options) {
  Query query = options.query;
  query["max_steps"] = std::to_string(options.max_steps);
  const auto simulation = AdminClient(options.connection).get({"ceiling"}, query);
  if (!simulation) return std::unexpected(simulation.error());
  print_result(
      options.format, *simulation,
      fmt::format("A ceiling of {} would have cut {} of {} ({}), saving {} of {}.",
                  format_count(options.max_steps, "step"), simulation->at("runs_cut").get<std::int64_t>(),
                  format_count(simulation->at("runs"), "run"), format_percentage(simulation->at("share_cut")),
                  admin::format_dollars(simulation->at("saved_usd")), admin::format_dollars(simulation->at("usd"))));
  return 0;
}

}  // namespace

Result<int> run_report_command(const CommandOptions& options) {
  if (options.max_steps > 0) return print_max_steps_simulation(options);
  const auto response = AdminClient(options.connection).get({"report"}, options.query);
  if (!response) return std::unexpected(response.error());

  const std::string period = format_period(*response, options.query);
  if (options.format == OutputFormat::json) {
    print_json(*response);
  } else if (options.format == OutputFormat::csv) {
    print_csv(kReportCsvKeys, response->at("rows"));
  } else if (response->at("total").at("calls") == 0) {
    print_line(fmt::format("No calls {}.", period));
  } else {
    fmt::print("Spend by {} {}\n\n", get_string_member(*response, "by"), period);
    print_report_table(*response);
    print_paragraph(format_report_notes(*response, period));
  }
  return 0;
}

}  // namespace loopcurb::app::commands
