#pragma once

#include "proxy_state.hpp"

/// The proxy's periodic and start-up work. Each function blocks.
namespace loopcurb::proxy {

/// Restores the counters of `config`'s budgets from the ledger, except those that `previous_config` also has.
Result<> restore_budgets(ProxyState& state, const policy::Config& config, const policy::Config* previous_config);

/// Adds the charges of the previous process's open calls to their runs.
void charge_interrupted_runs(ProxyState& state);

void end_abandoned_runs(ProxyState& state, const ConfigSnapshot& snapshot);

}  // namespace loopcurb::proxy
