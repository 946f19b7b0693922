#include "trace_settings.hpp"

#include <spdlog/spdlog.h>

#include <boost/algorithm/string/trim.hpp>
#include <boost/url/pct_string_view.hpp>
#include <charconv>
#include <ranges>

#include "loopcurb/core/text.hpp"

namespace loopcurb::telemetry {
namespace {

/// Parses `key=value,key=value`, with percent-encoded values.
std::map<std::string, std::string> parse_key_value_list(std::string_view text, std::string_view list_name) {
  std::map<std::string, std::string> pairs;
  for (const auto entry : std::views::split(text, ',')) {
    const std::string pair(entry.begin(), entry.end());
    const std::size_t equals_index = pair.find('=');
    const std::string key = boost::trim_copy(pair.substr(0, equals_index));
    const std::string encoded = boost::trim_copy(pair.substr(equals_index + 1));
    const auto value = boost::urls::make_pct_string_view(encoded);
    if (equals_index == std::string::npos || key.empty() || !value) {
      spdlog::warn("ignoring an entry of the OpenTelemetry {} that is not key=value with a percent-encoded value",
                   list_name);
    } else {
      pairs[key] = value->decode();
    }
  }
  return pairs;
}

/// The trace-specific variable takes precedence over the general one.
std::string get_exporter_option(const EnvironmentReader& environment, const std::string& option) {
  const std::string traces_value = environment("OTEL_EXPORTER_OTLP_TRACES_" + option);
  return traces_value.empty() ? environment("OTEL_EXPORTER_OTLP_" + option) : traces_value;
}

Duration parse_milliseconds(std::string_view text, Duration fallback) {
  const std::int64_t count = parse_integer(text).value_or(0);
  return count > 0 && count <= 3'600'000 ? std::chrono::milliseconds(count) : fallback;
}

std::string get_traces_url(const EnvironmentReader& environment) {
  const std::string exporter = environment("OTEL_TRACES_EXPORTER");
  if (equals_ignoring_case(environment("OTEL_SDK_DISABLED"), "true")) return "";
  if (!exporter.empty() && !exporter.contains("otlp")) return "";
  if (std::string url = environment("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"); !url.empty()) return url;
  std::string base = environment("OTEL_EXPORTER_OTLP_ENDPOINT");
  if (base.empty()) return exporter.empty() ? "" : "http://localhost:4318/v1/traces";
  if (base.ends_with('/')) base.pop_back();
  return base + "/v1/traces";
}

std::optional<SpanDestination> read_destination(const EnvironmentReader& environment) {
  SpanDestination destination{.url = get_traces_url(environment),
                              .ca_file = get_exporter_option(environment, "CERTIFICATE")};
  if (destination.url.empty()) return std::nullopt;
  if (get_exporter_option(environment, "PROTOCOL") == "grpc") {
    spdlog::warn("tracing is disabled: OTEL_EXPORTER_OTLP_PROTOCOL is grpc, but loopcurb exports OTLP only over HTTP");
    return std::nullopt;
  }
  destination.timeout = parse_milliseconds(get_exporter_option(environment, "TIMEOUT"), destination.timeout);
  destination.interval = parse_milliseconds(environment("OTEL_BSP_SCHEDULE_DELAY"), destination.interval);
  destination.headers.add("Content-Type", "application/json");
  for (const auto& [key, value] : parse_key_value_list(get_exporter_option(environment, "HEADERS"), "headers")) {
    destination.headers.add(escape_control_characters(key), escape_control_characters(value));
  }
  return destination;
}

void read_sampler(const EnvironmentReader& environment, TraceSettings& settings) {
  constexpr std::string_view kParentBasedPrefix = "parentbased_";
  const std::string sampler = environment("OTEL_TRACES_SAMPLER");
  if (sampler.empty()) return;
  const bool parent_based = sampler.starts_with(kParentBasedPrefix);
  const std::string sampler_name = sampler.substr(parent_based ? kParentBasedPrefix.size() : 0);
  if (sampler_name == "traceidratio") {
    const std::string ratio_text = environment("OTEL_TRACES_SAMPLER_ARG");
    std::from_chars(ratio_text.data(), ratio_text.data() + ratio_text.size(), settings.sample_ratio);
  } else if (sampler_name == "always_off") {
    settings.sample_ratio = 0;
  } else if (sampler_name != "always_on") {
    spdlog::warn("ignoring OTEL_TRACES_SAMPLER: unknown sampler {}", sampler);
    return;
  }
  settings.parent_based = parent_based;
}

}  // namespace

TraceSettings read_trace_settings(const EnvironmentReader& environment) {
  TraceSettings settings{.destination = read_destination(environment)};
  if (!settings.destination) return settings;
  read_sampler(environment, settings);
  settings.resource = parse_key_value_list(environment("OTEL_RESOURCE_ATTRIBUTES"), "resource attributes");
  if (const std::string service = environment("OTEL_SERVICE_NAME"); !service.empty()) {
    settings.resource["service.name"] = service;
  }
  settings.resource.try_emplace("service.name", "loopcurb");
  settings.resource.try_emplace("service.version", LOOPCURB_VERSION);
  return settings;
}

}  // namespace loopcurb::telemetry
