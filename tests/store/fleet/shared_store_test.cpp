#include "fleet/shared_store.hpp"

#include <future>

#include "faulty_proxy.hpp"
#include "store/fixtures.hpp"
#include "support/certificate.hpp"

namespace loopcurb::store {
namespace {

using testing::Pair;

QuotaClaim make_usd_claim(std::int64_t amount) { return make_counter_claim("usd", 1000, amount); }

void increment_steps(Transaction& tx) {
  tx.save(make_test_key("steps"), tx.load<int>(make_test_key("steps")).value_or(0) + 1, 1h);
}

int read_step_count(Store& store) { return decode<int>(StoreClient{store}.get("steps")).value_or(0); }

bool transact_fail_open(Store& store, const Store::TransactionBody& body) {
  const auto promise = std::make_shared<std::promise<bool>>();
  store.transact(body, [promise](bool committed) { promise->set_value(committed); }, OutageMode::fail_open);
  return promise->get_future().get();
}

class Fleet : public testing::Test {
 protected:
  static std::unique_ptr<SharedStore> join_fleet(const std::string& url, std::uint64_t replica_id,
                                                 Duration lease = 10s) {
    return unwrap(SharedStore::open({unwrap(RedisEndpoint::parse(url, "")), replica_id, lease}));
  }

  static void hold_and_settle(Store& store, HoldId id, std::int64_t amount) {
    ASSERT_TRUE(StoreClient{store}.hold(id, {make_usd_claim(amount)}));
    StoreClient{store}.settle(id, {make_usd_claim(amount)});
  }

  /// Waits until `second_replica` reads the usage {`spent`, `held`}.
  bool wait_for_usage(std::int64_t spent, std::int64_t held) {
    QuotaUsage usage{-1, -1};
    const bool reached = wait_until([&] {
      return transact_blocking(*second_replica, [&](Transaction& tx) { usage = tx.get_usage(make_usd_claim(0)); }) &&
             usage.spent == spent && usage.held == held;
    });
    EXPECT_THAT(std::pair(usage.spent, usage.held), Pair(spent, held));
    return reached;
  }

  RedisServer redis;
  FaultyProxy faulty_proxy{redis.get_port()};
  std::unique_ptr<SharedStore> first_replica = join_fleet(faulty_proxy.get_url(), 1);
  std::unique_ptr<SharedStore> second_replica = join_fleet(redis.get_url(), 2);
};

TEST_F(Fleet, ConcurrentReplicasAllCommitWithoutLostUpdates) {
  const auto third_replica = join_fleet(redis.get_url(), 3);
  std::atomic<int> granted = 0;
  {
    std::array<std::jthread, 30> callers;
    for (HoldId caller = 0; caller < callers.size(); ++caller) {
      callers.at(caller) = std::jthread([&, caller] {
        const StoreClient client{
            *std::array{first_replica.get(), second_replica.get(), third_replica.get()}.at(caller % 3)};
        for (HoldId call = 0; call < 20; ++call) {
          bool held = false;
          client.run_transaction([&](Transaction& tx) {
            increment_steps(tx);
            held = tx.hold(caller * 100 + call, std::array{make_usd_claim(7)});
          });
          granted += held;
        }
      });
    }
  }
  EXPECT_EQ(read_step_count(*first_replica), 600);
  EXPECT_EQ(granted, 1000 / 7);
}

TEST_F(Fleet, RunsBodyOnceDespiteCounterContention) {
  hold_and_settle(*first_replica, 1, 10);
  int body_run_count = 0;
  for (HoldId id = 2; id < 12; ++id) {
    hold_and_settle(*second_replica, id, 10);
    StoreClient{*first_replica}.run_transaction([&](Transaction& tx) {
      ++body_run_count;
      increment_steps(tx);
      tx.hold(id, std::array{make_usd_claim(1)});
    });
  }
  EXPECT_EQ(body_run_count, 10);
}

TEST_F(Fleet, SumsRestoresAcrossReplicasOncePerReplica) {
  for (int round = 0; round < 2; ++round) {
    StoreClient{*first_replica}.restore(make_usd_claim(100));
    StoreClient{*second_replica}.restore(make_usd_claim(30));
    first_replica.reset();
    first_replica = join_fleet(redis.get_url(), 1);
  }
  EXPECT_THAT(StoreClient{*second_replica}.get_usage(make_usd_claim(0)), Pair(130, 0));
}

TEST_F(Fleet, ChargesOnceAfterLostResponse) {
  ASSERT_TRUE(StoreClient{*first_replica}.hold(1, {make_usd_claim(100)}));
  faulty_proxy.drop_response_to("marker");
  StoreClient{*first_replica}.run_transaction([](Transaction& tx) {
    tx.put(make_test_key("note"), "marker", 1h, Retention::evictable);
    increment_steps(tx);
    tx.settle(1, std::array{make_usd_claim(60)});
  });
  EXPECT_EQ(faulty_proxy.get_dropped_response_count(), 1);
  EXPECT_EQ(read_step_count(*second_replica), 1);
  EXPECT_THAT(StoreClient{*second_replica}.get_usage(make_usd_claim(0)), Pair(60, 0));
}

TEST_F(Fleet, ChargesOnceAfterLostResponseAndOutage) {
  ASSERT_TRUE(StoreClient{*first_replica}.hold(1, {make_usd_claim(100)}));
  faulty_proxy.drop_response_to("marker", true);
  EXPECT_TRUE(transact_fail_open(*first_replica, [](Transaction& tx) {
    tx.put(make_test_key("note"), "marker", 1h, Retention::evictable);
    increment_steps(tx);
    tx.settle(1, std::array{make_usd_claim(60)});
  }));
  faulty_proxy.end_partition();
  ASSERT_TRUE(wait_until([&] { return first_replica->is_healthy(); }));
  EXPECT_THAT(StoreClient{*first_replica}.get_usage(make_usd_claim(0)), Pair(60, 0));
  EXPECT_EQ(read_step_count(*first_replica), 1);
}

TEST_F(Fleet, ReleasesHoldWhoseResponseWasLost) {
  faulty_proxy.drop_response_to("marker", true);
  EXPECT_FALSE(transact_blocking(*first_replica, [](Transaction& tx) {
    tx.put(make_test_key("note"), "marker", 1h, Retention::evictable);
    tx.hold(1, std::array{make_usd_claim(100)});
  }));
  EXPECT_TRUE(wait_for_usage(0, 100));
  faulty_proxy.end_partition();
  EXPECT_TRUE(wait_for_usage(0, 0));
}

TEST_F(Fleet, FrozenServerFailsTransactionAndDiscardsItOnResume) {
  ASSERT_TRUE(StoreClient{*second_replica}.hold(1, {make_usd_claim(100)}));
  redis.suspend();
  EXPECT_FALSE(transact_blocking(*second_replica, [](Transaction& tx) {
    increment_steps(tx);
    tx.hold(2, std::array{make_usd_claim(500)});
  }));
  EXPECT_FALSE(second_replica->is_healthy());
  EXPECT_TRUE(
      transact_fail_open(*second_replica, [](Transaction& tx) { tx.settle(1, std::array{make_usd_claim(70)}); }));
  redis.resume();
  EXPECT_TRUE(wait_for_usage(70, 0));
  EXPECT_EQ(read_step_count(*second_replica), 0);
}

TEST_F(Fleet, FailOpenUsesCachedStateAndSyncsAfterOutage) {
  hold_and_settle(*second_replica, 1, 600);
  hold_and_settle(*first_replica, 2, 100);
  faulty_proxy.start_partition();
  std::vector<bool> granted;
  for (const HoldId id : {3, 4}) {
    bool held = false;
    transact_fail_open(*first_replica, [&](Transaction& tx) {
      increment_steps(tx);
      tx.put(make_test_key("contested"), "first", 1h, Retention::evictable);
      held = tx.hold(id, std::array{make_usd_claim(200)});
    });
    granted.push_back(held);
  }
  EXPECT_THAT(granted, ElementsAre(true, false));
  StoreClient{*second_replica}.put("contested", "second");
  faulty_proxy.end_partition();
  EXPECT_TRUE(wait_for_usage(700, 200));
  EXPECT_TRUE(wait_until([&] { return read_step_count(*second_replica) == 2; }));
  EXPECT_EQ(StoreClient{*first_replica}.get("contested"), "second");
}

TEST_F(Fleet, DoesNotRegrantBudgetAfterServerDataLoss) {
  hold_and_settle(*second_replica, 1, 300);
  ASSERT_TRUE(StoreClient{*second_replica}.hold(2, {make_usd_claim(100)}));
  redis.save();
  hold_and_settle(*first_replica, 3, 500);
  const std::array<std::function<void()>, 2> data_loss_faults{[&] { redis.restart(); }, [&] { redis.flush(); }};
  for (const auto& inject_fault : data_loss_faults) {
    inject_fault();
    bool granted = true;
    ASSERT_TRUE(wait_until([&] {
      return transact_blocking(*second_replica,
                               [&](Transaction& tx) { granted = tx.hold(4, std::array{make_usd_claim(101)}); });
    }));
    ASSERT_FALSE(granted);
    EXPECT_TRUE(wait_for_usage(800, 100));
  }
}

TEST_F(Fleet, RestoresAfterOutageAtStartup) {
  first_replica.reset();
  faulty_proxy.start_partition();
  first_replica = join_fleet(faulty_proxy.get_url(), 1);
  EXPECT_FALSE(transact_blocking(*first_replica, [](Transaction& tx) { tx.restore(make_usd_claim(250)); }));
  faulty_proxy.end_partition();
  EXPECT_TRUE(wait_for_usage(250, 0));
  EXPECT_TRUE(wait_until([&] { return first_replica->take_restore_request(); }));
  EXPECT_FALSE(first_replica->take_restore_request());
}

TEST_F(Fleet, ChargesHoldsOnceAndFreesSlotsOfDeadReplica) {
  QuotaClaim slot = make_counter_claim("slots", 1, 1);
  slot.charge_on_expiry = 0;
  auto failing_replica = join_fleet(redis.get_url(), 3, 200ms);
  ASSERT_TRUE(StoreClient{*failing_replica}.hold(1, {make_usd_claim(100), slot}));
  failing_replica.reset();
  EXPECT_TRUE(wait_for_usage(100, 0));
  EXPECT_THAT(StoreClient{*second_replica}.get_usage(slot), Pair(0, 0));
  failing_replica = join_fleet(redis.get_url(), 3);
  StoreClient{*failing_replica}.restore(make_usd_claim(100));
  hold_and_settle(*failing_replica, 2, 5);
  EXPECT_THAT(StoreClient{*second_replica}.get_usage(make_usd_claim(0)), Pair(105, 0));
}

TEST_F(Fleet, ChargesActualCostToPartitionedReplica) {
  const auto partitioned_replica = join_fleet(faulty_proxy.get_url(), 3, 200ms);
  ASSERT_TRUE(StoreClient{*partitioned_replica}.hold(1, {make_usd_claim(100)}));
  faulty_proxy.start_partition();
  EXPECT_TRUE(wait_for_usage(100, 0));
  faulty_proxy.end_partition();
  EXPECT_TRUE(wait_for_usage(0, 100));
  transact_fail_open(*partitioned_replica, [](Transaction& tx) { tx.settle(1, std::array{make_usd_claim(20)}); });
  EXPECT_TRUE(wait_for_usage(20, 0));
}

TEST_F(Fleet, SetsExpiryOnEveryKey) {
  StoreClient{*first_replica}.put("record", "x", Duration::max(), Retention::durable);
  ASSERT_TRUE(StoreClient{*first_replica}.hold(
      1, {make_usd_claim(1), {.kind = QuotaClaim::Kind::bucket, .key = make_test_key("b"), .limit = 1, .amount = 1}}));
  EXPECT_THAT(redis.send_command("INFO keyspace"), testing::ContainsRegex("keys=7,expires=7"));
}

TEST(StoreUrl, AppliesUserPasswordAndDatabase) {
  const RedisServer redis({"--user", "default", "off", "--user", "curb", "on", ">p@ss", "~loopcurb:*", "+@read",
                           "+@write", "+@scripting", "+@connection", "+time"});
  const auto open_store = [&](const std::string& credentials, const std::string& database = "3") {
    const std::string url = "redis://" + credentials + "127.0.0.1:" + std::to_string(redis.get_port()) + "/" + database;
    return SharedStore::open({unwrap(RedisEndpoint::parse(url, "")), 1});
  };
  EXPECT_TRUE(StoreClient{*unwrap(open_store("curb:p%40ss@"))}.hold(1, {make_usd_claim(1)}));
  StoreClient{*unwrap(open_store("curb:p%40ss@"))}.put("record", "x");
  EXPECT_EQ(StoreClient{*unwrap(open_store("curb:p%40ss@"))}.get("record"), "x");
  EXPECT_EQ(StoreClient{*unwrap(open_store("curb:p%40ss@", "4"))}.get("record"), "");
  EXPECT_THAT(open_store("curb:secret@").error_or(""),
              testing::AllOf(HasSubstr("WRONGPASS"), testing::Not(HasSubstr("secret"))));
  EXPECT_THAT(open_store("").error_or(""), HasSubstr("NOAUTH"));
}

TEST(StoreUrl, DoesNotQuoteInvalidUrlInError) {
  for (const char* url : {"http://:secret@127.0.0.1", "redis://:secret@", "redis://:secret@127.0.0.1/x",
                          "redis://:secret@127.0.0.1:99999", "secret"}) {
    EXPECT_THAT(RedisEndpoint::parse(url, "").error_or(""),
                testing::AllOf(HasSubstr("store.url"), testing::Not(HasSubstr("secret"))));
  }
}

TEST(StoreUrl, ReportsUnreadableCaFile) {
  const TempDirectory directory;
  const std::string ca_file = directory.get_path() / "missing.pem";
  EXPECT_THAT(RedisEndpoint::parse("rediss://127.0.0.1", ca_file).error_or(""),
              testing::AllOf(HasSubstr("store.ca_file"), HasSubstr(ca_file)));
}

TEST(StoreUrl, VerifiesTlsCertificateAndHostName) {
  const Certificate certificate("IP:127.0.0.1");
  const std::string cert_file = certificate.get_cert_file();
  const ReservedPort port;
  const RedisServer redis({"--tls-port", std::to_string(port.get_number()), "--tls-cert-file", cert_file,
                           "--tls-key-file", certificate.get_key_file(), "--tls-auth-clients", "no", "--requirepass",
                           "word"});
  const auto open_store = [&](const std::string& host, const std::string& ca_file) {
    const std::string url = "rediss://:word@" + host + ":" + std::to_string(port.get_number());
    return SharedStore::open({unwrap(RedisEndpoint::parse(url, ca_file)), 1});
  };
  const std::string large_value(300'000, 'x');
  StoreClient{*unwrap(open_store("127.0.0.1", cert_file))}.put("record", large_value);
  EXPECT_EQ(StoreClient{*unwrap(open_store("127.0.0.1", cert_file))}.get("record"), large_value);
  EXPECT_THAT(open_store("127.0.0.1", "").error_or(""), HasSubstr("certificate"));
  EXPECT_THAT(open_store("localhost", cert_file).error_or(""), HasSubstr("certificate"));
}

}  // namespace
}  // namespace loopcurb::store
