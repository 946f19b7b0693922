#pragma once

#include "loopcurb/net/loop.hpp"
#include "loopcurb/store/store.hpp"

namespace loopcurb::proxy {

/// Runs `body` in `store` without blocking the event loop. Returns false if the store is unavailable.
net::Task<bool> run_transaction(store::Store& store, store::Store::TransactionBody body,
                                store::OutageMode outage_mode = store::OutageMode::fail_closed);

}  // namespace loopcurb::proxy
