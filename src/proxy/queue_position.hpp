#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "call_context.hpp"

namespace loopcurb::proxy {

/// A call's position in the queue of the limit that it waits for. It leaves the queue on destruction.
class QueuePosition {
 public:
  QueuePosition(CallContext& context, std::string_view team)
      : context_(context), queue_(context.state.wait_queue), team_(team) {}
  ~QueuePosition() { leave_queue(); }
  QueuePosition(const QueuePosition&) = delete;
  QueuePosition& operator=(const QueuePosition&) = delete;

  /// Keeps the position if the call already waits for `limit_key`. Returns false if the queue is full.
  bool join_queue(const Key& limit_key) {
    if (waiter_ && waiter_->limit_key == limit_key) return true;
    leave_queue();
    const policy::WaitQueue::Waiter waiter{limit_key, compute_fingerprint(team_), context_.id};
    if (!queue_.add_waiter(waiter, [event = context_.get_wake_event()] { event.notify(); })) return false;
    waiter_ = waiter;
    return true;
  }

  void leave_queue() {
    if (waiter_) queue_.remove_waiter(*std::exchange(waiter_, std::nullopt));
  }

  /// Once a call has been first in a queue, it does not wait behind that queue's later calls again.
  bool check_is_first() {
    if (!queue_.is_first(*waiter_)) return false;
    if (!std::ranges::contains(head_reached_keys_, waiter_->limit_key))
      head_reached_keys_.push_back(waiter_->limit_key);
    return true;
  }

  bool has_earlier_waiters(const Key& limit_key) const {
    return !std::ranges::contains(head_reached_keys_, limit_key) && queue_.get_length(limit_key) > 0;
  }

 private:
  CallContext& context_;
  policy::WaitQueue& queue_;
  std::string_view team_;
  std::optional<policy::WaitQueue::Waiter> waiter_;
  std::vector<Key> head_reached_keys_;
};

}  // namespace loopcurb::proxy
