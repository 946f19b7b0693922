#include <fmt/format.h>

#include <algorithm>

#include "json_views.hpp"
#include "routes.hpp"

namespace loopcurb::admin {
namespace {

constexpr std::size_t kMaxCallsPerRun = 2000;
constexpr std::size_t kExportPageSize = 1000;

template <class Outcome>
ApiResult<void> check_outcome(const store::LedgerFilter& filter) {
  if (filter.outcome.empty() || parse_enum<Outcome>(filter.outcome)) return {};
  return make_parameter_error("outcome", filter.outcome,
                              fmt::format("one of {}", fmt::join(kEnumNames<Outcome>, ", ")));
}

bool is_run_outcome_filter(std::string_view text) {
  const auto matches_state = [text](RunState state) { return get_outcome_name({state}) == text; };
  return parse_enum<Reason>(text) || matches_state(RunState::running) || matches_state(RunState::completed) ||
         matches_state(RunState::abandoned);
}

/// Only the ledger can validate its cursors, so an error for a request with a cursor is reported as status 400.
template <class T>
ApiResult<store::Page<T>> check_page(Result<store::Page<T>> page, const ApiRequest& request) {
  if (!page && !request.get_parameter("cursor").empty())
    return make_bad_request_error("Cannot use parameter \"cursor\": " + page.error());
  return to_api_result(std::move(page));
}

template <class T>
ApiResult<Json> make_list_response(const char* list_name, Result<store::Page<T>> result, const ApiRequest& request) {
  const auto page = check_page(std::move(result), request);
  if (!page) return std::unexpected(page.error());
  return page_to_json(list_name, *page);
}

std::int64_t get_configured_max_steps(const policy::Config& config, const RunSummary& run) {
  if (!config.teams || !config.teams->contains(run.team)) return config.defaults.run.max_steps;
  const policy::Team& team = config.teams->at(run.team);
  const auto agent = team.agents.find(run.agent);
  return (agent == team.agents.end() ? team.policy : agent->second.policy).run.max_steps;
}

}  // namespace

ApiResult<Json> list_calls(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                           const policy::Config& /*config*/) {
  const auto check_result = check_outcome<CallOutcome>(request.filter);
  if (!check_result && !parse_enum<Reason>(request.filter.outcome)) return std::unexpected(check_result.error());
  return make_list_response("calls", ledger_queries.query_calls(request.filter), request);
}

ApiResult<Json> list_runs(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                          const policy::Config& /*config*/) {
  if (!is_run_outcome_filter(request.filter.outcome)) {
    return make_parameter_error("outcome", request.filter.outcome,
                                "running, completed, abandoned, or a reason such as max_steps or stopped");
  }
  return make_list_response("runs", ledger_queries.query_runs(request.filter), request);
}

ApiResult<Json> list_tool_calls(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                                const policy::Config& /*config*/) {
  if (const auto check_result = check_outcome<ToolOutcome>(request.filter); !check_result)
    return std::unexpected(check_result.error());
  return make_list_response("tool_calls", ledger_queries.query_tool_calls(request.filter), request);
}

ApiResult<RunSummary> find_run(const ApiRequest& request, store::LedgerQueries& ledger_queries) {
  const auto page = to_api_result(ledger_queries.query_runs({.team = request.filter.team, .run = request.id}));
  if (!page) return std::unexpected(page.error());
  const std::string quoted_id = quote_value(request.id);
  if (page->items.empty()) return make_not_found_error(fmt::format("Run {} was not found.", quoted_id));

  std::vector<std::string> teams;
  for (const RunSummary& run : page->items) {
    if (std::ranges::find(teams, run.team) == teams.end()) teams.push_back(run.team);
  }
  if (teams.size() == 1) return page->items.front();
  std::ranges::sort(teams);
  std::string message =
      fmt::format("Run id {} is ambiguous. Specify one of these teams: {}.", quoted_id, fmt::join(teams, ", "));
  return std::unexpected(ApiError{409, "ambiguous", std::move(message), std::move(teams)});
}

ApiResult<Json> get_run(const ApiRequest& request, store::LedgerQueries& ledger_queries, const policy::Config& config) {
  const auto run = find_run(request, ledger_queries);
  if (!run) return std::unexpected(run.error());
  auto calls = to_api_result(ledger_queries.query_calls({.team = run->team, .run = run->id, .limit = kMaxCallsPerRun}));
  if (!calls) return std::unexpected(calls.error());
  std::ranges::reverse(calls->items);

  Json json = to_json(*run);
  json["max_steps"] = get_configured_max_steps(config, *run);
  json["calls"] = to_json_array(calls->items);
  json["truncated"] = !calls->next_cursor.empty();
  return json;
}

ApiResult<ExportChunk> export_tool_calls(const ApiRequest& request, store::LedgerQueries& ledger_queries) {
  const std::string format = request.get_parameter("format");
  const bool is_csv = format.empty() || format == "csv";
  if (!is_csv && format != "jsonl") return make_parameter_error("format", format, "csv or jsonl");
  if (const auto check_result = check_outcome<ToolOutcome>(request.filter); !check_result)
    return std::unexpected(check_result.error());

  store::LedgerFilter filter = request.filter;
  filter.limit = kExportPageSize;
  const auto page = to_api_result(ledger_queries.query_tool_calls(filter));
  if (!page) return std::unexpected(page.error());
  ExportChunk chunk{.next_cursor = page->next_cursor};
  if (is_csv && filter.cursor.empty()) chunk.text = format_csv_header(to_json(store::AuditEntry{}));
  for (const store::AuditEntry& entry : page->items) {
    chunk.text += is_csv ? format_csv_row(to_json(entry)) : format_json(to_json(entry)) + '\n';
  }
  return chunk;
}

}  // namespace loopcurb::admin
