#include <gmock/gmock.h>

#include <format>

#include "loopcurb/app/config_file.hpp"

namespace loopcurb::app {
namespace {

ProviderProfile load_profile(std::string_view yaml, const std::string& upstream_name) {
  const Result<policy::Config> config = parse_config(yaml);
  EXPECT_TRUE(config) << config.error();
  return config.value().upstreams.at(upstream_name).profile;
}

TEST(ProfileConfig, ResolvesBuiltInProfileOfDetectedProvider) {
  struct Case {
    std::string_view yaml;
    std::string upstream_name;
    std::string_view expected_provider;
  };
  for (const auto& [yaml, upstream_name, expected_provider] : std::vector<Case>{
           {"", "vertex", "google"},
           {"upstreams: [xai]", "xai", "x-ai"},
           {"upstreams: {main: {url: 'https://acme.openai.azure.com'}}", "main", "azure"},
           {"upstreams: {main: {url: 'https://llm.example', provider: mistral}}", "main", "mistral"},
           {"upstreams: {main: {url: 'https://llm.example'}}", "main", ""},
       }) {
    EXPECT_EQ(load_profile(yaml, upstream_name), make_built_in_profile(expected_provider)) << yaml;
  }
}

TEST(ProfileConfig, OverridesOnlyListedFieldsOfOneUpstream) {
  constexpr std::string_view kYaml = R"(
upstreams:
  reseller: {profile: {reports_cost: false}, url: 'https://llm.example', provider: openrouter}
  openrouter: {}
)";
  ProviderProfile expected = make_built_in_profile("openrouter");
  EXPECT_EQ(load_profile(kYaml, "openrouter"), expected);
  expected.reports_cost = false;
  EXPECT_EQ(load_profile(kYaml, "reseller"), expected);
}

TEST(ProfileConfig, OverridesEveryField) {
  const ProviderProfile profile = load_profile(R"(
upstreams:
  openai:
    profile:
      auth_style: azure
      error_format: google
      reports_stream_usage: true
      reports_cost: false
      chat_cap_field: max_tokens_always
      rejects_user_message_after_tool: true
      chat_cache_style: markers
      responses_cache_style: key_by_model
      messages_cache_style: markers_by_model
      cache_ttl: 1h
      rate_limits_cache_reads: false
      regional_hosts: ["eu.*", "us.*"]
      global_hosts: []
      telemetry_name: acme
)",
                                               "openai");
  // A new member of `ProviderProfile` breaks this binding, so that it cannot be left without a config key.
  const auto& [auth_style, error_format, reports_stream_usage, reports_cost, chat_cap_field,
               rejects_user_message_after_tool, chat_cache_style, responses_cache_style, messages_cache_style,
               cache_ttl, rate_limits_cache_reads, regional_hosts, global_hosts, telemetry_name] = profile;
  EXPECT_EQ(auth_style, AuthStyle::azure);
  EXPECT_EQ(error_format, ErrorFormat::google);
  EXPECT_TRUE(reports_stream_usage);
  EXPECT_FALSE(reports_cost);
  EXPECT_EQ(chat_cap_field, CapField::max_tokens_always);
  EXPECT_TRUE(rejects_user_message_after_tool);
  EXPECT_EQ(chat_cache_style, CacheStyle::markers);
  EXPECT_EQ(responses_cache_style, CacheStyle::key_by_model);
  EXPECT_EQ(messages_cache_style, CacheStyle::markers_by_model);
  EXPECT_EQ(cache_ttl, std::chrono::hours(1));
  EXPECT_FALSE(rate_limits_cache_reads);
  EXPECT_THAT(regional_hosts, testing::ElementsAre("eu.*", "us.*"));
  EXPECT_THAT(global_hosts, testing::IsEmpty());
  EXPECT_EQ(telemetry_name, "acme");
}

TEST(ProfileConfig, RejectsUnknownKeysAndInvalidValues) {
  for (const auto& [profile, expected_error] : std::vector<std::pair<std::string_view, std::string_view>>{
           {"{report_cost: false}", R"(profile.report_cost: unknown key; did you mean "reports_cost"?)"},
           {"{reports_cost: sometimes}", R"(profile.reports_cost: unknown value "sometimes")"},
           {"{auth_style: beerer}", R"(profile.auth_style: unknown value "beerer"; did you mean "bearer"?)"},
           {"{cache_ttl: 5}", "profile.cache_ttl: expected a duration with its unit"},
           {"{cache_ttl: 0}", "profile.cache_ttl: expected at least 1s"},
           {"{messages_cache_style: key}", "expected one of: none, markers, markers_by_model"},
           {"{responses_cache_style: markers}", "expected one of: none, key, key_by_model, key_and_breakpoint"},
           {"{regional_hosts: {a: b}}", "profile.regional_hosts: expected a scalar"},
           {"azure", "upstreams.openai.profile: expected a mapping"},
       }) {
    const Result<policy::Config> config = parse_config(std::format("upstreams: {{openai: {{profile: {}}}}}", profile));
    EXPECT_THAT(config.error_or("accepted"), testing::HasSubstr(expected_error)) << profile;
  }
}

}  // namespace
}  // namespace loopcurb::app
