#pragma once

#include <mutex>
#include <thread>

#include "fleet/script.hpp"
#include "ledger/checkpointer.hpp"
#include "loopcurb/store/store.hpp"

namespace loopcurb::store {

/// Replicates the ledger across the fleet. Every proxy publishes its calls, but pulls the others' only to serve a
/// query, so a large fleet does not copy every call to every proxy.
class LedgerReplicator {
 public:
  LedgerReplicator(const RedisEndpoint& endpoint, const Store& store, Checkpointer& checkpointer, Clock clock);

  /// Imports the batches that other replicas have published.
  Result<> pull();

 private:
  void run_loop(const std::stop_token& stop_token);
  Result<> publish();
  Result<std::string> run_script(const std::vector<std::string_view>& arguments);

  const Store& store_;
  Checkpointer& checkpointer_;
  Clock clock_;
  std::mutex script_mutex_;
  RedisScript script_;
  std::mutex pull_mutex_;
  std::jthread thread_;
};

}  // namespace loopcurb::store
