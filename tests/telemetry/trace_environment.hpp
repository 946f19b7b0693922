#pragma once

#include <map>
#include <string>

#include "trace_settings.hpp"

namespace loopcurb::telemetry {

using Variables = std::map<std::string, std::string>;

inline TraceSettings make_settings(Variables variables) {
  return read_trace_settings([&](const std::string& variable) { return variables[variable]; });
}

inline TraceSettings make_settings_with_endpoint(Variables variables) {
  variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://collector.test";
  return make_settings(std::move(variables));
}

}  // namespace loopcurb::telemetry
