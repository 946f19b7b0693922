#include "routes.hpp"

#include <array>
#include <nlohmann/json.hpp>

namespace loopcurb::admin {
namespace {

ApiResponse make_response(const ApiResult<Json>& result) {
  return result ? ApiResponse{.body = format_json(*result) + '\n'} : make_error_response(result.error());
}

}  // namespace

std::span<const Route> get_routes() {
  using enum WorkerPoolId;
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/api/status", "", lookups, nullptr, get_status},
      {"GET", "/api/calls", "team, agent, user, session, run, model, outcome, since, until, limit, cursor", lookups,
       list_calls},
      {"GET", "/api/runs", "team, agent, user, session, run, outcome, since, until, limit, cursor", lookups, list_runs},
      {"GET", "/api/runs/*", "team", lookups, get_run},
      {"POST", "/api/runs/*/stop", "team", control, nullptr, stop_run},
      {"GET", "/api/budgets", "team, agent, user, limit", lookups, nullptr, list_budgets},
      {"GET", "/api/report", "by, team, agent, since, until", reports, get_report},
      {"GET", "/api/ceiling", "max_steps, team, agent, since, until", reports, simulate_max_steps},
      {"GET", "/api/pauses", "team, limit", control, nullptr, list_pauses},
      {"POST", "/api/pause", "team, agent", control, nullptr, pause_caller},
      {"POST", "/api/resume", "team, agent", control, nullptr, resume_caller},
      {"GET", "/api/approvals", "team, agent, user, session, run, tool, limit, cursor", control, nullptr,
       list_approvals},
      {"POST", "/api/approvals/*/approve", "by", control, nullptr, approve_tool_call},
      {"POST", "/api/approvals/*/deny", "by", control, nullptr, deny_tool_call},
      {"GET", "/api/tool-calls", "team, agent, user, session, run, tool, outcome, since, until, limit, cursor", lookups,
       list_tool_calls},
      {"GET", "/api/tool-calls/export", "format, team, agent, user, session, run, tool, outcome, since, until",
       reports},
  });
  return kRoutes;
}

ApiResponse make_error_response(const ApiError& error) {
  Json error_json{{"code", error.code}, {"message", error.message}};
  if (!error.teams.empty()) error_json["teams"] = error.teams;
  return {error.status, format_json({{"error", std::move(error_json)}}) + '\n'};
}

ApiResponse dispatch_request(const ApiRequest& request, const Services& services) {
  const Route& route = *request.route;
  if (route.proxy_handler != nullptr) return make_response(route.proxy_handler(request, services));
  return make_response(route.ledger_handler(request, services.storage.get_ledger_queries(), *services.get_config()));
}

bool is_ledger_route(std::string_view method, std::string_view target) {
  const auto request = parse_request(method, target.substr(0, target.find('?')), "", {}, {});
  return request && request->route->ledger_handler != nullptr;
}

ApiResponse handle_ledger_request(store::LedgerQueries& ledger_queries, const policy::Config& config,
                                  std::string_view target, Time now) {
  const auto request = parse_request("GET", target, "", config.calendar, now);
  if (!request) return make_error_response(request.error());
  return make_response(request->route->ledger_handler(*request, ledger_queries, config));
}

}  // namespace loopcurb::admin
