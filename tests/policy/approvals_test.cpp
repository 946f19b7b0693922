#include "loopcurb/policy/approvals.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "clocked_store.hpp"

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;
using State = ApprovalStatus::State;

class Approvals : public ClockedStoreTest {
 protected:
  ApprovalStatus submit_request(std::string arguments,
                                Approval draft = {.team = "support", .session = "s1", .run = "r1"},
                                std::string tool = "refund") {
    draft.id = generate_random_hex(6);
    draft.created_at = now;
    const ToolCall call{.name = std::move(tool), .arguments = std::move(arguments)};
    return transact([&](Transaction& tx) { return request_approval(tx, draft, call, {}); });
  }

  DecideResult submit_decision(const std::string& id, bool approve) {
    return transact([&](Transaction& tx) { return decide_approval(tx, id, approve, "maria", now); });
  }

  ApprovalStatus poll_status(const std::string& id) {
    return transact([&](Transaction& tx) { return poll_approval(tx, id, now); });
  }

  std::vector<Approval> list_open() {
    return transact([&](Transaction& tx) { return list_open_approvals(tx, now); });
  }

  int fill_team_quota(const std::string& team) {
    int created_count = 0;
    while (created_count < 1000 && submit_request(std::to_string(created_count), {.team = team, .run = "r"}).created) {
      ++created_count;
    }
    return created_count;
  }
};

TEST_F(Approvals, ConsumesApprovalOnce) {
  const ApprovalStatus requested = submit_request(R"({"amount":250})");
  EXPECT_TRUE(requested.created);
  EXPECT_EQ(poll_status(requested.id).state, State::pending);
  EXPECT_EQ(submit_decision(requested.id, true), DecideResult::decided);
  EXPECT_THAT(list_open(), testing::IsEmpty());
  EXPECT_THAT(poll_status(requested.id), testing::FieldsAre(State::approved, requested.id, "maria", false));
  EXPECT_EQ(poll_status(requested.id).state, State::unavailable);
  EXPECT_TRUE(submit_request(R"({"amount":250})").created);
}

TEST_F(Approvals, AppliesApprovalToEqualJsonInLaterRunOfSession) {
  submit_decision(submit_request(R"({"amount":250,"to":"é"})").id, true);
  const Approval next_run{.team = "support", .session = "s1", .run = "r2"};
  EXPECT_EQ(submit_request(R"({ "to": "\u00e9", "amount": 250.0 })", next_run).state, State::approved);
  EXPECT_EQ(submit_request(R"({"amount":250,"to":"é"})", next_run).state, State::pending);
}

TEST_F(Approvals, DoesNotApplyApprovalToOtherArgumentsToolOrCaller) {
  const std::string arguments = R"({"id":123456789012345678901234567890,"password":"a"})";
  submit_decision(submit_request(arguments).id, true);
  EXPECT_TRUE(submit_request(R"({"id":123456789012345678901234567891,"password":"a"})").created);
  EXPECT_TRUE(submit_request(R"({"id":123456789012345678901234567890,"password":"b"})").created);
  EXPECT_TRUE(submit_request(arguments, {.team = "support", .session = "s1"}, "delete").created);
  EXPECT_TRUE(submit_request(arguments, {.team = "sales", .session = "s1"}).created);
  EXPECT_TRUE(submit_request(arguments, {.team = "support", .session = "s2", .run = "r1"}).created);
  EXPECT_TRUE(submit_request(arguments, {.team = "support", .user = "bo", .session = "s1"}).created);
  EXPECT_TRUE(submit_request(arguments, {.team = "support", .agent = "other", .session = "s1"}).created);
  EXPECT_TRUE(submit_request(arguments, {.team = "support", .run = "s1"}).created);
  EXPECT_EQ(submit_request(arguments).state, State::approved);
}

TEST_F(Approvals, AppliesApprovalOnlyToSameRunIfThereIsNoSession) {
  submit_decision(submit_request("{}", {.team = "support", .run = "r1"}).id, true);
  EXPECT_TRUE(submit_request("{}", {.team = "support", .run = "r2"}).created);
  EXPECT_EQ(submit_request("{}", {.team = "support", .run = "r1"}).state, State::approved);
}

TEST_F(Approvals, DoesNotApplyApprovalToArgumentsWithDuplicateKey) {
  submit_decision(submit_request(R"({"amount":5})").id, true);
  EXPECT_TRUE(submit_request(R"({"amount":500,"amount":5})").created);
  EXPECT_EQ(submit_request(R"({"amount":5})").state, State::approved);
}

TEST_F(Approvals, ReusesOpenApprovalForRepeatedRequest) {
  const ApprovalStatus first = submit_request(R"({"token":"abc"})");
  EXPECT_THAT(submit_request(R"({"token":"abc"})"), testing::FieldsAre(State::pending, first.id, "", false));
  ASSERT_EQ(list_open().size(), 1U);
  EXPECT_EQ(list_open()[0].arguments, R"({"token":"[masked]"})");
}

TEST_F(Approvals, RejectsSecondDecisionAfterDenial) {
  const std::string id = submit_request("{}").id;
  EXPECT_EQ(submit_decision(id, false), DecideResult::decided);
  EXPECT_EQ(submit_decision(id, true), DecideResult::already_decided);
  EXPECT_EQ(poll_status(id).state, State::denied);
  EXPECT_EQ(submit_request("{}").state, State::pending);
}

TEST_F(Approvals, ExpiresOpenAndUnconsumedApprovals) {
  const std::string open_id = submit_request("[1]").id;
  const std::string approved_id = submit_request("[2]").id;
  now += 59min;
  EXPECT_EQ(submit_decision(approved_id, true), DecideResult::decided);
  EXPECT_THAT(list_open(), testing::ElementsAre(testing::Field(&Approval::id, open_id)));
  now += 1min;
  EXPECT_THAT(list_open(), testing::IsEmpty());
  EXPECT_EQ(submit_decision(open_id, true), DecideResult::not_found);
  EXPECT_EQ(poll_status(approved_id).state, State::unavailable);
  EXPECT_TRUE(submit_request("[2]").created);
}

TEST_F(Approvals, AcceptsOneOfConcurrentDecisions) {
  const std::string id = submit_request("{}").id;
  std::atomic<int> decision_count = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; ++i)
      threads.emplace_back([&, i] { decision_count += submit_decision(id, i % 2 == 0) == DecideResult::decided; });
  }
  EXPECT_EQ(decision_count, 1);
}

TEST_F(Approvals, ReturnsUnavailableForOversizedArguments) {
  EXPECT_EQ(submit_request(std::string(300'000, ' ')).state, State::unavailable);
}

TEST_F(Approvals, EnforcesQuotaPerTeam) {
  EXPECT_EQ(fill_team_quota("noisy"), 512);
  EXPECT_TRUE(submit_request("{}").created);
  EXPECT_EQ(transact([&](Transaction& tx) { return count_open_approvals(tx, now); }), 513);
  EXPECT_EQ(list_open().front().team, "support");

  submit_decision(list_open().back().id, false);
  EXPECT_TRUE(submit_request("{}", {.team = "noisy", .run = "r"}).created);
}

}  // namespace
}  // namespace loopcurb::policy
