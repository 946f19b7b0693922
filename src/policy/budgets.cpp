#include "loopcurb/policy/budgets.hpp"

#include "budget_keys.hpp"

namespace loopcurb::policy {

std::vector<BudgetStatus> list_configured_budgets(const Config& config, Time now) {
  std::vector<BudgetStatus> statuses;
  if (!config.teams) return statuses;
  const auto add_budgets = [&](const std::string& team, const std::string& agent, const Scope& scope) {
    for (const Budget& budget : scope.budgets) {
      statuses.push_back(
          {.team = team, .agent = agent, .budget = budget, .period = config.calendar.get_period(budget.per, now)});
    }
  };
  for (const auto& [team_name, team] : *config.teams) {
    add_budgets(team_name, "", team);
    for (const auto& [agent_name, agent] : team.agents) add_budgets(team_name, agent_name, agent);
  }
  return statuses;
}

void load_budget_usage(Transaction& tx, BudgetStatus& status) {
  const QuotaClaim claim = make_budget_claim(status, 0);
  const QuotaUsage usage = tx.get_usage(claim);
  status.spent = usage.spent;
  status.held = usage.held;
  status.exhausted = !tx.get(make_exhausted_key(claim)).empty();
}

QuotaClaim make_budget_claim(const BudgetStatus& status, std::int64_t amount) {
  return make_budget_claim(status.team, status.agent, status.user, status.budget, status.period, amount);
}

}  // namespace loopcurb::policy
