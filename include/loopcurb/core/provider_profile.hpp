#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/enum_names.hpp"
#include "loopcurb/core/request_info.hpp"
#include "loopcurb/core/time.hpp"

namespace loopcurb {

/// Selects the header that carries an upstream's `api_key`.
enum class AuthStyle : std::uint8_t {
  api_default,  // the native header of the request's API
  bearer,       // `Authorization` for every API
  google,       // `x-goog-api-key`; `Authorization` for an OAuth token or the OpenAI-compatible endpoint
  azure,        // `api-key` for OpenAI's APIs, otherwise as `api_default`
};
constexpr auto get_enum_names(AuthStyle /*tag*/) {
  return std::to_array<std::string_view>({"api_default", "bearer", "google", "azure"});
}

/// The format of an error body on an endpoint whose path does not identify an API.
enum class ErrorFormat : std::uint8_t { openai, anthropic, google };
constexpr auto get_enum_names(ErrorFormat /*tag*/) {
  return std::to_array<std::string_view>({"openai", "anthropic", "google"});
}

/// Selects the field for an output cap in a Chat Completions request that has neither field.
enum class CapField : std::uint8_t {
  max_tokens,
  max_tokens_always,  // also sets `max_tokens` beside the client's `max_completion_tokens`, which the server ignores
  max_completion_tokens,
  by_model,      // `max_completion_tokens` if `ModelCapabilities::accepts_max_completion_tokens`
  by_reasoning,  // `max_completion_tokens` if `RequestInfo::may_reason`
};
constexpr auto get_enum_names(CapField /*tag*/) {
  return std::to_array<std::string_view>(
      {"max_tokens", "max_tokens_always", "max_completion_tokens", "by_model", "by_reasoning"});
}

/// The cache hints that a provider accepts in one API.
enum class CacheStyle : std::uint8_t {
  none,
  markers,             // `cache_control`
  markers_by_model,    // `markers` if `ModelCapabilities::accepts_cache_markers`
  key,                 // `prompt_cache_key`
  key_by_model,        // `key` if `ModelCapabilities::accepts_cache_breakpoints`
  key_and_breakpoint,  // `key`, and `prompt_cache_breakpoint` if `ModelCapabilities::accepts_cache_breakpoints`
};
constexpr auto get_enum_names(CacheStyle /*tag*/) {
  return std::to_array<std::string_view>(
      {"none", "markers", "markers_by_model", "key", "key_by_model", "key_and_breakpoint"});
}

constexpr bool is_marker_style(CacheStyle style) {
  return style == CacheStyle::markers || style == CacheStyle::markers_by_model;
}

/// The behaviour that differs between providers of the same API. Each member is a key of `upstreams.NAME.profile`; the
/// member initialisers describe a provider that has no entry in the built-in table.
struct ProviderProfile {
  AuthStyle auth_style = AuthStyle::api_default;
  ErrorFormat error_format = ErrorFormat::openai;
  bool reports_stream_usage = false;  // without `stream_options.include_usage`, which such a provider may reject
  bool reports_cost = true;           // a cost stated in a response replaces the computed cost
  CapField chat_cap_field = CapField::max_tokens;
  bool rejects_user_message_after_tool = false;  // in Chat Completions
  CacheStyle chat_cache_style = CacheStyle::none;
  CacheStyle responses_cache_style = CacheStyle::none;
  CacheStyle messages_cache_style = CacheStyle::none;
  Duration cache_ttl = std::chrono::minutes(5);  // the minimum lifetime of an unused prompt cache entry
  bool rate_limits_cache_reads = true;           // cache reads count towards a limit on tokens per minute
  std::vector<std::string> regional_hosts{};     // patterns for the hosts that bill regional prices
  std::vector<std::string> global_hosts{};       // patterns for the exceptions to `regional_hosts`
  std::string telemetry_name{};  // OpenTelemetry's `gen_ai.provider.name`; empty for an unknown provider

  CacheStyle get_cache_style(Api api) const;
  bool is_regional_host(std::string_view host) const;

  bool operator==(const ProviderProfile&) const = default;
};

/// `provider` is a provider id of the price table, or empty if the provider is unknown.
ProviderProfile make_built_in_profile(std::string_view provider);

}  // namespace loopcurb
