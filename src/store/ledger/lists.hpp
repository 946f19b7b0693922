#pragma once

#include "ledger/database.hpp"
#include "loopcurb/store/ledger_queries.hpp"

/// The `LedgerQueries` that list individual calls, runs and tool calls. Each runs inside the caller's transaction.
namespace loopcurb::store {

Page<CallRecord> list_calls(Database& database, const LedgerFilter& filter);
Page<RunSummary> list_runs(Database& database, const LedgerFilter& filter);
Page<AuditEntry> list_tool_calls(Database& database, const LedgerFilter& filter);
std::vector<RunSummary> list_idle_runs(Database& database, Time before, std::size_t limit);

}  // namespace loopcurb::store
