#include <gtest/gtest.h>

#include <map>

#include "golden_values.hpp"
#include "loopcurb/policy/approvals.hpp"

// The approval records are private to their source file, and the service gives each a random id. So they are tested
// through the functions that read and write them.
namespace loopcurb::compatibility {
namespace {

/// Keeps records without expiry, and supports no counters.
class RecordingTransaction final : public Transaction {
 public:
  RecordingTransaction() = default;

  explicit RecordingTransaction(std::string_view serialized) {
    for (const StoredRecord& record : decode<std::vector<StoredRecord>>(serialized).value()) {
      records_[record.key] = record.value;
    }
  }

  /// Every key and value, in key order.
  std::string serialize() const {
    std::vector<StoredRecord> records;
    records.reserve(records_.size());
    for (const auto& [key, value] : records_) records.push_back({key, value});
    return std::string(encode(records));
  }

  std::string_view get(const Key& key) override {
    const auto record = records_.find(key);
    return record == records_.end() ? std::string_view() : record->second;
  }
  void put(const Key& key, std::string_view value, Duration /*lifetime*/, Retention /*retention*/) override {
    records_[key] = value;
  }
  void erase(const Key& key) override { records_.erase(key); }

  bool hold(HoldId /*id*/, std::span<const QuotaClaim> /*claims*/) override { reject_counter_access(); }
  void settle(HoldId /*id*/, std::span<const QuotaClaim> /*claims*/) override { reject_counter_access(); }
  QuotaUsage get_usage(const QuotaClaim& /*claim*/) override { reject_counter_access(); }
  void restore(const QuotaClaim& /*claim*/) override { reject_counter_access(); }

 private:
  struct StoredRecord {
    Key key{};
    std::string value{};

    static void visit_fields(auto& record, auto&& visit) { visit(record.key, record.value); }
  };

  [[noreturn]] static void reject_counter_access() { throw std::logic_error("RecordingTransaction has no counters"); }

  std::map<Key, std::string> records_;
};

constexpr Time kApprovalTime{std::chrono::seconds(1'799'323'200)};

policy::ApprovalStatus request_refund_approval(Transaction& tx, const std::string& id) {
  return policy::request_approval(
      tx,
      {.id = id,
       .team = "team",
       .agent = "agent",
       .user = "user",
       .session = "session",
       .run = "run",
       .created_at = kApprovalTime},
      {.name = "refund", .group = "billing", .arguments = R"({"order": 7, "amount": 2.50})"},
      {.expires = std::chrono::hours(1)});
}

TEST(Version1Approval, WritesGoldenRecordsInEachStage) {
  RecordingTransaction tx;
  request_refund_approval(tx, "ap_1");
  expect_golden_bytes("open approval records", tx.serialize());

  RecordingTransaction denying_tx(tx.serialize());
  policy::decide_approval(denying_tx, "ap_1", false, "decider", kApprovalTime);
  expect_golden_bytes("denied approval records", denying_tx.serialize());

  policy::decide_approval(tx, "ap_1", true, "decider", kApprovalTime);
  expect_golden_bytes("approved approval records", tx.serialize());

  policy::poll_approval(tx, "ap_1", kApprovalTime);
  expect_golden_bytes("used approval records", tx.serialize());
}

TEST(Version1Approval, ReadsStageFromGoldenRecords) {
  using State = policy::ApprovalStatus::State;
  const std::map<std::string, State> expected_states{
      {"open", State::pending}, {"approved", State::approved}, {"denied", State::denied}, {"used", State::unavailable}};
  for (const auto& [stage, expected_state] : expected_states) {
    RecordingTransaction tx(get_golden_bytes(stage + " approval records"));
    EXPECT_EQ(policy::count_open_approvals(tx, kApprovalTime), stage == "open" ? 1 : 0) << stage;
    EXPECT_EQ(policy::poll_approval(tx, "ap_1", kApprovalTime).state, expected_state) << stage;
  }
}

TEST(Version1Approval, FindsGoldenRecordBySubject) {
  RecordingTransaction tx(get_golden_bytes("approved approval records"));
  const policy::ApprovalStatus status = request_refund_approval(tx, "ap_2");
  EXPECT_EQ(status.id, "ap_1");
  EXPECT_EQ(status.decided_by, "decider");
}

}  // namespace
}  // namespace loopcurb::compatibility
