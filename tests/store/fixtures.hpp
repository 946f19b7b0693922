#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "loopcurb/store/storage.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb::store {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline constexpr Time kNoon = std::chrono::sys_days(std::chrono::year(2027) / 1 / 15) + 12h;

/// A clock that changes only through `advance`.
class ManualClock {
 public:
  Time get_time() const { return now_; }
  void advance(Duration duration) { now_ = get_time() + duration; }
  Clock get_clock() {
    return [this] { return get_time(); };
  }

 private:
  std::atomic<Time> now_ = kNoon;
};

template <class T>
T unwrap(Result<T> result) {
  if (!result) throw std::runtime_error(result.error());
  return std::move(*result);
}

/// Polls `condition` for up to 60 s, which allows for a loaded machine. Returns false on timeout.
inline bool wait_until(const auto& condition) {
  for (int attempt = 0; attempt < 6000; ++attempt) {
    if (condition()) return true;
    std::this_thread::sleep_for(10ms);
  }
  return false;
}

inline Key make_test_key(std::string_view name) { return make_key("test", "team", name); }

inline QuotaClaim make_counter_claim(std::string_view name, std::int64_t limit, std::int64_t amount) {
  return {.key = make_test_key(name),
          .limit = limit,
          .amount = amount,
          .charge_on_expiry = amount,
          .expires_at = get_system_time() + 24h * 400};
}

/// Runs each store operation as one blocking transaction.
struct StoreClient {
  Store& store;

  void run_transaction(const Store::TransactionBody& body) const {
    if (!transact_blocking(store, body)) throw std::runtime_error("the store is unavailable");
  }

  std::string get(std::string_view name) const {
    std::string value;
    run_transaction([&](Transaction& tx) { value = tx.get(make_test_key(name)); });
    return value;
  }

  void put(std::string_view name, std::string_view value, Duration lifetime = 1h,
           Retention retention = Retention::evictable) const {
    run_transaction([&](Transaction& tx) { tx.put(make_test_key(name), value, lifetime, retention); });
  }

  bool hold(HoldId id, const std::vector<QuotaClaim>& claims) const {
    bool granted = false;
    run_transaction([&](Transaction& tx) { granted = tx.hold(id, claims); });
    return granted;
  }

  void settle(HoldId id, const std::vector<QuotaClaim>& claims) const {
    run_transaction([&](Transaction& tx) { tx.settle(id, claims); });
  }

  void restore(const QuotaClaim& claim) const {
    run_transaction([&](Transaction& tx) { tx.restore(claim); });
  }

  /// Returns {spent, held}.
  std::pair<std::int64_t, std::int64_t> get_usage(const QuotaClaim& claim) const {
    QuotaUsage usage;
    run_transaction([&](Transaction& tx) { usage = tx.get_usage(claim); });
    return {usage.spent, usage.held};
  }
};

class LedgerTest : public testing::Test {
 protected:
  LedgerTest() { restart(); }

  void restart() {
    storage.reset();
    storage =
        unwrap(Storage::open({.data_dir = data_dir, .retention = std::chrono::days(10), .clock = clock.get_clock()}));
  }

  Ledger& get_ledger() const { return storage->get_ledger(); }
  LedgerQueries& get_ledger_queries() const { return storage->get_ledger_queries(); }

  /// Returns a call at the current time with cost 100 and 30 tokens. If `run` is not empty, the call is its step
  /// `step`.
  CallRecord make_call(std::string run = "", std::int64_t step = 0) {
    clock.advance(1ms);
    return {.id = generate_call_id(clock.get_time()),
            .time = clock.get_time(),
            .team = "support",
            .agent = "triage",
            .run = std::move(run),
            .step = step,
            .model = "gpt-6",
            .usage = {.input = 20, .output = 10},
            .cost = 100};
  }

  std::vector<CallRecord> query_calls(const LedgerFilter& filter = {}) const {
    return unwrap(get_ledger_queries().query_calls(filter)).items;
  }
  RunSummary query_run(const std::string& id) const {
    return unwrap(get_ledger_queries().query_runs({.run = id})).items.at(0);
  }
  ReportRow query_team_report(const LedgerFilter& filter = {}) const {
    return unwrap(get_ledger_queries().query_report(Grouping::team, filter, {})).at(0);
  }

  TempDirectory scratch_dir;
  std::filesystem::path data_dir = scratch_dir.get_path() / "data";
  ManualClock clock;
  std::unique_ptr<Storage> storage;
};

}  // namespace loopcurb::store
