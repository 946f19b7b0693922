#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::telemetry {

struct TraceSettings {
  std::optional<SpanDestination> destination{};
  std::map<std::string, std::string> resource{};
  bool parent_based = true;  // the sampled flag of a `traceparent` takes precedence
  double sample_ratio = 1;   // for all other traces
};

/// Returns the value of `variable`, or an empty string if it is not set.
using EnvironmentReader = std::function<std::string(const std::string& variable)>;

/// Reads the standard `OTEL_*` variables. Invalid values are logged and ignored, as OpenTelemetry specifies.
TraceSettings read_trace_settings(const EnvironmentReader& environment);

}  // namespace loopcurb::telemetry
