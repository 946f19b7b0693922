#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "config/sections.hpp"
#include "loopcurb/app/config_file.hpp"

namespace loopcurb::app::config {
namespace {

constexpr auto kWellKnownUpstreams = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"anthropic", "https://api.anthropic.com"},
    {"cerebras", "https://api.cerebras.ai"},
    {"deepseek", "https://api.deepseek.com"},
    {"fireworks", "https://api.fireworks.ai"},
    {"gemini", "https://generativelanguage.googleapis.com"},
    {"groq", "https://api.groq.com"},
    {"mistral", "https://api.mistral.ai"},
    {"ollama", "http://127.0.0.1:11434"},
    {"openai", "https://api.openai.com"},
    {"openrouter", "https://openrouter.ai"},
    {"together", "https://api.together.xyz"},
    {"vertex", "https://aiplatform.googleapis.com"},
    {"xai", "https://api.x.ai"},
});

void check_upstream_name(const ConfigNode& node, std::string_view name) {
  const auto is_path_character = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_' || c == '.'; };
  if (name.empty() || name.starts_with('.') || !std::ranges::all_of(name, is_path_character)) {
    node.report_error("an upstream name is a URL path segment, so it may contain only letters, digits, -, _ and .");
  } else if (name == "t" || name == "a" || name == "loopcurb") {
    node.report_error("the names t, a and loopcurb are reserved in URL paths");
  }
}

std::string read_base_url(const ConfigNode& node) {
  std::string url = node.read_url({"https", "http"});
  if (url.contains('?')) node.report_error("must not have a query, because the provider's path is appended to it");
  url.erase(url.find_last_not_of('/') + 1);
  return url;
}

std::string read_provider(const ConfigNode& node, const policy::PriceTable& prices) {
  const std::string input = node.read_string();
  std::string provider = prices.detect_provider(input, "");
  if (provider.empty()) {
    const std::vector<std::string> ids = prices.list_providers();
    const std::string suggestion = format_suggestion(input, std::vector<std::string_view>(ids.begin(), ids.end()));
    node.report_unknown("provider", suggestion.empty() ? "; `loopcurb prices` lists the providers" : suggestion);
  }
  return provider;
}

std::string read_fallback(const ConfigNode& node, std::string_view upstream_name, std::vector<std::string_view> names) {
  std::string fallback = node.read_string();
  std::erase(names, upstream_name);
  if (std::ranges::count(names, fallback) == 0) {
    node.report_unknown("fallback upstream", fallback == upstream_name ? "; an upstream cannot be its own fallback"
                                                                       : format_suggestion(fallback, names));
  }
  return fallback;
}

std::vector<std::string> read_path_patterns(const ConfigNode& node) {
  std::vector<std::string> patterns;
  for (const ConfigNode& item : node.get_items()) {
    const std::string& pattern = patterns.emplace_back(item.read_string());
    if (!pattern.starts_with('/') && !pattern.starts_with('*'))
      item.report_expected("a path pattern that starts with / or *");
  }
  return patterns;
}

void apply_name_defaults(const ConfigNode& node, policy::Upstream& upstream, const policy::PriceTable& prices) {
  if (upstream.url.empty()) {
    const auto* well_known =
        std::ranges::find(kWellKnownUpstreams, upstream.name, [](const auto& entry) { return entry.first; });
    if (well_known == kWellKnownUpstreams.end()) {
      std::array<std::string_view, kWellKnownUpstreams.size()> names;
      std::ranges::copy(std::views::keys(kWellKnownUpstreams), names.begin());
      node.report_error("needs a \"url\", or the name of a well-known upstream" +
                        format_suggestion(upstream.name, names));
      return;
    }
    upstream.url = well_known->second;
  }
  if (upstream.provider.empty()) upstream.provider = prices.detect_provider(upstream.name, upstream.url);
  upstream.profile = make_built_in_profile(upstream.provider);
}

policy::Upstream read_upstream(const ConfigNode& node, const std::vector<std::string_view>& names,
                               const policy::PriceTable& prices, const policy::Config& config) {
  using namespace std::chrono_literals;
  policy::Upstream upstream{.name = node.get_key()};
  check_upstream_name(node, upstream.name);
  const auto read_api_key = [&](const ConfigNode& child) {
    upstream.api_key = child.read_secret();
    if (const Result<> check_result = check_provider_key_exposure(config); !check_result)
      child.report_error(check_result.error());
  };
  const auto read_timeouts = [&](const ConfigNode& timeouts) {
    timeouts.read_fields({
        {"connect", [&](const ConfigNode& child) { upstream.connect_timeout = child.read_duration(1ms); }},
        {"idle", [&](const ConfigNode& child) { upstream.idle_timeout = child.read_duration(1ms); }},
        {"total", [&](const ConfigNode& child) { upstream.total_timeout = child.read_duration(1ms); }},
    });
  };
  std::optional<ConfigNode> profile_overrides;
  node.read_fields({
      {"url", [&](const ConfigNode& child) { upstream.url = read_base_url(child); }},
      {"provider", [&](const ConfigNode& child) { upstream.provider = read_provider(child, prices); }},
      {"profile", [&](const ConfigNode& child) { profile_overrides = child; }},
      {"api_key", read_api_key},
      {"ca_file", [&](const ConfigNode& child) { upstream.ca_file = child.read_file_path(); }},
      {"rate", [&](const ConfigNode& child) { upstream.rate = read_rate(child); }},
      {"timeouts", read_timeouts},
      {"retries", [&](const ConfigNode& child) { upstream.retries = child.read_integer(0, 10); }},
      {"fallback", [&](const ConfigNode& child) { upstream.fallback = read_fallback(child, upstream.name, names); }},
      {"allow_unmetered", [&](const ConfigNode& child) { upstream.allow_unmetered = read_path_patterns(child); }},
  });
  apply_name_defaults(node, upstream, prices);
  if (profile_overrides) read_profile_overrides(*profile_overrides, upstream.profile);
  return upstream;
}

policy::PriceOverride read_price_override(const ConfigNode& node) {
  policy::PriceOverride entry{.pattern = node.get_key()};
  node.read_fields({
      {"input", [&](const ConfigNode& child) { entry.input = child.read_usd(); }},
      {"output", [&](const ConfigNode& child) { entry.output = child.read_usd(); }},
      {"cache_read", [&](const ConfigNode& child) { entry.cache_read = child.read_usd(); }},
      {"cache_write", [&](const ConfigNode& child) { entry.cache_write = child.read_usd(); }},
      {"cache_write_1h", [&](const ConfigNode& child) { entry.cache_write_1h = child.read_usd(); }},
      {"cache_write_12h", [&](const ConfigNode& child) { entry.cache_write_12h = child.read_usd(); }},
      {"max_output", [&](const ConfigNode& child) { entry.max_output = child.read_integer(1, 1'000'000'000); }},
  });
  if (entry.output) node.require_key("input");
  return entry;
}

}  // namespace

policy::NameMap<policy::Upstream> make_well_known_upstreams(const policy::PriceTable& prices) {
  policy::NameMap<policy::Upstream> upstreams;
  for (const auto& [name, url] : kWellKnownUpstreams) {
    const std::string provider = prices.detect_provider(name, url);
    upstreams[std::string(name)] = {.name = std::string(name),
                                    .url = std::string(url),
                                    .provider = provider,
                                    .profile = make_built_in_profile(provider)};
  }
  return upstreams;
}

void read_upstreams(const ConfigNode& node, const policy::PriceTable& prices, policy::Config& config) {
  config.upstreams.clear();
  if (node.is_list()) {
    for (const ConfigNode& item : node.get_items()) {
      policy::Upstream upstream{.name = item.read_string()};
      apply_name_defaults(item, upstream, prices);
      config.upstreams[upstream.name] = upstream;
    }
  } else {
    const std::vector<ConfigNode> members = node.get_members();
    std::vector<std::string_view> names;
    names.reserve(members.size());
    for (const ConfigNode& member : members) names.emplace_back(member.get_key());
    for (const ConfigNode& member : members)
      config.upstreams[member.get_key()] = read_upstream(member, names, prices, config);
  }
  if (config.upstreams.empty()) node.report_error("is empty; omit it to use the well-known upstreams");
}

std::vector<policy::PriceOverride> read_price_overrides(const ConfigNode& node) {
  std::vector<policy::PriceOverride> overrides;
  for (const ConfigNode& member : node.get_members()) overrides.push_back(read_price_override(member));
  return overrides;
}

}  // namespace loopcurb::app::config
