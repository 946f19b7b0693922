#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "loopcurb/core/result.hpp"
#include "loopcurb/store/ledger.hpp"
#include "loopcurb/store/ledger_queries.hpp"
#include "loopcurb/store/store.hpp"

namespace loopcurb::store {

struct StorageOptions {
  std::filesystem::path data_dir{};
  Duration retention = std::chrono::days(90);  // of calls, runs and tool calls; totals never expire
  std::string shared_url{};                    // redis:// or rediss://; empty for the embedded store
  std::string shared_ca_file{};
  Clock clock = get_system_time;
};

/// All persistent state of a proxy. The store's records survive a restart. Its counters are rebuilt from
/// `LedgerQueries::query_spend` with `Transaction::restore`, so budgets and the ledger cannot diverge.
class Storage {
 public:
  /// Creates and locks the data dir, migrates the schema, and recovers the previous process's journal and open calls.
  static Result<std::unique_ptr<Storage>> open(const StorageOptions& options);
  /// Flushes all pending writes.
  virtual ~Storage() = default;

  virtual Store& get_store() = 0;
  virtual Ledger& get_ledger() = 0;
  virtual LedgerQueries& get_ledger_queries() = 0;

  /// Returns the calls that the previous process left open, with the amounts charged for them.
  virtual const std::vector<CallRecord>& get_interrupted_calls() const = 0;

  /// Returns true once after a shared store recovers from an outage that interrupted a counter restore. No other case
  /// needs a restore: the store tracks what this process has restored and spent, and resends it after server data loss.
  virtual bool take_restore_request() = 0;
};

}  // namespace loopcurb::store
