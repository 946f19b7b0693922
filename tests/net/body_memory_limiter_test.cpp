#include "body_memory_limiter.hpp"

#include "fixtures.hpp"

namespace loopcurb::net {
namespace {

Task<AsyncEvent> make_event() { co_return AsyncEvent(); }

class BodyMemoryLimiterTest : public testing::Test {
 protected:
  bool consume_notification() { return start_task(loop, memory_released.wait(0s)).get(); }

  EventLoop loop;
  AsyncEvent memory_released = start_task(loop, make_event()).get();
  BodyMemoryLimiter limiter{100};
};

TEST_F(BodyMemoryLimiterTest, AdmitsBodiesUpToLimit) {
  EXPECT_TRUE(limiter.try_acquire(60, memory_released));
  EXPECT_FALSE(limiter.try_acquire(41, memory_released));
  EXPECT_TRUE(limiter.try_acquire(40, memory_released));
}

TEST_F(BodyMemoryLimiterTest, AdmitsOversizedBodyOnlyAlone) {
  EXPECT_TRUE(limiter.try_acquire(101, memory_released));
  EXPECT_FALSE(limiter.try_acquire(1, memory_released));
}

TEST_F(BodyMemoryLimiterTest, NotifiesRejectedCallerOnRelease) {
  ASSERT_TRUE(limiter.try_acquire(100, memory_released));
  ASSERT_FALSE(limiter.try_acquire(30, memory_released));
  EXPECT_FALSE(consume_notification());
  limiter.release(30);
  EXPECT_TRUE(consume_notification());
  EXPECT_TRUE(limiter.try_acquire(30, memory_released));
}

}  // namespace
}  // namespace loopcurb::net
