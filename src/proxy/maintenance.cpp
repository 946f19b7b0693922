#include "maintenance.hpp"

#include <set>
#include <span>

#include "loopcurb/policy/budgets.hpp"
#include "loopcurb/policy/settlement.hpp"

namespace loopcurb::proxy {
namespace {

/// Small enough that a transaction does not delay calls.
constexpr std::size_t kItemsPerTransaction = 200;
constexpr std::size_t kIdleRunBatchSize = 5'000;
constexpr int kMaxIdleRunBatches = 20;

template <class T>
bool transact_in_batches(store::Store& store, const std::vector<T>& items, auto&& process_item) {
  for (std::size_t first_index = 0; first_index < items.size(); first_index += kItemsPerTransaction) {
    const bool committed = store::transact_blocking(store, [&](Transaction& tx) {
      for (std::size_t i = first_index; i < std::min(items.size(), first_index + kItemsPerTransaction); ++i)
        process_item(tx, i);
    });
    if (!committed) return false;
  }
  return true;
}

}  // namespace

Result<> restore_budgets(ProxyState& state, const policy::Config& config, const policy::Config* previous_config) {
  const Time now = state.clock();
  std::set<Key> restored_keys;
  if (previous_config != nullptr) {
    for (const BudgetStatus& status : policy::list_configured_budgets(*previous_config, now))
      restored_keys.insert(policy::make_budget_claim(status, 0).key);
  }
  std::vector<QuotaClaim> spent;
  for (BudgetStatus& status : policy::list_configured_budgets(config, now)) {
    if (restored_keys.contains(policy::make_budget_claim(status, 0).key)) continue;
    const auto rows = state.storage.get_ledger_queries().query_spend(status.team, status.agent, status.period,
                                                                     status.budget.each_user);
    if (!rows) return std::unexpected("cannot read the budgets' spend from the ledger: " + rows.error());
    for (const store::Spend& row : *rows) {
      status.user = row.user;
      const std::int64_t amount = status.budget.unit == Unit::usd ? row.cost : row.tokens;
      if (amount > 0) spent.push_back(policy::make_budget_claim(status, amount));
    }
  }
  transact_in_batches(state.storage.get_store(), spent,
                      [&spent](Transaction& tx, std::size_t i) { tx.restore(spent[i]); });
  return {};
}

void charge_interrupted_runs(ProxyState& state) {
  const std::vector<CallRecord>& calls = state.storage.get_interrupted_calls();
  transact_in_batches(state.storage.get_store(), calls, [&calls](Transaction& tx, std::size_t i) {
    if (!calls[i].run.empty()) policy::charge_run(tx, calls[i].team, calls[i].run, calls[i].usage, calls[i].cost);
  });
}

void end_abandoned_runs(ProxyState& state, const ConfigSnapshot& snapshot) {
  const Time now = state.clock();
  for (int batch_index = 0; batch_index < kMaxIdleRunBatches && state.storage.get_store().is_healthy(); ++batch_index) {
    const auto idle =
        state.storage.get_ledger_queries().query_idle_runs(now - snapshot.min_idle_timeout, kIdleRunBatchSize);
    if (!idle) return;
    std::vector<std::optional<policy::RunEnd>> ends(idle->size());
    const bool committed = transact_in_batches(state.storage.get_store(), *idle, [&](Transaction& tx, std::size_t i) {
      const RunSummary& run = (*idle)[i];
      const Duration timeout = policy::get_effective_policy(*snapshot.config, run.team, run.agent).run.idle_timeout;
      ends[i] = now - run.last_seen < timeout ? std::nullopt : policy::expire_run(tx, run, timeout, now);
    });
    if (!committed) return;
    std::size_t ended_count = 0;
    for (const std::optional<policy::RunEnd>& end : ends) {
      if (!end) continue;
      state.report_run_end(*end, RunEndSource::external);
      ++ended_count;
    }
    if (ended_count < kIdleRunBatchSize / 2) return;
  }
}

}  // namespace loopcurb::proxy
