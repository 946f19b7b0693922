#include <map>
#include <random>

#include "fixtures.hpp"
#include "support/redis_server.hpp"

namespace loopcurb::store {
namespace {

using testing::Pair;

// Redis truncates times to milliseconds. Tests assert only lower bounds on elapsed time, which load cannot violate.
constexpr Duration kClockResolution = 2ms;

/// Behaviour required of both the embedded and the shared store.
class StoreContract : public testing::TestWithParam<std::string> {
 protected:
  StoreContract() {
    if (GetParam() == "shared") redis.emplace();
    restart();
  }

  void restart() {
    storage.reset();
    storage = unwrap(Storage::open({.data_dir = scratch_dir.get_path(), .shared_url = redis ? redis->get_url() : ""}));
  }

  StoreClient get_client() const { return {storage->get_store()}; }

  TempDirectory scratch_dir;
  std::optional<RedisServer> redis;
  std::unique_ptr<Storage> storage;
};

QuotaClaim make_bucket_claim(std::int64_t per_minute, std::int64_t amount) {
  return {.kind = QuotaClaim::Kind::bucket, .key = make_test_key("bucket"), .limit = per_minute, .amount = amount};
}

TEST_P(StoreContract, WritesReplacesAndErasesRecord) {
  const std::string binary("a\0\r\n\xff", 5);
  EXPECT_EQ(get_client().get("run"), "");
  get_client().put("run", "first");
  get_client().put("run", binary, 1h, Retention::durable);
  EXPECT_EQ(get_client().get("run"), binary);
  get_client().put("run", "third");
  EXPECT_EQ(get_client().get("run"), "third");
  get_client().run_transaction([](Transaction& tx) { tx.erase(make_test_key("run")); });
  EXPECT_EQ(get_client().get("run"), "");
}

TEST_P(StoreContract, TransactionReadsItsOwnWrites) {
  const std::vector claims{make_counter_claim("usd", 100, 30)};
  std::string value;
  QuotaUsage held;
  QuotaUsage settled;
  get_client().run_transaction([&](Transaction& tx) {
    tx.put(make_test_key("run"), "new", 1h, Retention::evictable);
    value = tx.get(make_test_key("run"));
    tx.hold(1, claims);
    held = tx.get_usage(claims[0]);
    tx.settle(1, claims);
    settled = tx.get_usage(claims[0]);
  });
  EXPECT_EQ(value, "new");
  EXPECT_EQ(held.held, 30);
  EXPECT_EQ(settled.spent, 30);
  EXPECT_THAT(get_client().get_usage(claims[0]), Pair(30, 0));
}

TEST_P(StoreContract, ExpiresRecordAfterLifetimeAndNotBefore) {
  constexpr Duration kLifetime = 200ms;
  for (const Retention retention : {Retention::evictable, Retention::durable}) {
    SCOPED_TRACE(retention == Retention::durable ? "durable" : "evictable");
    get_client().put("long-lived", "kept", 1h, retention);
    const Time start_time = get_system_time();
    get_client().put("short-lived", "x", kLifetime, retention);
    ASSERT_TRUE(wait_until([&] { return get_client().get("short-lived").empty(); }));
    EXPECT_GE(get_system_time() - start_time, kLifetime - kClockResolution);
    EXPECT_EQ(get_client().get("long-lived"), "kept");
  }
}

TEST_P(StoreContract, PersistsRecordsAcrossRestart) {
  get_client().put("evictable", "a");
  get_client().put("durable", "b", 1h, Retention::durable);
  for (const Retention retention : {Retention::evictable, Retention::durable}) {
    const std::string name = "erased" + std::to_string(std::to_underlying(retention));
    get_client().put(name, "c", 1h, retention);
    get_client().run_transaction([&](Transaction& tx) { tx.erase(make_test_key(name)); });
  }
  restart();
  EXPECT_EQ(get_client().get("evictable") + get_client().get("durable") + get_client().get("erased0") +
                get_client().get("erased1"),
            "ab");
}

TEST_P(StoreContract, GrantsClaimsAtomically) {
  EXPECT_FALSE(get_client().hold(
      1, {make_counter_claim("usd", 100, 60), make_bucket_claim(10, 5), make_counter_claim("tokens", 10, 11)}));
  EXPECT_THAT(get_client().get_usage(make_counter_claim("usd", 100, 0)), Pair(0, 0));
  EXPECT_THAT(get_client().get_usage(make_bucket_claim(10, 0)), Pair(0, 0));
  EXPECT_TRUE(get_client().hold(2, {make_counter_claim("usd", 100, 60), make_counter_claim("tokens", 10, 10)}));
  EXPECT_FALSE(get_client().hold(3, {make_counter_claim("usd", 100, 41)}));
  EXPECT_TRUE(get_client().hold(4, {make_counter_claim("usd", 100, 40)}));
}

TEST_P(StoreContract, AllowsSmallerHoldAfterRejectionInSameTransaction) {
  ASSERT_TRUE(get_client().hold(1, {make_counter_claim("usd", 100, 70)}));
  std::int64_t granted = 0;
  get_client().run_transaction([&](Transaction& tx) {
    std::vector claims{make_counter_claim("usd", 100, 50)};
    if (!tx.hold(2, claims)) {
      claims[0].amount = 100 - tx.get_usage(claims[0]).held;
      if (!tx.hold(2, claims)) claims[0].amount = 0;
    }
    granted = claims[0].amount;
  });
  EXPECT_EQ(granted, 30);
  EXPECT_THAT(get_client().get_usage(make_counter_claim("usd", 100, 0)), Pair(0, 100));
}

TEST_P(StoreContract, SettlesOnceEvenAboveHoldAmount) {
  ASSERT_TRUE(get_client().hold(1, {make_counter_claim("usd", 100, 60)}));
  const std::vector actual_claims{make_counter_claim("usd", 100, 130)};
  for (int i = 0; i < 3; ++i)
    storage->get_store().transact([&](Transaction& tx) { tx.settle(1, actual_claims); }, {}, OutageMode::fail_open);
  EXPECT_THAT(get_client().get_usage(actual_claims[0]), Pair(130, 0));
  EXPECT_FALSE(get_client().hold(2, {make_counter_claim("usd", 100, 0)}));
}

TEST_P(StoreContract, KeepsLargeAmountsExact) {
  const std::int64_t amount = kMaxAmount - 1;
  for (const HoldId id : {1, 2, 3}) ASSERT_TRUE(get_client().hold(id, {make_counter_claim("usd", 3 * amount, amount)}));
  EXPECT_FALSE(get_client().hold(4, {make_counter_claim("usd", 3 * amount, 1)}));
  get_client().settle(1, {make_counter_claim("usd", 3 * amount, amount - 2)});
  EXPECT_THAT(get_client().get_usage(make_counter_claim("usd", 0, 0)), Pair(amount - 2, 2 * amount));
}

TEST_P(StoreContract, RaisesSpentToMinSpent) {
  QuotaClaim claim = make_counter_claim("run", 100, 30);
  claim.min_spent = 80;
  EXPECT_FALSE(get_client().hold(1, {claim}));
  EXPECT_THAT(get_client().get_usage(claim), Pair(80, 0));
  claim.amount = 20;
  EXPECT_TRUE(get_client().hold(2, {claim}));
  get_client().settle(2, {claim});
  EXPECT_THAT(get_client().get_usage(make_counter_claim("run", 100, 0)), Pair(100, 0));
}

TEST_P(StoreContract, RestoreIsIdempotentAndNeverLowersSpent) {
  for (const std::int64_t amount : {40, 40, 10}) {
    get_client().restore(make_counter_claim("usd", 100, amount));
    EXPECT_THAT(get_client().get_usage(make_counter_claim("usd", 100, 0)), Pair(40, 0)) << "amount " << amount;
  }
  ASSERT_TRUE(get_client().hold(1, {make_counter_claim("usd", 100, 5)}));
  get_client().settle(1, {make_counter_claim("usd", 100, 5)});
  get_client().restore(make_counter_claim("usd", 100, 45));
  EXPECT_THAT(get_client().get_usage(make_counter_claim("usd", 100, 0)), Pair(45, 0));
}

TEST_P(StoreContract, FullBucketAdmitsOversizedClaimAndRefundsOnSettle) {
  EXPECT_TRUE(get_client().hold(1, {make_bucket_claim(2, 1000)}));
  EXPECT_FALSE(get_client().hold(2, {make_bucket_claim(2, 1)}));
  get_client().settle(1, {make_bucket_claim(2, 0)});
  EXPECT_TRUE(get_client().hold(3, {make_bucket_claim(2, 2)}));
}

TEST_P(StoreContract, RefillsBucketOverTime) {
  const Time start_time = get_system_time();
  ASSERT_TRUE(get_client().hold(1, {make_bucket_claim(6000, 6000)}));
  ASSERT_TRUE(wait_until([&] { return get_client().hold(2, {make_bucket_claim(6000, 20)}); }));
  // 6000 tokens per minute is 20 tokens per 200 ms.
  EXPECT_GE(get_system_time() - start_time, 200ms - kClockResolution);
}

TEST_P(StoreContract, RunsTransactionsInSubmissionOrder) {
  get_client().put("list", "-");
  restart();  // empties the shared store's cache, which forces retries
  std::string expected = "-";
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    expected += letter;
    const auto append = [letter](Transaction& tx) {
      tx.put(make_test_key("list"), std::string(tx.get(make_test_key("list"))) + letter, 1h, Retention::evictable);
    };
    storage->get_store().transact(append, {}, OutageMode::fail_closed);
  }
  EXPECT_EQ(get_client().get("list"), expected);
}

TEST_P(StoreContract, EmptyTransactionWaitsForEarlierTransactions) {
  for (int i = 0; i < 50; ++i) get_client().put(std::to_string(i), "x");
  restart();
  std::atomic<int> completed_count = 0;
  for (int i = 0; i < 50; ++i) {
    storage->get_store().transact([i](Transaction& tx) { tx.get(make_test_key(std::to_string(i))); },
                                  [&completed_count](bool) { ++completed_count; }, OutageMode::fail_closed);
  }
  get_client().run_transaction([](Transaction&) {});
  EXPECT_EQ(completed_count, 50);
}

TEST_P(StoreContract, ConcurrentHoldsNeverExceedLimit) {
  std::atomic<int> granted = 0;
  {
    std::vector<std::jthread> threads;
    for (HoldId first_id = 0; first_id < 800; first_id += 100) {
      threads.emplace_back([&, first_id] {
        for (HoldId id = first_id; id < first_id + 20; ++id)
          granted += get_client().hold(id, {make_counter_claim("usd", 100, 3)});
      });
    }
  }
  EXPECT_EQ(granted, 33);
}

/// Applies random holds, settlements, failures, period changes and restarts to the store and to a reference model.
class Simulation {
 public:
  Simulation(std::uint64_t seed, std::unique_ptr<Storage>& storage, std::function<void()> restart)
      : team_("team-" + std::to_string(seed)), random_(seed), storage_(storage), restart_(std::move(restart)) {}

  void run_step() {
    const std::int64_t roll = pick_random(100);
    if (roll < 48) {
      begin_call();
    } else if (roll < 94) {
      end_call(roll < 85 ? pick_random(350) : 0);
    } else if (roll < 98) {
      ++hour_;
    } else {
      restart();
    }
    const QuotaUsage expected = model_[hour_];
    ASSERT_THAT(get_client().get_usage(make_claim(hour_, 0)), Pair(expected.spent, expected.held));
  }

  void check_ledger() {
    for (const auto& [hour, usage] : model_) {
      EXPECT_EQ(query_ledger_spend(hour), usage.spent) << "in hour " << hour;
    }
  }

 private:
  static constexpr std::int64_t kLimit = 2000;

  std::int64_t pick_random(std::size_t choice_count) { return static_cast<std::int64_t>(random_() % choice_count); }
  StoreClient get_client() const { return {storage_->get_store()}; }
  Time get_hour_start(std::int64_t hour) const { return start_ + hour * 1h; }
  QuotaClaim make_claim(std::int64_t hour, NanoUsd amount) const {
    return make_counter_claim(team_ + "/" + std::to_string(hour), kLimit, amount);
  }
  NanoUsd query_ledger_spend(std::int64_t hour) const {
    return unwrap(storage_->get_ledger_queries().query_spend(team_, "",
                                                             {get_hour_start(hour), get_hour_start(hour + 1)}, false))
        .at(0)
        .cost;
  }

  void begin_call() {
    const CallRecord call{.id = generate_call_id(get_system_time()),
                          .time = get_hour_start(hour_),
                          .team = team_,
                          .cost = 1 + pick_random(300)};
    QuotaUsage& usage = model_[hour_];
    const bool granted = get_client().hold(call.id, {make_claim(hour_, call.cost)});
    ASSERT_EQ(granted, usage.spent + usage.held + call.cost <= kLimit);
    if (!granted) return;
    usage.held += call.cost;
    ASSERT_TRUE(storage_->get_ledger().open_call(call));
    open_calls_.emplace_back(hour_, call);
  }

  void end_call(NanoUsd cost) {
    if (open_calls_.empty()) return;
    const auto chosen_call = open_calls_.begin() + pick_random(open_calls_.size());
    auto [hour, call] = *chosen_call;
    open_calls_.erase(chosen_call);
    model_[hour].held -= std::exchange(call.cost, cost);
    model_[hour].spent += cost;
    get_client().settle(call.id, {make_claim(hour, cost)});
    storage_->get_ledger().close_call(call);
  }

  void restart() {
    restart_();
    EXPECT_EQ(std::ranges::count(storage_->get_interrupted_calls(), team_, &CallRecord::team), std::ssize(open_calls_));
    open_calls_.clear();
    for (auto& [hour, usage] : model_) usage.spent += std::exchange(usage.held, 0);
    get_client().restore(make_claim(hour_, query_ledger_spend(hour_)));
  }

  std::string team_;
  std::mt19937_64 random_;
  std::unique_ptr<Storage>& storage_;
  std::function<void()> restart_;
  Time start_ = std::chrono::floor<std::chrono::hours>(get_system_time()) - 30h;
  std::int64_t hour_ = 0;
  std::map<std::int64_t, QuotaUsage> model_;
  std::vector<std::pair<std::int64_t, CallRecord>> open_calls_;
};

TEST_P(StoreContract, MatchesReferenceModel) {
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation(seed, storage, [this] { restart(); });
    for (int step = 0; step < 400; ++step) ASSERT_NO_FATAL_FAILURE(simulation.run_step());
    simulation.check_ledger();
  }
}

INSTANTIATE_TEST_SUITE_P(Stores, StoreContract, testing::Values("embedded", "shared"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace loopcurb::store
