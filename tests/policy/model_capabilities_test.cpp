#include <gmock/gmock.h>

#include <format>
#include <tuple>

#include "loopcurb/policy/prices.hpp"

namespace loopcurb::policy {
namespace {

Result<std::shared_ptr<const PriceTable>> parse_table_with_families(std::string_view families) {
  return PriceTable::parse(
      std::format(
          R"({{"providers":[{{"id":"acme","models":[{{"id":"m","match":{{"equals":"m"}},"prices":{{}}}}]}}],"families":[{}]}})",
          families),
      Time{});
}

TEST(CapabilityData, FollowsFamilyAndVersion) {
  constexpr ModelCapabilities kOldGpt{.reasons_by_default = false};
  constexpr ModelCapabilities kReasoning{.reasons_by_default = true};
  constexpr ModelCapabilities kNewGpt{.reasons_by_default = true, .accepts_cache_breakpoints = true};
  constexpr ModelCapabilities kNewClaude{.accepts_cache_markers = true, .tool_choice_invalidates_cache = true};
  constexpr ModelCapabilities kOldClaude{
      .reasons_by_default = false, .accepts_cache_markers = true, .tool_choice_invalidates_cache = true};
  const PriceResolver resolver(PriceTable::get_built_in(), {});
  for (const auto& [model, expected] : std::vector<std::pair<std::string_view, ModelCapabilities>>{
           {"house-model", {}},
           {"gpt-35-turbo", kOldGpt},
           {"gpt-4.1", kOldGpt},
           {"gpt-4o-mini", {.reasons_by_default = false, .max_image_tokens = 50000}},
           {"gpt-5", kReasoning},
           {"gpt-5-2025-08-07", kReasoning},
           {"gpt-5.5", kReasoning},
           {"gpt-5.6", kNewGpt},
           {"gpt-5.10", kNewGpt},
           {"openai/GPT-6.2-sol", kNewGpt},
           {"gpt-10", kNewGpt},
           {"gpt-oss-120b", kReasoning},
           {"o3", kReasoning},
           {"x-ai/grok-4", kReasoning},
           {"gemini-3-pro-image", {.reasons_by_default = true, .generates_images = true}},
           {"claude-3-5-sonnet-20241022", kOldClaude},
           {"claude-opus-4-20250514", kOldClaude},
           {"us.anthropic.claude-opus-4-6-v1:0", kOldClaude},
           {"claude-opus-5-4", kNewClaude},
           {"anthropic/claude-5.6-sonnet", kNewClaude},
           {"glm-4.6", {.reasons_by_default = false}},
           {"Mistral-Large", {.accepts_max_completion_tokens = false}},
       }) {
    EXPECT_EQ(resolver.find_model("", model)->get_capabilities(), expected) << model;
  }
}

TEST(CapabilityData, UnknownVersionInheritsMaxOutputOfNewestEntry) {
  const PriceResolver resolver(PriceTable::get_built_in(), {});
  EXPECT_EQ(resolver.find_model("google", "gemini-7-flash")->get_max_output(), 65536);
  EXPECT_EQ(resolver.find_model("ollama", "claude-opus-4-10")->get_max_output(), 128000);
  EXPECT_EQ(resolver.find_model("ollama", "claude-opus-4-1")->get_max_output(), 32000);
}

TEST(CapabilityData, FirstMatchingFamilyTakesPrecedencePerCapability) {
  const PriceResolver resolver(parse_table_with_families(R"(
      {"models": "acme-", "since": "1.9", "before": "2.1", "capabilities": {"min_cacheable_tokens": 2048}},
      {"models": "acme-", "capabilities": {"min_cacheable_tokens": 1024, "generates_images": true}})")
                                   .value(),
                               {});
  for (const auto& [model, expected_tokens] :
       std::vector<std::pair<std::string_view, std::int64_t>>{{"acme-1.8", 1024},
                                                              {"acme-1.9", 2048},
                                                              {"acme-1-10", 2048},
                                                              {"acme-2", 2048},
                                                              {"acme-2.1", 1024},
                                                              {"acme-x", 1024}}) {
    EXPECT_EQ(resolver.find_model("acme", model)->get_capabilities(),
              (ModelCapabilities{.generates_images = true, .min_cacheable_tokens = expected_tokens}))
        << model;
  }
}

TEST(CapabilityData, RejectsInvalidFamily) {
  for (const auto& [family, expected_error] : std::vector<std::pair<std::string_view, std::string_view>>{
           {R"({"models": "a", "capabilities": {"flies": true}})", "families[0]: unknown capability `flies`"},
           {R"({"models": "a", "capabilities": {"generates_images": 1}})", "must be boolean"},
           {R"({"models": "a", "since": "new"})", "`since` is not a version"},
           {R"json({"models": "(a|b)", "before": "2"})json", "without capturing groups"},
       }) {
    EXPECT_THAT(parse_table_with_families(family).error_or("accepted"), testing::HasSubstr(expected_error)) << family;
  }
}

}  // namespace
}  // namespace loopcurb::policy
