#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "loopcurb/policy/config.hpp"
#include "loopcurb/store/ledger_queries.hpp"

/// The parts of the admin API that the command line also uses.
namespace loopcurb::admin {

using Json = nlohmann::ordered_json;

struct ApiResponse {
  int status = 200;
  std::string body{};  // JSON
};

/// Whether the route needs only the ledger, as those for calls, runs, tool calls and reports do.
bool is_ledger_route(std::string_view method, std::string_view target);

/// Returns the admin API's response to a GET of `target`, for which `is_ledger_route` must be true.
ApiResponse handle_ledger_request(store::LedgerQueries& ledger_queries, const policy::Config& config,
                                  std::string_view target, Time now);

/// Serialises `value` as ASCII. Invalid UTF-8 is replaced by U+FFFD.
std::string format_json(const Json& value, int indent = -1);

/// Formats the values of an array or object as one CSV row. Spreadsheet formulas and control characters are escaped.
std::string format_csv_row(const Json& cells);
/// Formats the keys of `row` as a CSV header, escaped as in `format_csv_row`.
std::string format_csv_header(const Json& row);

/// Formats `usd` for display: `$41.20`, or with more decimals below $0.10, as in `$0.0042`.
std::string format_dollars(double usd);

}  // namespace loopcurb::admin
