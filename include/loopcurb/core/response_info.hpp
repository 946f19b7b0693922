#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/money.hpp"
#include "loopcurb/core/tool_call.hpp"
#include "loopcurb/core/usage.hpp"

namespace loopcurb {

/// Usage that a response reports outside its main counts, possibly of another model.
struct ExtraUsage {
  std::string model{};  // empty for the response's own model
  Usage usage{};
};

/// The format-independent description of the part of a provider's response that has been read.
struct ResponseInfo {
  std::string id{};
  std::string model{};
  PricingOptions pricing_options{};
  bool tier_reported = false;

  Usage usage{};
  std::vector<ExtraUsage> extra_usage{};
  bool usage_final = false;
  std::optional<NanoUsd> stated_cost{};

  /// The output received, for an estimate when no usage is reported.
  std::int64_t delta_count = 0;
  std::int64_t output_bytes = 0;

  std::vector<ToolCall> tool_calls{};
  Fingerprint signature_hash = 0;  // see TrailingMessages::signature_hash

  bool complete = false;            // the provider marked the end of the response
  bool error = false;               // the provider reported a failure inside the response
  bool needs_continuation = false;  // the client must call again for the remaining output
  bool pending = false;             // a background response that is still in progress
};

}  // namespace loopcurb
