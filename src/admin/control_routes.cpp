#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "json_views.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/policy/budgets.hpp"
#include "routes.hpp"

namespace loopcurb::admin {
namespace {

constexpr std::size_t kMaxDeciderNameBytes = 128;

template <class Body>
auto run_transaction(const Services& services, Body body) -> ApiResult<std::invoke_result_t<Body, Transaction&>> {
  std::invoke_result_t<Body, Transaction&> result{};
  if (store::transact_blocking(services.storage.get_store(), [&](Transaction& tx) { result = body(tx); }))
    return result;
  return make_unavailable_error("The store is unavailable.");
}

bool matches_filter(const std::string& filter, const std::string& value) { return filter.empty() || filter == value; }

Json upstreams_to_json(const policy::Config& config, const std::string& proxy_url) {
  Json json_array = Json::array();
  for (const auto& [name, upstream] : config.upstreams) {
    json_array.push_back(
        {{"name", name}, {"provider", upstream.provider}, {"base_url", fmt::format("{}/{}", proxy_url, name)}});
  }
  return json_array;
}

Json teams_to_json(const policy::Config& config) {
  Json json_array = Json::array();
  if (!config.teams) return json_array;
  for (const auto& [team_name, team] : *config.teams) {
    Json agents = Json::array();
    for (const auto& [agent_name, agent] : team.agents) {
      agents.push_back({{"name", agent_name}, {"max_steps", agent.policy.run.max_steps}});
    }
    json_array.push_back(
        {{"name", team_name}, {"max_steps", team.policy.run.max_steps}, {"agents", std::move(agents)}});
  }
  return json_array;
}

/// Returns the users with the highest spend in an `each: user` budget. Returns one empty name, which denotes calls
/// without a user, for any other budget or if there is no spend.
ApiResult<std::vector<std::string>> find_top_users(const BudgetStatus& status, const ApiRequest& request,
                                                   store::LedgerQueries& ledger_queries) {
  if (!status.budget.each_user) return std::vector<std::string>{""};
  if (!request.filter.user.empty()) return std::vector{request.filter.user};
  auto spends = to_api_result(ledger_queries.query_spend(status.team, status.agent, status.period, true));
  if (!spends) return std::unexpected(spends.error());
  std::ranges::sort(*spends, std::greater{},
                    status.budget.unit == Unit::usd ? &store::Spend::cost : &store::Spend::tokens);
  std::vector<std::string> users(std::clamp<std::size_t>(spends->size(), 1, request.filter.limit));
  for (std::size_t i = 0; i < std::min(users.size(), spends->size()); ++i) users[i] = (*spends)[i].user;
  return users;
}

ApiResult<std::optional<policy::StopResult>> stop_run_in_store(const ApiRequest& request, const std::string& team,
                                                               const Services& services) {
  auto stopped =
      run_transaction(services, [&](Transaction& tx) { return policy::stop_run(tx, team, request.id, request.now); });
  if (!stopped || !*stopped) return stopped;
  const auto& [run, was_running] = **stopped;
  services.report_run_end({.run = run, .is_first = was_running});
  return stopped;
}

/// The store expires a run some time after it ends; `ledger_run` is used in that case.
ApiResult<Json> stop_result_to_json(const ApiResult<std::optional<policy::StopResult>>& stopped,
                                    const RunSummary& ledger_run) {
  if (!stopped) return std::unexpected(stopped.error());
  const auto [run, was_running] = stopped->value_or(policy::StopResult{.run = ledger_run});
  Json json = to_json(run);
  json["stopped"] = was_running;
  return json;
}

/// Rejects an unknown team or agent: pausing a mistyped name would appear to succeed while spending continues.
ApiResult<void> check_caller_is_configured(const policy::Config& config, const store::LedgerFilter& filter) {
  if (!config.teams) return {};
  const auto team = config.teams->find(filter.team);
  if (team == config.teams->end())
    return make_not_found_error(fmt::format("The config has no team {}.", quote_value(filter.team)));
  const auto& agents = team->second.agents;
  if (filter.agent.empty() || agents.empty() || agents.contains(filter.agent)) return {};
  return make_not_found_error(
      fmt::format("Team {} has no agent {}.", quote_value(filter.team), quote_value(filter.agent)));
}

ApiResult<Json> set_paused(const ApiRequest& request, const Services& services, bool paused) {
  const store::LedgerFilter& filter = request.filter;
  if (filter.team.empty()) return make_parameter_error("team", filter.team, "a team name");
  if (const auto check_result = check_caller_is_configured(*services.get_config(), filter); paused && !check_result) {
    return std::unexpected(check_result.error());
  }
  const auto changed = run_transaction(services, [&](Transaction& tx) {
    return paused ? policy::add_pause(tx, {filter.team, filter.agent, request.now})
                  : policy::remove_pause(tx, filter.team, filter.agent);
  });
  if (!changed) return std::unexpected(changed.error());
  if (*changed) {
    spdlog::info("{} {}", paused ? "paused" : "resumed",
                 escape_control_characters(filter.agent.empty() ? filter.team : filter.team + '/' + filter.agent));
  }
  return Json{{"team", filter.team}, {"agent", filter.agent}, {"paused", paused}, {"changed", *changed}};
}

/// Returns a cursor that sorts by creation time and stays valid after `approval` has been decided.
std::string make_approval_cursor(const policy::Approval& approval) {
  return fmt::format("{:019}-{}", approval.created_at.time_since_epoch().count(), approval.id);
}

ApiResult<Json> record_decision(const ApiRequest& request, const Services& services, bool approved) {
  std::string decided_by = request.get_parameter("by");
  if (decided_by.empty()) decided_by = "admin";
  if (decided_by.size() > kMaxDeciderNameBytes) {
    return make_bad_request_error(
        fmt::format("Parameter \"by\" is {} bytes; the maximum is {}.", decided_by.size(), kMaxDeciderNameBytes));
  }
  const auto decide_result = run_transaction(services, [&](Transaction& tx) {
    return policy::decide_approval(tx, request.id, approved, decided_by, request.now);
  });
  if (!decide_result) return std::unexpected(decide_result.error());
  if (*decide_result == policy::DecideResult::not_found) {
    return make_not_found_error(
        fmt::format("Approval {} was not found. It may have expired.", quote_value(request.id)));
  }
  if (*decide_result == policy::DecideResult::already_decided) {
    return std::unexpected(ApiError{409, "already_decided",
                                    fmt::format("Approval {} has already been decided.", quote_value(request.id))});
  }

  const std::string_view decision = approved ? "approved" : "denied";
  services.storage.get_ledger().record_approval_decision(request.id, approved, decided_by);
  spdlog::info("approval {} {} by {}", request.id, decision, escape_control_characters(decided_by));
  return Json{{"id", request.id}, {"decision", decision}, {"decided_by", decided_by}};
}

}  // namespace

ApiResult<Json> get_status(const ApiRequest& request, const Services& services) {
  const auto config = services.get_config();
  const ProxyStatus status = services.get_status();
  store::Storage& storage = services.storage;
  const auto latest_call = storage.get_ledger_queries().query_calls({.limit = 1});
  const auto approval_count =
      run_transaction(services, [&](Transaction& tx) { return policy::count_open_approvals(tx, request.now); });
  return Json{{"version", LOOPCURB_VERSION},
              {"time", format_time(request.now)},
              {"timezone", config->calendar.get_zone_name()},
              {"proxy_url", status.proxy_url},
              {"upstreams", upstreams_to_json(*config, status.proxy_url)},
              {"teams", teams_to_json(*config)},
              {"max_steps", config->defaults.run.max_steps},
              {"keys_required", !config->keys.empty()},
              {"calls_seen", status.open_call_count > 0 || (latest_call && !latest_call->items.empty())},
              {"ready", get_unready_reason(services).empty()},
              {"store_healthy", storage.get_store().is_healthy()},
              {"store_shared", storage.get_store().is_shared()},
              {"ledger_healthy", storage.get_ledger().is_healthy()},
              {"open_calls", status.open_call_count},
              {"queued_calls", status.queued_call_count},
              {"open_approvals", approval_count.value_or(0)}};
}

std::string_view get_unready_reason(const Services& services) {
  if (!services.get_status().ready) return "draining";
  if (!services.storage.get_ledger().is_healthy()) return "the ledger is not writable";
  if (!services.storage.get_store().is_healthy() && !services.get_config()->store.allow_on_outage)
    return "the store is unavailable";
  return {};
}

ApiResult<Json> list_budgets(const ApiRequest& request, const Services& services) {
  std::vector<BudgetStatus> budgets;
  for (const BudgetStatus& status : policy::list_configured_budgets(*services.get_config(), request.now)) {
    if (!matches_filter(request.filter.team, status.team) || !matches_filter(request.filter.agent, status.agent))
      continue;
    const auto users = find_top_users(status, request, services.storage.get_ledger_queries());
    if (!users) return std::unexpected(users.error());
    for (const std::string& user : *users) budgets.emplace_back(status).user = user;
  }
  const auto read_result = run_transaction(services, [&](Transaction& tx) {
    for (BudgetStatus& status : budgets) policy::load_budget_usage(tx, status);
    return true;
  });
  if (!read_result) return std::unexpected(read_result.error());
  return Json{{"budgets", to_json_array(budgets)}};
}

ApiResult<Json> stop_run(const ApiRequest& request, const Services& services) {
  // Query the ledger only if necessary: it may be busy with a report, or unavailable.
  if (!request.filter.team.empty()) {
    const auto stopped = stop_run_in_store(request, request.filter.team, services);
    if (!stopped || *stopped) return stop_result_to_json(stopped, {});
  }
  const auto ledger_run = find_run(request, services.storage.get_ledger_queries());
  if (!ledger_run) return std::unexpected(ledger_run.error());
  return stop_result_to_json(stop_run_in_store(request, ledger_run->team, services), *ledger_run);
}

ApiResult<Json> list_pauses(const ApiRequest& request, const Services& services) {
  auto pauses = run_transaction(services, policy::list_pauses);
  if (!pauses) return std::unexpected(pauses.error());
  std::erase_if(*pauses, [&](const policy::Pause& pause) { return !matches_filter(request.filter.team, pause.team); });
  std::ranges::sort(*pauses, std::greater{}, &policy::Pause::paused_at);
  if (!request.get_parameter("limit").empty()) pauses->resize(std::min(pauses->size(), request.filter.limit));
  return Json{{"pauses", to_json_array(*pauses)}};
}

ApiResult<Json> pause_caller(const ApiRequest& request, const Services& services) {
  return set_paused(request, services, true);
}
ApiResult<Json> resume_caller(const ApiRequest& request, const Services& services) {
  return set_paused(request, services, false);
}

ApiResult<Json> list_approvals(const ApiRequest& request, const Services& services) {
  const store::LedgerFilter& filter = request.filter;
  if (!filter.cursor.empty() && !parse_integer(filter.cursor.substr(0, filter.cursor.find('-')))) {
    return make_parameter_error("cursor", filter.cursor, "the next_cursor of a previous page");
  }
  auto approvals =
      run_transaction(services, [&](Transaction& tx) { return policy::list_open_approvals(tx, request.now); });
  if (!approvals) return std::unexpected(approvals.error());
  std::erase_if(*approvals, [&](const policy::Approval& approval) {
    return !matches_filter(filter.team, approval.team) || !matches_filter(filter.agent, approval.agent) ||
           !matches_filter(filter.user, approval.user) || !matches_filter(filter.session, approval.session) ||
           !matches_filter(filter.run, approval.run) || !matches_filter(filter.tool, approval.tool) ||
           (!filter.cursor.empty() && make_approval_cursor(approval) >= filter.cursor);
  });
  std::ranges::sort(*approvals, std::greater{}, make_approval_cursor);

  store::Page<policy::Approval> page{.items = std::move(*approvals)};
  if (page.items.size() > filter.limit) {
    page.items.resize(filter.limit);
    page.next_cursor = make_approval_cursor(page.items.back());
  }
  return page_to_json("approvals", page);
}

ApiResult<Json> approve_tool_call(const ApiRequest& request, const Services& services) {
  return record_decision(request, services, true);
}
ApiResult<Json> deny_tool_call(const ApiRequest& request, const Services& services) {
  return record_decision(request, services, false);
}

}  // namespace loopcurb::admin
