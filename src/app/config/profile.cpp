#include <algorithm>
#include <array>

#include "config/sections.hpp"

namespace loopcurb::app::config {
namespace {

/// An API has either markers or keys, except Chat Completions, which routers extend with markers.
constexpr std::array kMarkerStyles{CacheStyle::none, CacheStyle::markers, CacheStyle::markers_by_model};
constexpr std::array kKeyStyles{CacheStyle::none, CacheStyle::key, CacheStyle::key_by_model,
                                CacheStyle::key_and_breakpoint};

void read_profile_value(const ConfigNode& node, bool& value) { value = node.read_boolean(); }
void read_profile_value(const ConfigNode& node, std::string& value) { value = node.read_string(); }
void read_profile_value(const ConfigNode& node, std::vector<std::string>& value) { value = node.read_strings(); }
void read_profile_value(const ConfigNode& node, Duration& value) {
  value = node.read_duration(std::chrono::seconds(1));
}

template <class E>
  requires std::is_enum_v<E>
void read_profile_value(const ConfigNode& node, E& value) {
  value = static_cast<E>(node.read_choice_index(kEnumNames<E>));
}

/// Accepts only the enumerators in `choices`.
template <class E, std::size_t N>
void read_profile_value(const ConfigNode& node, E& value, const std::array<E, N>& choices) {
  std::array<std::string_view, N> names;
  std::ranges::transform(choices, names.begin(), get_enum_name<E>);
  value = choices.at(node.read_choice_index(names));
}

ConfigNode::Field make_profile_field(std::string_view key, auto& value, const auto&... choices) {
  return {key, [&value, choices...](const ConfigNode& node) { read_profile_value(node, value, choices...); }};
}

}  // namespace

void read_profile_overrides(const ConfigNode& node, ProviderProfile& profile) {
  node.read_fields({
      make_profile_field("auth_style", profile.auth_style),
      make_profile_field("error_format", profile.error_format),
      make_profile_field("reports_stream_usage", profile.reports_stream_usage),
      make_profile_field("reports_cost", profile.reports_cost),
      make_profile_field("chat_cap_field", profile.chat_cap_field),
      make_profile_field("rejects_user_message_after_tool", profile.rejects_user_message_after_tool),
      make_profile_field("chat_cache_style", profile.chat_cache_style),
      make_profile_field("responses_cache_style", profile.responses_cache_style, kKeyStyles),
      make_profile_field("messages_cache_style", profile.messages_cache_style, kMarkerStyles),
      make_profile_field("cache_ttl", profile.cache_ttl),
      make_profile_field("rate_limits_cache_reads", profile.rate_limits_cache_reads),
      make_profile_field("regional_hosts", profile.regional_hosts),
      make_profile_field("global_hosts", profile.global_hosts),
      make_profile_field("telemetry_name", profile.telemetry_name),
  });
}

}  // namespace loopcurb::app::config
