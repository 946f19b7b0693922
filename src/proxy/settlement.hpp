#pragma once

#include <memory>
#include <optional>

#include "admission.hpp"
#include "loopcurb/policy/settlement.hpp"

namespace loopcurb::proxy {

using SettlementStatus = policy::CallResult::Status;

/// How a hold ends. It is immutable, since the store's thread and the call's thread both read it.
struct Settlement {
  std::shared_ptr<const Admission> admission{};
  policy::CallResult result{};
  std::optional<policy::HistoryPatch> history_patch{};
  CacheBreak cache_break{};
  bool cache_hinted = false;
  CallId background_hold_id = 0;  // if the hold continues under this id until a background response is retrieved

  /// The provider did no work, so the run gets the step back.
  bool is_step_refunded() const {
    return result.status == SettlementStatus::not_sent || result.status == SettlementStatus::rejected;
  }
};

}  // namespace loopcurb::proxy
