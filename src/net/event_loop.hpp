#pragma once

#include "loopcurb/net/loop.hpp"

// Asio's headers must follow loop.hpp, which includes their prerequisites.
#include <unistd.h>

#include <algorithm>
#include <boost/asio/deferred.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/intrusive/set.hpp>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "loopcurb/core/file_descriptor.hpp"

namespace loopcurb::net {

using Deadline = std::chrono::steady_clock::time_point;
using Callback = std::move_only_function<void()>;

inline Deadline get_steady_time() { return std::chrono::steady_clock::now(); }

inline Deadline compute_deadline(Duration duration) {
  return get_steady_time() + std::min<Duration>(duration, std::chrono::years(10));  // the clamp prevents overflow
}

/// Suspends one coroutine until `wake` is called or its deadline passes, with no allocation and no system call.
class Waiter : public boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  /// Returns an awaitable.
  auto suspend_until(Deadline deadline) {
    deadline_ = deadline;
    return boost::asio::async_initiate<const boost::asio::deferred_t&, void()>(SuspendInitiation{this},
                                                                               boost::asio::deferred);
  }

  /// Schedules the coroutine; it resumes after the caller has returned to the event loop.
  void wake();
  bool has_timed_out() const { return timed_out_; }

  friend bool operator<(const Waiter& a, const Waiter& b) { return a.deadline_ < b.deadline_; }

 private:
  friend struct EventLoop::Impl;

  struct SuspendInitiation {
    Waiter* waiter;
    void operator()(Callback resume) const;
  };

  Deadline deadline_;
  Callback resume_;
  bool timed_out_ = false;
};

/// Receives the edge-triggered epoll events of a file descriptor.
class IoEventHandler {
 public:
  virtual ~IoEventHandler() = default;
  virtual void handle_events(std::uint32_t events) = 0;
};

/// Passes callbacks from other threads to an event loop. It may outlive the loop, and then discards posted callbacks.
class TaskQueue {
 public:
  TaskQueue();

  void post(Callback callback);
  void drain_into(std::vector<Callback>& queue);
  void close();
  int get_wakeup_fd() const { return wakeup_fd_.get(); }

 private:
  FileDescriptor wakeup_fd_;
  std::mutex mutex_;
  std::vector<Callback> callbacks_;
  bool closed_ = false;
};

/// Runs Asio's coroutines on a custom edge-triggered epoll loop. Asio's reactor needs either a failing read or an
/// epoll_ctl to wait for a socket, which on a paced stream is a third of all system calls.
struct EventLoop::Impl : boost::asio::execution_context {
  Impl();

  void run();
  void post(Callback callback);

  /// Registers `fd` once, for all events. Closing `fd` removes it from the epoll set.
  bool register_handler(int fd, IoEventHandler& handler);
  void unregister_handler(int fd) { handlers[static_cast<std::size_t>(fd)] = nullptr; }

  FileDescriptor epoll_fd;
  std::shared_ptr<TaskQueue> task_queue = std::make_shared<TaskQueue>();
  std::vector<IoEventHandler*> handlers;  // indexed by file descriptor
  boost::intrusive::multiset<Waiter, boost::intrusive::constant_time_size<false>> suspended_waiters;
  std::vector<Callback> ready_callbacks;
  bool stopping = false;
  std::thread thread;

 private:
  int compute_poll_timeout_ms() const;
  void poll_events();
  void wake_expired_waiters();
  void run_ready_callbacks();
  void destroy_coroutines();

  std::vector<Callback> running_callbacks_;
};

}  // namespace loopcurb::net
