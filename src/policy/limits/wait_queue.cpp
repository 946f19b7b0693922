#include "loopcurb/policy/wait_queue.hpp"

#include <algorithm>

namespace loopcurb::policy {

bool WaitQueue::add_waiter(const Waiter& waiter, std::function<void()> wake) {
  const std::scoped_lock lock(mutex_);
  if (size() >= kMaxWaiters || team_waiter_counts_[waiter.team] >= kMaxWaitersPerTeam) return false;
  LimitQueue& queue = queues_[waiter.limit_key];
  auto team = std::ranges::find(queue.teams, waiter.team, &TeamQueue::team);
  if (team == queue.teams.end()) team = queue.teams.insert(team, {waiter.team});
  team->waiters.emplace(waiter.call_id, std::move(wake));
  ++queue.length;
  ++team_waiter_counts_[waiter.team];
  ++size_;
  // The quota may have been released between the admission attempt and this call.
  if (queue.length == 1) team->waiters.begin()->second();
  return true;
}

void WaitQueue::remove_waiter(const Waiter& waiter) {
  const std::scoped_lock lock(mutex_);
  LimitQueue& queue = queues_.at(waiter.limit_key);
  const auto team = std::ranges::find(queue.teams, waiter.team, &TeamQueue::team);
  const bool was_first = team == queue.teams.begin() && team->waiters.begin()->first == waiter.call_id;
  team->waiters.erase(waiter.call_id);
  --queue.length;
  --size_;
  if (--team_waiter_counts_[waiter.team] == 0) team_waiter_counts_.erase(waiter.team);

  if (team->waiters.empty()) {
    queue.teams.erase(team);
  } else if (was_first) {
    queue.teams.splice(queue.teams.end(), queue.teams, team);
  }
  if (queue.teams.empty()) {
    queues_.erase(waiter.limit_key);
  } else if (was_first) {
    queue.teams.front().waiters.begin()->second();
  }
}

bool WaitQueue::is_first(const Waiter& waiter) const {
  const std::scoped_lock lock(mutex_);
  return queues_.at(waiter.limit_key).teams.front().waiters.begin()->first == waiter.call_id;
}

std::size_t WaitQueue::get_length(const Key& limit_key) const {
  const std::scoped_lock lock(mutex_);
  const auto queue = queues_.find(limit_key);
  return queue == queues_.end() ? 0 : queue->second.length;
}

void WaitQueue::wake_first_waiters(std::span<const QuotaClaim> claims) const {
  if (size() == 0) return;
  const std::scoped_lock lock(mutex_);
  for (const QuotaClaim& claim : claims) {
    if (const auto queue = queues_.find(claim.key); queue != queues_.end())
      queue->second.teams.front().waiters.begin()->second();
  }
}

}  // namespace loopcurb::policy
