#pragma once

#include <vector>

#include "loopcurb/core/budget.hpp"
#include "loopcurb/core/transaction.hpp"
#include "loopcurb/policy/config.hpp"

namespace loopcurb::policy {

/// Returns each budget in `config` with its period at `now` and zero amounts. An `each: user` budget appears once, with
/// an empty `user`: copy it for each user of interest.
std::vector<BudgetStatus> list_configured_budgets(const Config& config, Time now);

/// Sets `status.spent`, `status.held` and `status.exhausted`.
void load_budget_usage(Transaction& tx, BudgetStatus& status);

/// Returns a claim of `amount` on the counter of the budget that `status` identifies.
QuotaClaim make_budget_claim(const BudgetStatus& status, std::int64_t amount);

}  // namespace loopcurb::policy
