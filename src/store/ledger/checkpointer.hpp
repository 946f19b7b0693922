#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "ledger/journal.hpp"
#include "ledger/writer.hpp"

namespace loopcurb::store {

/// Applies the journal to the database, on a background thread and on demand, and compacts and prunes the database.
class Checkpointer {
 public:
  Checkpointer(Journal& journal, LedgerWriter writer, Clock clock, Duration retention)
      : journal_(journal), writer_(std::move(writer)), clock_(std::move(clock)), retention_(retention) {}

  /// `on_idle` is called once each time the journal becomes idle.
  void start(std::function<void()> on_idle);
  /// Joins the thread and applies the remaining entries.
  void stop();

  Result<> apply_journal();

  /// Calls `operation` with exclusive access to the `LedgerWriter`, and returns its value as a Result.
  auto run_with_writer(const auto& operation) {
    const std::scoped_lock lock(mutex_);
    return catch_database_error([&] { return operation(writer_); });
  }

 private:
  void run_loop(const std::stop_token& stop_token, const std::function<void()>& on_idle);
  bool compact_and_prune();

  Journal& journal_;
  std::mutex mutex_;
  LedgerWriter writer_;
  Clock clock_;
  Duration retention_;
  std::jthread thread_;
};

}  // namespace loopcurb::store
