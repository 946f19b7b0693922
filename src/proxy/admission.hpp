#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "call_context.hpp"
#include "call_target.hpp"
#include "loopcurb/policy/admission_types.hpp"
#include "loopcurb/policy/background.hpp"
#include "loopcurb/policy/history_patches.hpp"

namespace loopcurb::proxy {

/// A request as far as it has been parsed, addressed to one upstream.
struct ParsedRequest {
  policy::AdmissionRequest request{};
  const UpstreamRoute* route = nullptr;   // null if the URL names no upstream
  Reason reason = Reason::none;           // why the body was changed during parsing
  Reason observed_reason = Reason::none;  // the limit that parsing would have applied without `mode: observe`

  bool is_identified() const { return request.caller.policy != nullptr; }
};

/// What the store knows of the stored response that a retrieval asks for.
struct StoredResponse {
  std::optional<policy::BackgroundResponse> background{};
  policy::HistoryPatch history_patch{};
};

/// A request and the decision on it. After `admit_request` it is shared as const, because a shared store settles the
/// call on its own thread, possibly after the call has ended.
struct Admission : ParsedRequest {
  std::shared_ptr<const ConfigSnapshot> snapshot{};  // keeps the config pointers in `request` and `decision` valid
  Time time{};                                       // selects the budget periods and the prices
  policy::AdmissionDecision decision{};
  bool has_hold = false;           // false for a refused call, a free endpoint and a retrieval
  Fingerprint rate_limit_key = 0;  // the upstream, credentials and model that the provider counts the call under
  std::unique_ptr<const StoredResponse> stored_response{};  // for a retrieval

  /// For a retrieval of a background response: what was recorded of the call that created it. Otherwise null.
  const policy::BackgroundResponse* get_background() const {
    return stored_response && stored_response->background ? &*stored_response->background : nullptr;
  }

  /// Why the request was changed or wrapped up.
  Reason get_edit_reason() const { return has_hold && decision.reason != Reason::none ? decision.reason : reason; }

  /// The unique part of the ids in a synthetic response.
  std::uint64_t compute_unique_id() const { return combine_fingerprints(request.replica_id, request.id); }
};

}  // namespace loopcurb::proxy
