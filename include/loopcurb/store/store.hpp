#pragma once

#include <cstdint>
#include <functional>

#include "loopcurb/core/transaction.hpp"

namespace loopcurb::store {

enum class OutageMode : std::uint8_t {
  /// The transaction has no effect, and `on_complete` receives false within two seconds.
  fail_closed,
  /// The body runs against this process's cached state and `on_complete` receives true. Its spend is sent to the shared
  /// store after the outage.
  fail_open,
};

/// A transactional store of counters, token buckets and small records, independent of LLM concepts. Thread-safe.
class Store {
 public:
  using TransactionBody = std::function<void(Transaction&)>;
  using CompletionCallback = std::function<void(bool committed)>;

  virtual ~Store() = default;

  /// Runs `body` atomically, then calls `on_complete`, which may be empty. The embedded store does both before
  /// returning; a shared store does them on its own thread and never calls `body` after `on_complete`. A transaction
  /// sees the effects of this process's earlier transactions on the same keys. An empty transaction is a barrier: it
  /// completes after all earlier ones.
  virtual void transact(TransactionBody body, CompletionCallback on_complete, OutageMode outage_mode) = 0;

  virtual bool is_healthy() const = 0;
  /// Returns whether other processes also write to this store.
  virtual bool is_shared() const = 0;
};

/// Blocks until `body` completes, so it must not run on an event loop. Returns false if the store is unavailable.
bool transact_blocking(Store& store, Store::TransactionBody body);

}  // namespace loopcurb::store
