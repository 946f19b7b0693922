#pragma once

#include <utility>  // Boost 1.81's awaitable.hpp needs it first

#include <boost/asio/awaitable.hpp>
#include <functional>
#include <memory>

#include "loopcurb/core/time.hpp"

namespace loopcurb::net {

template <class T = void>
using Task = boost::asio::awaitable<T>;

/// One thread with its sockets, timers and upstream connection pool. Tasks on one event loop never run concurrently.
class EventLoop {
 public:
  /// Starts the thread.
  EventLoop();
  /// Stops the thread and destroys the coroutines that are still suspended.
  ~EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  /// `spawn` and `post` are thread-safe. An uncaught exception is logged and does not stop the event loop.
  void spawn(Task<> task);
  void post(std::function<void()> callback);

  /// The event loop of the calling thread.
  static EventLoop& get_current();

  struct Impl;
  Impl& get_impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

Task<> sleep_for(Duration duration);

/// An auto-reset event that any thread can notify to wake one coroutine. Copies share their state. Construct it on the
/// waiting coroutine's event loop.
class AsyncEvent {
 public:
  AsyncEvent();

  /// Returns true if notified, before or during the wait, and false after `timeout`. Consumes the notification.
  Task<bool> wait(Duration timeout);
  void notify() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace loopcurb::net
