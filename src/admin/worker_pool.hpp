#pragma once

#include <fmt/format.h>

#include <atomic>
#include <functional>
#include <future>
#include <memory>

#include "loopcurb/net/loop.hpp"
#include "request.hpp"

// Must follow the event loop's header, which includes Asio's prerequisites.
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace loopcurb::admin {

/// A thread pool for blocking work, with a bounded queue.
class WorkerPool {
 public:
  explicit WorkerPool(std::size_t thread_count) : pool_(thread_count) {}

  /// `work` must own its captures: it keeps running after the caller is destroyed or `kMaxWaitTime` expires.
  template <class T>
  net::Task<ApiResult<T>> run(std::function<ApiResult<T>()> work) {
    if (pending_count_ >= kMaxQueueLength) {
      co_return make_unavailable_error(
          fmt::format("The admin request queue is full ({} requests). Retry later.", kMaxQueueLength));
    }
    std::packaged_task<ApiResult<T>()> task(std::move(work));
    std::future<ApiResult<T>> result = task.get_future();
    net::AsyncEvent completion;
    ++pending_count_;
    boost::asio::post(pool_, [this, task = std::move(task), completion]() mutable {
      task();
      --pending_count_;
      completion.notify();
    });
    const bool is_finished = co_await completion.wait(kMaxWaitTime);
    if (!is_finished) {
      co_return make_unavailable_error(
          fmt::format("The admin request timed out after {} s.", to_seconds(kMaxWaitTime)));
    }
    co_return result.get();
  }

 private:
  static constexpr int kMaxQueueLength = 256;
  static constexpr Duration kMaxWaitTime = std::chrono::minutes(2);

  std::atomic<int> pending_count_ = 0;
  boost::asio::thread_pool pool_;
};

}  // namespace loopcurb::admin
