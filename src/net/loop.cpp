#include <spdlog/spdlog.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <system_error>

#include "event_loop.hpp"

// Must follow event_loop.hpp, which includes Asio's prerequisites.
#include <boost/asio/co_spawn.hpp>

namespace loopcurb::net {
namespace {

/// Maximum rounds of callbacks between two polls, so that callbacks that post callbacks cannot starve the sockets.
constexpr int kRoundsPerPoll = 4;

thread_local EventLoop* current_loop = nullptr;

struct LoopExecutor {
  EventLoop::Impl* loop;

  boost::asio::execution_context& query(boost::asio::execution::context_t /*property*/) const noexcept { return *loop; }
  static constexpr auto query(boost::asio::execution::blocking_t /*property*/) noexcept {
    return boost::asio::execution::blocking_t::never;
  }
  template <class Function>
  void execute(Function function) const {
    loop->post(std::move(function));
  }
  bool operator==(const LoopExecutor&) const noexcept = default;
};

FileDescriptor check_descriptor(int fd) {
  if (fd < 0) throw std::system_error(errno, std::generic_category(), "cannot start an event loop");
  return FileDescriptor(fd);
}

void log_uncaught_exception(const std::exception_ptr& exception) {
  try {
    if (exception) std::rethrow_exception(exception);
  } catch (const std::exception& error) {
    spdlog::error("uncaught exception in an event loop task: {}", error.what());
  }
}

}  // namespace

void Waiter::SuspendInitiation::operator()(Callback resume) const {
  waiter->resume_ = std::move(resume);
  waiter->timed_out_ = false;
  EventLoop::get_current().get_impl().suspended_waiters.insert(*waiter);
}

void Waiter::wake() {
  if (!is_linked()) return;
  unlink();
  EventLoop::get_current().get_impl().ready_callbacks.push_back(std::exchange(resume_, nullptr));
}

TaskQueue::TaskQueue() : wakeup_fd_(check_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) {}

void TaskQueue::post(Callback callback) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return;
  // Each write triggers an edge, so the eventfd counter is never read.
  if (callbacks_.empty()) eventfd_write(wakeup_fd_.get(), 1);
  callbacks_.push_back(std::move(callback));
}

void TaskQueue::drain_into(std::vector<Callback>& queue) {
  const std::scoped_lock lock(mutex_);
  std::ranges::move(callbacks_, std::back_inserter(queue));
  callbacks_.clear();
}

void TaskQueue::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

EventLoop::Impl::Impl() : epoll_fd(check_descriptor(epoll_create1(EPOLL_CLOEXEC))) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.fd = task_queue->get_wakeup_fd()}};
  epoll_ctl(epoll_fd.get(), EPOLL_CTL_ADD, task_queue->get_wakeup_fd(), &event);
}

void EventLoop::Impl::run() {
  while (!stopping) {
    poll_events();
    wake_expired_waiters();
    for (int round = 0; round < kRoundsPerPoll && !ready_callbacks.empty(); ++round) run_ready_callbacks();
  }
  destroy_coroutines();
}

void EventLoop::Impl::post(Callback callback) {
  if (current_loop != nullptr && &current_loop->get_impl() == this) {
    ready_callbacks.push_back(std::move(callback));
  } else {
    task_queue->post(std::move(callback));
  }
}

bool EventLoop::Impl::register_handler(int fd, IoEventHandler& handler) {
  const auto index = static_cast<std::size_t>(fd);
  if (index >= handlers.size()) handlers.resize(index + 1);
  handlers[index] = &handler;
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.fd = fd}};
  return epoll_ctl(epoll_fd.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

int EventLoop::Impl::compute_poll_timeout_ms() const {
  if (!ready_callbacks.empty()) return 0;
  if (suspended_waiters.empty()) return -1;
  const auto time_left =
      std::chrono::ceil<std::chrono::milliseconds>(suspended_waiters.begin()->deadline_ - get_steady_time());
  return static_cast<int>(std::clamp<std::int64_t>(time_left.count(), 0, 3'600'000));
}

// No coroutine resumes here, so each one sees every event of the batch, such as the closing of a pooled connection.
void EventLoop::Impl::poll_events() {
  std::array<epoll_event, 256> events;
  const int event_count = epoll_wait(epoll_fd.get(), events.data(), events.size(), compute_poll_timeout_ms());
  for (int i = 0; i < event_count; ++i) {
    const epoll_event event = events[static_cast<std::size_t>(i)];
    const auto index = static_cast<std::size_t>(event.data.fd);
    if (event.data.fd == task_queue->get_wakeup_fd()) {
      task_queue->drain_into(ready_callbacks);
    } else if (handlers[index] != nullptr) {
      handlers[index]->handle_events(event.events);
    }
  }
}

void EventLoop::Impl::wake_expired_waiters() {
  const Deadline now = get_steady_time();
  while (!suspended_waiters.empty() && suspended_waiters.begin()->deadline_ <= now) {
    suspended_waiters.begin()->timed_out_ = true;
    suspended_waiters.begin()->wake();
  }
}

void EventLoop::Impl::run_ready_callbacks() {
  running_callbacks_.swap(ready_callbacks);
  for (Callback& callback : running_callbacks_) {
    try {
      callback();
    } catch (const std::exception&) {
      log_uncaught_exception(std::current_exception());
    }
  }
  running_callbacks_.clear();
}

// Destroying a continuation posts its coroutine's destruction, which may destroy further continuations.
void EventLoop::Impl::destroy_coroutines() {
  shutdown();
  task_queue->close();
  task_queue->drain_into(ready_callbacks);
  while (!suspended_waiters.empty() || !ready_callbacks.empty()) {
    while (!suspended_waiters.empty()) suspended_waiters.begin()->wake();
    running_callbacks_.swap(ready_callbacks);
    running_callbacks_.clear();
  }
}

EventLoop::EventLoop() : impl_(std::make_unique<Impl>()) {
  impl_->thread = std::thread([this, impl = impl_.get()] {
    current_loop = this;
    impl->run();
  });
}

EventLoop::~EventLoop() {
  post([this] { impl_->stopping = true; });
  impl_->thread.join();
}

void EventLoop::spawn(Task<> task) {
  boost::asio::co_spawn(boost::asio::any_io_executor(LoopExecutor{impl_.get()}), std::move(task),
                        [](const std::exception_ptr& exception) { log_uncaught_exception(exception); });
}

void EventLoop::post(std::function<void()> callback) { impl_->post(std::move(callback)); }

EventLoop& EventLoop::get_current() { return *current_loop; }

Task<> sleep_for(Duration duration) {
  Waiter waiter;
  co_await waiter.suspend_until(compute_deadline(duration));
}

struct AsyncEvent::State {
  EventLoop* loop = current_loop;
  std::shared_ptr<TaskQueue> task_queue = loop->get_impl().task_queue;
  std::atomic<bool> notified = false;
  Waiter waiter;

  static Task<bool> wait(std::shared_ptr<State> state, Duration timeout) {
    if (!state->notified) co_await state->waiter.suspend_until(compute_deadline(timeout));
    co_return state->notified.exchange(false);
  }
};

AsyncEvent::AsyncEvent() : state_(std::make_shared<State>()) {}

Task<bool> AsyncEvent::wait(Duration timeout) { return State::wait(state_, timeout); }

void AsyncEvent::notify() const {
  const std::shared_ptr<State> state = state_;  // the waiter may see the flag and destroy `*this` at once
  if (state->notified.exchange(true)) return;
  if (current_loop == state->loop) {
    state->waiter.wake();
    return;
  }
  state->task_queue->post([state] {
    if (state->notified) state->waiter.wake();
  });
}

}  // namespace loopcurb::net
