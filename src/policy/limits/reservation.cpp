#include "reservation.hpp"

#include <fmt/format.h>

#include <ranges>

#include "budget_keys.hpp"
#include "call_rules.hpp"
#include "claims.hpp"
#include "run_limits.hpp"

namespace loopcurb::policy {

Reservation::Reservation(Transaction& tx, const AdmissionRequest& request, const CostUpperBound* upper_bound,
                         AdmissionDecision& decision, Time now)
    : tx_(tx), request_(request), upper_bound_(upper_bound), decision_(decision), hold_(decision.hold), now_(now) {}

std::int64_t Reservation::get_min_cap() const { return std::max(kMinOutputCap, request_.info.min_output_cap); }

void Reservation::set_cap(std::int64_t cap, Reason reason) {
  const RequestInfo& call = request_.info;
  cap_ = std::min(cap, request_.model->get_max_output());
  decision_.edits.output_cap = cap_;
  if (call.thinking_budget >= cap_) {
    decision_.edits.thinking_budget = std::max({cap_ / 2, kMinOutputCap / 2, call.min_thinking_budget});
  }
  if (decision_.reason == Reason::none || decision_.reason == Reason::max_output_tokens) decision_.reason = reason;
}

bool Reservation::apply_configured_cap() {
  const auto& configured_cap = request_.get_policy().call.max_output_tokens;
  if (!configured_cap || *configured_cap >= cap_ || !request_.info.supports_output_cap) return true;
  if (get_min_cap() > kMinOutputCap && *configured_cap < get_min_cap()) {
    decision_.action = AdmissionDecision::Action::refuse;
    decision_.refusal = {Reason::max_output_tokens, "the minimum thinking budget exceeds the output cap " +
                                                        format_rule_source(request_, "call.max_output_tokens")};
    return false;
  }
  set_cap(*configured_cap, Reason::max_output_tokens);
  return true;
}

void Reservation::update_hold_amounts() {
  if (upper_bound_ != nullptr) {
    const UsageEstimate& estimate = request_.usage_estimate;
    hold_.usage = upper_bound_->compute_usage(cap_);
    hold_.cost = upper_bound_->compute_cost(cap_);
    hold_.expected_input = upper_bound_->get_expected_input();
    hold_.rate_tokens =
        static_cast<std::int64_t>(static_cast<double>(hold_.expected_input) * estimate.input_ratio +
                                  std::min(estimate.output_tokens, static_cast<double>(hold_.usage.output)));
  }
  set_claim_amounts(hold_.limits, {hold_.cost, hold_.usage.get_total_tokens(), 1, hold_.rate_tokens, 1}, hold_.claims);
}

/// Returns the largest output cap whose upper bound is at most `remaining`; -1 if the input alone exceeds it.
std::int64_t Reservation::find_max_affordable_cap(Limit::Measure measure, std::int64_t remaining) const {
  const auto caps = std::views::iota(std::int64_t{0}, cap_ + 1);
  const auto first_too_large = std::ranges::partition_point(caps, [&](std::int64_t cap) {
    return (measure == Limit::Measure::cost ? upper_bound_->compute_cost(cap)
                                            : upper_bound_->compute_usage(cap).get_total_tokens()) <= remaining;
  });
  return static_cast<std::int64_t>(first_too_large - caps.begin()) - 1;
}

bool Reservation::fit_cap_to_budget(const std::vector<QuotaUsage>& usages) {
  for (std::size_t i = 0; i < usages.size(); ++i) {
    const Limit& limit = hold_.limits[i];
    const QuotaClaim& claim = hold_.claims[i];
    const std::int64_t remaining = claim.limit - usages[i].spent;
    if (!limit.is_spend_limit() || claim.amount <= remaining) continue;

    Refusal refusal = make_spend_refusal(request_, limit, claim, usages[i]);
    const std::int64_t cap = request_.info.supports_output_cap ? find_max_affordable_cap(limit.measure, remaining) : -1;
    if (cap >= get_min_cap()) {
      set_cap(cap, refusal.reason);
      update_hold_amounts();
      continue;
    }
    if (limit.budget != nullptr && request_.is_enforcing() && tx_.get(make_exhausted_key(claim)).empty()) {
      tx_.put(make_exhausted_key(claim), "1", limit.resets_at - now_,
              limit.budget->each_user ? Retention::evictable : Retention::durable);
    }
    decision_.action = AdmissionDecision::Action::refuse;
    decision_.refusal = std::move(refusal);
    return false;
  }
  return true;
}

bool Reservation::must_wait(const Backpressure& backpressure, const std::vector<QuotaUsage>& usages) {
  for (std::size_t i = 0; i < usages.size(); ++i) {
    const QuotaClaim& claim = hold_.claims[i];
    if (is_within_limit(claim, usages[i]) && !backpressure.has_queue(claim.key)) continue;
    decision_.refusal = make_wait_refusal(request_, hold_.limits[i], claim, usages[i]);
    decision_.wait_key = claim.key;
    if (claim.kind == QuotaClaim::Kind::bucket) decision_.delay_per_waiter = compute_refill_time(claim, claim.amount);
    return true;
  }
  if (backpressure.provider_delay <= Duration{} && !backpressure.has_queue(backpressure.provider_key)) return false;
  decision_.refusal = {
      .reason = Reason::rate_limit,
      .message =
          fmt::format("upstream \"{}\" is at the provider's own rate limit (config key for the wait: call.max_wait)",
                      request_.upstream->name),
      .retry_after = backpressure.provider_delay};
  decision_.wait_key = backpressure.provider_key;
  decision_.delay_per_waiter = backpressure.provider_delay;
  return true;
}

void Reservation::enforce_limits(const Backpressure& backpressure) {
  if (upper_bound_ != nullptr && !apply_configured_cap()) return;
  update_hold_amounts();
  const bool has_no_backpressure =
      backpressure.provider_delay <= Duration{} && !backpressure.has_queue(backpressure.provider_key) &&
      std::ranges::none_of(hold_.claims,
                           [&backpressure](const QuotaClaim& claim) { return backpressure.has_queue(claim.key); });
  if (has_no_backpressure && (hold_.claims.empty() || (request_.is_enforcing() && tx_.hold(request_.id, hold_.claims))))
    return;

  std::vector<QuotaUsage> usages;
  usages.reserve(hold_.claims.size());
  for (const QuotaClaim& claim : hold_.claims) usages.push_back(tx_.get_usage(claim));
  if (!fit_cap_to_budget(usages)) return;
  const bool is_blocked = must_wait(backpressure, usages);
  if (is_blocked || (request_.is_enforcing() && !hold_.claims.empty() && !tx_.hold(request_.id, hold_.claims))) {
    decision_.action = AdmissionDecision::Action::wait;
  }
}

/// Under `mode: observe`, spend is counted but not limited. A token bucket that cannot cover its claim is skipped.
void Reservation::hold_without_enforcement() {
  const bool would_wait = decision_.action == AdmissionDecision::Action::wait;
  const Reason violation =
      decision_.action == AdmissionDecision::Action::allow ? decision_.reason : decision_.refusal.reason;
  if (decision_.observed_reason == Reason::none) decision_.observed_reason = violation;
  decision_.action = AdmissionDecision::Action::allow;
  decision_.reason = Reason::none;
  decision_.edits.output_cap = decision_.edits.thinking_budget = std::nullopt;
  cap_ = upper_bound_ != nullptr ? upper_bound_->get_default_cap() : 0;
  update_hold_amounts();
  for (std::size_t i = hold_.claims.size(); i-- > 0;) {
    QuotaClaim& claim = hold_.claims[i];
    if (claim.kind == QuotaClaim::Kind::counter) {
      claim.limit = 1000 * kMaxAmount;
    } else if (would_wait || !is_within_limit(claim, tx_.get_usage(claim))) {
      hold_.claims.erase(hold_.claims.begin() + static_cast<std::ptrdiff_t>(i));
      hold_.limits.erase(hold_.limits.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
  if (!hold_.claims.empty()) tx_.hold(request_.id, hold_.claims);
}

void Reservation::reserve(const Backpressure& backpressure) {
  cap_ = upper_bound_ != nullptr ? upper_bound_->get_default_cap() : 0;
  enforce_limits(backpressure);
  if (!request_.is_enforcing()) hold_without_enforcement();
}

}  // namespace loopcurb::policy
