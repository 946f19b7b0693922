#pragma once

#include <cstdint>
#include <string>

#include "loopcurb/core/response_info.hpp"
#include "loopcurb/policy/admission_types.hpp"

namespace loopcurb::policy {

struct Charge {
  std::string model{};
  Usage usage{};
  NanoUsd cost = 0;
  bool estimated = false;
  bool unpriced = false;
  bool model_listed = false;
  NanoUsd cache_savings = 0;

  static void visit_fields(auto& c, auto&& visit) {
    visit(c.model, c.usage, c.cost, c.estimated, c.unpriced, c.model_listed, c.cache_savings);
  }
};

/// The timing of a call that the provider may bill.
struct CallTiming {
  Time held_at{};
  Duration elapsed{};
  Duration time_to_first_output{};  // valid if any output was received
};

/// Computes the call's cost from the usage in `response`. If that is missing, uses a conservative (high) estimate.
Charge compute_charge(const AdmissionRequest& request, const Hold& hold, const ResponseInfo& response,
                      const CallTiming& timing);

/// If a step missed the cached prefix of the previous step, returns the cause and the extra cost.
CacheBreak detect_cache_break(const AdmissionRequest& request, const PrefixChange& change, const Charge& charge,
                              Time time);

/// Returns the tokens of `usage` that count toward `tokens_per_minute` at `upstream`.
std::int64_t count_rate_limited_tokens(const Upstream& upstream, const Usage& usage);

}  // namespace loopcurb::policy
