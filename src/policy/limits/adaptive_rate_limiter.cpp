#include "loopcurb/policy/adaptive_rate_limiter.hpp"

#include <algorithm>
#include <utility>

namespace loopcurb::policy {
namespace {

constexpr std::size_t kMaxLimitStates = 10'000;
/// A provider's report is ignored after this time.
constexpr Duration kReportLifetime = std::chrono::minutes(2);
/// Up to this reset time, calls wait for a full bucket. That costs no throughput, and is also correct for fixed
/// windows.
constexpr Duration kMaxFixedWindowReset = std::chrono::seconds(2);
constexpr Duration kBurstWindow = std::chrono::milliseconds(100);
constexpr Duration kMaxDelay = std::chrono::minutes(1);
/// Slow start, after a first 429 without limit headers: the rate grows quickly until a second 429 or
/// `kUnlimitedPerSecond`.
constexpr double kSlowStartPerSecond = 5;
constexpr double kSlowStartGrowth = 1.15;
constexpr double kUnlimitedPerSecond = 2'000;
/// Steady state, after the second 429: the limit is known, and the rate stays just below it.
constexpr double kSteadyStateUtilization = 0.96;
constexpr double kSteadyStateGrowth = 1.001;

Duration to_bounded_delay(double seconds) {
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, to_seconds(kMaxDelay))));
}

}  // namespace

Duration AdaptiveRateLimiter::BucketEstimate::get_delay(double amount, Time now) const {
  if (!known || now - reported_at > kReportLifetime) return {};
  const double deficit = total_sent + std::min(amount, capacity) - exhaustion_threshold;
  if (deficit <= 0) return {};
  const Duration refill_delay = to_bounded_delay(deficit / refill_per_second) - (now - reported_at);
  if (now < full_at && full_at - reported_at <= kMaxFixedWindowReset) return full_at - now;
  return std::max(Duration{}, now < full_at ? std::min(refill_delay, full_at - now) : refill_delay);
}

void AdaptiveRateLimiter::BucketEstimate::consume(double amount, Time now) {
  // After `full_at`, the entire capacity is available, regardless of the reported remaining amount.
  if (known && now >= full_at) {
    exhaustion_threshold = std::max(
        exhaustion_threshold,
        std::min(total_sent + capacity, exhaustion_threshold + refill_per_second * to_seconds(now - reported_at)));
    full_at = reported_at = now;
  }
  total_sent += amount;
}

void AdaptiveRateLimiter::BucketEstimate::apply_report(const RateLimitInfo::Window& window,
                                                       double total_sent_at_request, bool is_same_burst, Time now) {
  known = window.limit > 0 || window.reset_after > Duration{};
  const auto remaining = static_cast<double>(window.remaining);
  const auto reported_limit = static_cast<double>(window.limit);
  max_observed_capacity = std::max(max_observed_capacity, remaining + 1);
  // A per-minute bucket refills at `reported_limit / 60` per second. An earlier reset implies a smaller capacity.
  const bool is_minute_bucket =
      reported_limit - remaining <= 1 + 1.1 * reported_limit / 60 * to_seconds(window.reset_after) ||
      window.reset_after == Duration{};
  capacity = std::max(is_minute_bucket ? reported_limit : 0,
                      reported_limit > 0 ? std::min(max_observed_capacity, reported_limit) : max_observed_capacity);
  exhaustion_threshold = std::max(is_same_burst ? exhaustion_threshold : 0, total_sent_at_request + remaining);
  if (is_same_burst && remaining > min_remaining) return;
  min_remaining = remaining;
  const double consumed = capacity - remaining;
  const bool has_reset_time = window.reset_after > Duration{} && consumed > 0;
  refill_per_second = has_reset_time ? consumed / to_seconds(window.reset_after) : capacity / 60;
  reported_at = now;
  full_at =
      now + std::min(kMaxDelay, has_reset_time ? window.reset_after : to_bounded_delay(consumed / refill_per_second));
}

AdaptiveRateLimiter::LimitState& AdaptiveRateLimiter::get_limit_state(Fingerprint id, Time now) {
  if (states_.size() >= kMaxLimitStates) {
    std::erase_if(states_, [now](const auto& entry) { return now - entry.second.last_used_at > kReportLifetime; });
    if (states_.size() >= kMaxLimitStates / 2) states_.clear();
  }
  LimitState& state = states_[id];
  state.last_used_at = now;
  return state;
}

Duration AdaptiveRateLimiter::get_delay(Fingerprint id, std::int64_t tokens, Time now) const {
  const std::scoped_lock lock(mutex_);
  const auto found = states_.find(id);
  if (found == states_.end()) return {};
  const LimitState& state = found->second;
  return std::max({state.not_before - now, state.requests.get_delay(1, now),
                   state.tokens.get_delay(static_cast<double>(tokens), now)});
}

AdaptiveRateLimiter::SendMarker AdaptiveRateLimiter::record_request(Fingerprint id, std::int64_t tokens, Time now) {
  const std::scoped_lock lock(mutex_);
  LimitState& state = get_limit_state(id, now);
  if (now - state.current_burst.burst_start > kBurstWindow)
    state.current_burst = {now, now, state.requests.total_sent, state.tokens.total_sent};
  state.requests.consume(1, now);
  state.tokens.consume(static_cast<double>(tokens), now);
  ++state.accepted_count;
  if (state.requests_per_second > kUnlimitedPerSecond || now - state.last_rejected_at > kReportLifetime)
    state.requests_per_second = 0;
  if (state.requests_per_second > 0) {
    // Allows one `interval` of catch-up for timers that fire late.
    const Duration interval = to_bounded_delay(1 / state.requests_per_second);
    state.not_before = std::max(state.not_before, now - interval) + interval;
    state.requests_per_second *= state.growth_factor;
  }
  return {now, state.current_burst.burst_start, state.current_burst.request_count + 1,
          state.current_burst.token_count + static_cast<double>(tokens)};
}

void AdaptiveRateLimiter::reduce_rate(LimitState& state, const SendMarker& marker, const RateLimitInfo& limit_info,
                                      Time now) {
  const Duration retry_after = std::min(limit_info.retry_after.value_or(std::chrono::seconds(1)), kMaxDelay);
  state.not_before = std::max(state.not_before, now + retry_after);
  // A request that was sent before the last rejection adds no information.
  if (marker.sent_at <= state.last_rejected_at) return;
  --state.accepted_count;
  const Duration elapsed = now - state.last_rejected_at;
  const bool is_explained_by_headers =
      (limit_info.requests && limit_info.requests->remaining == 0) || (limit_info.tokens && state.tokens.known);
  if (is_explained_by_headers) {
    state.requests_per_second = 0;
  } else if (elapsed < kReportLifetime && state.accepted_count >= 1) {
    // The provider's bucket was empty at both ends of `elapsed`, so `accepted_count` equals its refill.
    state.requests_per_second = kSteadyStateUtilization * state.accepted_count / to_seconds(elapsed);
    state.growth_factor = state.accepted_count < 20 ? kSlowStartGrowth : kSteadyStateGrowth;
  } else {
    state.requests_per_second = kSlowStartPerSecond;
    state.growth_factor = kSlowStartGrowth;
  }
  state.last_rejected_at = now;
  state.accepted_count = 0;
}

void AdaptiveRateLimiter::record_response(Fingerprint id, const SendMarker& marker, const RateLimitInfo& limit_info,
                                          Time now) {
  if (!limit_info.limited && !limit_info.requests && !limit_info.tokens) return;
  const std::scoped_lock lock(mutex_);
  LimitState& state = get_limit_state(id, now);
  if (marker.burst_start >= state.reported_burst_start) {
    const bool is_same_burst = std::exchange(state.reported_burst_start, marker.burst_start) == marker.burst_start;
    if (limit_info.requests)
      state.requests.apply_report(*limit_info.requests, marker.request_count, is_same_burst, now);
    if (limit_info.tokens) state.tokens.apply_report(*limit_info.tokens, marker.token_count, is_same_burst, now);
  }
  if (limit_info.limited) reduce_rate(state, marker, limit_info, now);
}

}  // namespace loopcurb::policy
