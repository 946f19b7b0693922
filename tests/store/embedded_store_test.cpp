#include <fstream>

#include "fixtures.hpp"
#include "loopcurb/store/memory_store.hpp"

namespace loopcurb::store {
namespace {

class MemoryStore : public testing::Test {
 protected:
  ManualClock clock;
  std::unique_ptr<Store> store = make_memory_store(clock.get_clock());
  StoreClient client{*store};
  std::string large_value = std::string(20'000, 'x');
};

TEST_F(MemoryStore, EvictsOldestRecordsExceptDurable) {
  client.put("durable", "kept", 1h, Retention::durable);
  for (int i = 0; i < 4000; ++i) client.put(std::to_string(i), large_value);
  EXPECT_EQ(client.get("0"), "");
  EXPECT_EQ(client.get("durable"), "kept");
  for (int i = 3200; i < 4000; ++i) ASSERT_EQ(client.get(std::to_string(i)), large_value) << i;
}

TEST_F(MemoryStore, RewritingOneRecordEvictsNoOtherRecord) {
  for (int i = 0; i < 700; ++i) client.put(std::to_string(i), large_value + std::to_string(i));
  for (int i = 0; i < 5000; ++i) client.put("busy", large_value);
  for (int i = 0; i < 700; ++i) ASSERT_EQ(client.get(std::to_string(i)), large_value + std::to_string(i)) << i;
}

TEST_F(MemoryStore, OversizedValueErasesPreviousVersion) {
  client.put("run", "old");
  ASSERT_EQ(client.get("run"), "old");
  client.put("run", std::string(2'000'000, 'x'));
  EXPECT_EQ(client.get("run"), "");
}

TEST_F(MemoryStore, RefillsBucketByLimitPerMinute) {
  const auto make_claims = [](std::int64_t amount) {
    return std::vector<QuotaClaim>{
        {.kind = QuotaClaim::Kind::bucket, .key = make_test_key("rate"), .limit = 60, .amount = amount}};
  };
  ASSERT_TRUE(client.hold(1, make_claims(60)));
  clock.advance(9999ms);
  EXPECT_FALSE(client.hold(2, make_claims(10)));
  clock.advance(1ms);
  EXPECT_TRUE(client.hold(2, make_claims(10)));
}

TEST_F(MemoryStore, RemovesExpiredCounterOnlyWithoutHolds) {
  QuotaClaim claim = make_counter_claim("usd", 100, 10);
  claim.expires_at = clock.get_time() + 1h;
  ASSERT_TRUE(client.hold(1, {claim}));
  const auto get_usage_after_expiry = [&] {
    for (int i = 0; i < 100; ++i) {
      clock.advance(1h);
      client.get_usage(claim);
    }
    return client.get_usage(claim);
  };
  EXPECT_THAT(get_usage_after_expiry(), testing::Pair(0, 10));
  client.settle(1, {claim});
  ASSERT_THAT(client.get_usage(claim), testing::Pair(10, 0));
  EXPECT_THAT(get_usage_after_expiry(), testing::Pair(0, 0));
}

using RecordFile = LedgerTest;

TEST_F(RecordFile, ReloadsRecordsAfterWraparound) {
  const std::string large_value(20'000, 'x');
  StoreClient{storage->get_store()}.put("quiet", "kept");
  for (int i = 0; i < 3000; ++i) StoreClient{storage->get_store()}.put("busy", large_value + std::to_string(i));
  restart();
  EXPECT_EQ(StoreClient{storage->get_store()}.get("quiet"), "kept");
  EXPECT_EQ(StoreClient{storage->get_store()}.get("busy"), large_value + "2999");
}

TEST_F(RecordFile, DropsTornRecord) {
  StoreClient{storage->get_store()}.put("run", "intact");
  StoreClient{storage->get_store()}.put("run", std::string(1000, 't'));
  storage.reset();
  std::fstream(data_dir / "records", std::ios::in | std::ios::out).seekp(4096 + 500) << "damage";
  restart();
  EXPECT_EQ(StoreClient{storage->get_store()}.get("run"), "intact");
}

}  // namespace
}  // namespace loopcurb::store
