#include "fixtures.hpp"

namespace loopcurb::net {
namespace {

Task<std::vector<bool>> wait_three_times(std::promise<AsyncEvent>& created_event) {
  AsyncEvent event;
  event.notify();
  std::vector<bool> wait_results;
  wait_results.push_back(co_await event.wait(1min));
  wait_results.push_back(co_await event.wait(1ms));
  created_event.set_value(event);
  wait_results.push_back(co_await event.wait(Duration::max()));
  co_return wait_results;
}

TEST(AsyncEvent, WakesOncePerNotificationAndOutlivesItsLoop) {
  std::promise<AsyncEvent> created_event;
  auto loop = std::make_unique<EventLoop>();
  auto wait_results = start_task(*loop, wait_three_times(created_event));
  const AsyncEvent event = created_event.get_future().get();
  event.notify();
  EXPECT_THAT(wait_results.get(), testing::ElementsAre(true, false, true));
  loop.reset();
  event.notify();
}

Task<> sleep_with_reference(std::shared_ptr<std::promise<void>> started) {
  started->set_value();
  co_await sleep_for(1h);
}

TEST(EventLoop, DestroysSuspendedCoroutines) {
  const auto started = std::make_shared<std::promise<void>>();
  {
    EventLoop loop;
    loop.spawn(sleep_with_reference(started));
    started->get_future().wait();
    EXPECT_EQ(started.use_count(), 2);
  }
  EXPECT_EQ(started.use_count(), 1);
}

}  // namespace
}  // namespace loopcurb::net
