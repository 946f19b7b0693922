#include "loopcurb/core/provider_profile.hpp"

#include <gtest/gtest.h>

#include <tuple>

namespace loopcurb {
namespace {

TEST(BuiltInProfile, UsesDefaultsForProviderWithoutEntry) {
  EXPECT_EQ(make_built_in_profile("cerebras"), ProviderProfile{.telemetry_name = "cerebras"});
  EXPECT_EQ(make_built_in_profile(""), ProviderProfile{.chat_cap_field = CapField::by_reasoning});
}

TEST(BuiltInProfile, ResolvesAuthenticationErrorsStreamUsageAndTelemetryName) {
  using Expected = std::tuple<AuthStyle, ErrorFormat, bool, std::string>;
  for (const auto& [provider, expected] : std::vector<std::pair<std::string_view, Expected>>{
           {"anthropic", {AuthStyle::api_default, ErrorFormat::anthropic, false, "anthropic"}},
           {"aws", {AuthStyle::api_default, ErrorFormat::openai, false, "aws.bedrock"}},
           {"azure", {AuthStyle::azure, ErrorFormat::openai, false, "azure.ai.openai"}},
           {"deepseek", {AuthStyle::api_default, ErrorFormat::openai, true, "deepseek"}},
           {"google", {AuthStyle::google, ErrorFormat::google, false, "gcp.gen_ai"}},
           {"groq", {AuthStyle::api_default, ErrorFormat::openai, true, "groq"}},
           {"mistral", {AuthStyle::api_default, ErrorFormat::openai, true, "mistral_ai"}},
           {"openai", {AuthStyle::api_default, ErrorFormat::openai, false, "openai"}},
           {"openrouter", {AuthStyle::bearer, ErrorFormat::openai, true, "openrouter"}},
           {"x-ai", {AuthStyle::api_default, ErrorFormat::openai, false, "x_ai"}},
       }) {
    const ProviderProfile profile = make_built_in_profile(provider);
    EXPECT_EQ(Expected(profile.auth_style, profile.error_format, profile.reports_stream_usage, profile.telemetry_name),
              expected)
        << provider;
  }
}

TEST(BuiltInProfile, MatchesRegionalHosts) {
  for (const auto& [provider, host, expected] : std::vector<std::tuple<std::string_view, std::string_view, bool>>{
           {"openai", "eu.api.openai.com", true},
           {"openai", "api.openai.com", false},
           {"openai", "mtls.api.openai.com", false},
           {"google", "us-east5-aiplatform.googleapis.com", true},
           {"google", "aiplatform.eu.rep.googleapis.com", true},
           {"google", "aiplatform.googleapis.com", false},
           {"anthropic", "us-east5-aiplatform.googleapis.com", true},
           {"anthropic", "api.anthropic.com", false},
       }) {
    EXPECT_EQ(make_built_in_profile(provider).is_regional_host(host), expected) << provider << ' ' << host;
  }
}

}  // namespace
}  // namespace loopcurb
