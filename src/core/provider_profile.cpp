#include "loopcurb/core/provider_profile.hpp"

#include <algorithm>
#include <map>

#include "loopcurb/core/text.hpp"

namespace loopcurb {
namespace {

using ProfileTable = std::map<std::string_view, ProviderProfile>;

/// Each entry lists only its differences from the defaults in `ProviderProfile`.
ProfileTable make_profile_table() {
  const std::vector<std::string> vertex_regional_hosts{"*-aiplatform.googleapis.com", "*.rep.googleapis.com"};
  return {
      // An unknown provider may be a gateway to OpenAI, whose reasoning models reject `max_tokens`.
      {"", {.chat_cap_field = CapField::by_reasoning}},
      {"anthropic",
       {.error_format = ErrorFormat::anthropic,
        .messages_cache_style = CacheStyle::markers,
        .rate_limits_cache_reads = false,
        .regional_hosts = vertex_regional_hosts}},
      {"aws", {.telemetry_name = "aws.bedrock"}},
      {"azure",
       {.auth_style = AuthStyle::azure,
        .chat_cap_field = CapField::by_model,
        .chat_cache_style = CacheStyle::key_by_model,
        .responses_cache_style = CacheStyle::key_by_model,
        .messages_cache_style = CacheStyle::markers_by_model,
        .telemetry_name = "azure.ai.openai"}},
      {"deepseek", {.reports_stream_usage = true}},
      {"google",
       {.auth_style = AuthStyle::google,
        .error_format = ErrorFormat::google,
        .messages_cache_style = CacheStyle::markers_by_model,
        .regional_hosts = vertex_regional_hosts,
        .telemetry_name = "gcp.gen_ai"}},
      {"groq", {.reports_stream_usage = true, .rate_limits_cache_reads = false}},
      {"mistral",
       {.reports_stream_usage = true, .rejects_user_message_after_tool = true, .telemetry_name = "mistral_ai"}},
      {"ollama", {.chat_cap_field = CapField::max_tokens_always}},
      {"openai",
       {.chat_cap_field = CapField::max_completion_tokens,
        .chat_cache_style = CacheStyle::key_and_breakpoint,
        .responses_cache_style = CacheStyle::key_and_breakpoint,
        .regional_hosts = {"*.api.openai.com"},
        .global_hosts = {"mtls.*"}}},
      {"openrouter",
       {.auth_style = AuthStyle::bearer,
        .reports_stream_usage = true,
        .chat_cache_style = CacheStyle::markers_by_model,
        .messages_cache_style = CacheStyle::markers_by_model}},
      {"x-ai", {.telemetry_name = "x_ai"}},
  };
}

}  // namespace

CacheStyle ProviderProfile::get_cache_style(Api api) const {
  switch (api) {
    case Api::chat: return chat_cache_style;
    case Api::responses: return responses_cache_style;
    case Api::messages: return messages_cache_style;
    default: return CacheStyle::none;
  }
}

bool ProviderProfile::is_regional_host(std::string_view host) const {
  const auto matches_host = [host](const std::string& pattern) { return matches_pattern(pattern, host); };
  return std::ranges::any_of(regional_hosts, matches_host) && std::ranges::none_of(global_hosts, matches_host);
}

ProviderProfile make_built_in_profile(std::string_view provider) {
  static const ProfileTable table = make_profile_table();
  const auto entry = table.find(provider);
  ProviderProfile profile = entry == table.end() ? ProviderProfile{} : entry->second;
  if (profile.telemetry_name.empty()) profile.telemetry_name = provider;
  return profile;
}

}  // namespace loopcurb
