#pragma once

#include <cstdint>
#include <optional>

#include "cost_upper_bound.hpp"
#include "loopcurb/policy/admission.hpp"

namespace loopcurb::policy {

/// Atomically holds a call's cost upper bound against all its limits, lowering the output cap if necessary.
class Reservation {
 public:
  /// `upper_bound` is null for an unmetered call. `decision.hold` must already list the limits.
  Reservation(Transaction& tx, const AdmissionRequest& request, const CostUpperBound* upper_bound,
              AdmissionDecision& decision, Time now);

  /// Sets the decision's action to `allow`, `wait` or `refuse`, and fills in its hold and its output cap edits.
  void reserve(const Backpressure& backpressure);

 private:
  bool apply_configured_cap();
  std::int64_t get_min_cap() const;
  void set_cap(std::int64_t cap, Reason reason);
  void update_hold_amounts();
  bool fit_cap_to_budget(const std::vector<QuotaUsage>& usages);
  std::int64_t find_max_affordable_cap(Limit::Measure measure, std::int64_t remaining) const;
  bool must_wait(const Backpressure& backpressure, const std::vector<QuotaUsage>& usages);
  void enforce_limits(const Backpressure& backpressure);
  void hold_without_enforcement();

  Transaction& tx_;
  const AdmissionRequest& request_;
  const CostUpperBound* upper_bound_;
  AdmissionDecision& decision_;
  Hold& hold_;
  Time now_;
  std::int64_t cap_ = 0;
};

}  // namespace loopcurb::policy
