#include "loopcurb/policy/wait_queue.hpp"

#include <gmock/gmock.h>

namespace loopcurb::policy {
namespace {

class WaitQueueTest : public testing::Test {
 protected:
  static constexpr Key kLimit{1, 1};
  static constexpr Key kOtherLimit{1, 2};

  bool add_waiter(const WaitQueue::Waiter& waiter) {
    return queue.add_waiter(waiter, [this, id = waiter.call_id] { woken_ids.push_back(id); });
  }

  WaitQueue queue;
  std::vector<CallId> woken_ids;
};

TEST_F(WaitQueueTest, ServesTeamsRoundRobinAndCallsInOrder) {
  struct Case {
    const char* name;
    std::vector<std::pair<Fingerprint, CallId>> arrivals;  // team and call id
    std::vector<CallId> expected;
  };
  const std::vector<Case> cases{
      {"one team", {{1, 10}, {1, 11}, {1, 12}}, {10, 11, 12}},
      {"older call that is added later", {{1, 10}, {1, 12}, {1, 11}}, {10, 11, 12}},
      {"two teams", {{1, 10}, {1, 11}, {1, 12}, {2, 20}, {2, 21}}, {10, 20, 11, 21, 12}},
      {"three teams", {{3, 30}, {3, 31}, {1, 10}, {2, 20}, {2, 21}}, {30, 10, 20, 31, 21}},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    woken_ids.clear();
    std::map<CallId, WaitQueue::Waiter> waiters;
    for (const auto& [team, call_id] : row.arrivals)
      ASSERT_TRUE(add_waiter(waiters[call_id] = {kLimit, team, call_id}));
    EXPECT_EQ(queue.get_length(kLimit), row.arrivals.size());

    for (const CallId expected_id : row.expected) {
      for (const auto& [call_id, waiter] : waiters) EXPECT_EQ(queue.is_first(waiter), call_id == expected_id);
      queue.remove_waiter(waiters.extract(expected_id).mapped());
    }
    EXPECT_EQ(woken_ids, row.expected);
    EXPECT_EQ(queue.get_length(kLimit), 0U);
    EXPECT_EQ(queue.size(), 0);
  }
}

TEST_F(WaitQueueTest, KeepsOrderAndWakesNobodyWhenLaterWaiterLeaves) {
  add_waiter({kLimit, 1, 10});
  add_waiter({kLimit, 1, 11});
  add_waiter({kLimit, 2, 20});
  queue.remove_waiter({kLimit, 1, 11});
  EXPECT_TRUE(queue.is_first({kLimit, 1, 10}));
  EXPECT_THAT(woken_ids, testing::ElementsAre(10U));
}

TEST_F(WaitQueueTest, WakesFirstWaiterOfEachReleasedLimit) {
  add_waiter({kLimit, 1, 10});
  add_waiter({kLimit, 2, 20});
  add_waiter({kOtherLimit, 1, 11});
  const std::vector<std::pair<std::vector<QuotaClaim>, std::vector<CallId>>> cases{
      {{{.key = kLimit}}, {10}},
      {{{.key = kOtherLimit}, {.key = kLimit}}, {11, 10}},
      {{{.key = {9, 9}}}, {}},
  };
  for (const auto& [claims, expected] : cases) {
    woken_ids.clear();
    queue.wake_first_waiters(claims);
    EXPECT_EQ(woken_ids, expected);
  }
}

TEST_F(WaitQueueTest, RejectsWaitersAboveTeamAndProcessLimits) {
  CallId last_id = 0;
  const auto fill_team = [&](Fingerprint team) {
    int added_count = 0;
    for (int attempt = 0; attempt < 2001; ++attempt) added_count += add_waiter({kLimit, team, ++last_id}) ? 1 : 0;
    return added_count;
  };
  for (Fingerprint team = 1; team <= 5; ++team) EXPECT_EQ(fill_team(team), 2000);
  EXPECT_EQ(fill_team(6), 0);
  EXPECT_EQ(queue.size(), 10'000);

  queue.remove_waiter({kLimit, 1, 1});
  EXPECT_FALSE(add_waiter({kOtherLimit, 2, ++last_id}));
  EXPECT_EQ(fill_team(1), 1);
}

}  // namespace
}  // namespace loopcurb::policy
