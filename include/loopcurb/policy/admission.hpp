#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "loopcurb/policy/admission_types.hpp"

namespace loopcurb::policy {

/// Reasons for a call to wait even if its quota claims fit.
struct Backpressure {
  /// Returns whether earlier calls are queued for the limit with this key. May be empty.
  std::function<bool(const Key&)> has_earlier_waiters{};
  /// The remaining delay that the provider's rate limit requires, and the key of the queue for it.
  Duration provider_delay{};
  Key provider_key{};

  bool has_queue(const Key& limit_key) const { return has_earlier_waiters && has_earlier_waiters(limit_key); }
};

/// Resolves the call's run, checks every limit, and holds the call's cost upper bound. Writes nothing to `tx` if the
/// action is `wait`.
AdmissionDecision admit_call(Transaction& tx, const AdmissionRequest& request, const Backpressure& backpressure,
                             Time now);

/// Returns a refusal if the caller may not use `path`, an endpoint that can cost money and is not metered.
std::optional<Refusal> check_unmetered_endpoint(const AdmissionRequest& request, std::string_view path);

}  // namespace loopcurb::policy
