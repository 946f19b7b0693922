#include "loopcurb/policy/usage_predictor.hpp"

#include <gtest/gtest.h>

#include "policy/policy_harness.hpp"

namespace loopcurb::policy {
namespace {

AdmissionRequest make_cacheable_request(PolicyHarness& harness, Api api, std::string model) {
  AdmissionRequest request =
      harness.make_request({.api = api, .model = std::move(model), .tool_count = 0, .text_bytes = 8000});
  request.info.context.system_bytes = 8000;
  return request;
}

/// Names the hints for `request` when it repeats, after `interval`, a call that wrote to the cache.
std::string describe_repeated_call_hints(const AdmissionRequest& request, Duration interval = std::chrono::minutes(1)) {
  UsagePredictor predictor;
  const Time start = std::chrono::sys_days(std::chrono::year(2027) / 1 / 2);
  predictor.record_usage(request, {}, predictor.plan_hints(request, {}, start), {.input = 2000, .cache_write = 2000},
                         start);
  const HintPlan plan = predictor.plan_hints(request, {}, start + interval);
  if (!plan.hints.has_any()) return "none";
  if (plan.uses_markers) return "markers";
  return plan.hints.prefix ? "key and breakpoint" : "key";
}

TEST(PlanHints, SelectsStyleByProviderApiAndModel) {
  struct Case {
    std::string_view provider;
    Api api;
    std::string model;
    std::string_view expected;
  };
  for (const auto& [provider, api, model, expected] : std::vector<Case>{
           {"anthropic", Api::messages, "claude-sonnet-5-6", "markers"},
           {"anthropic", Api::messages, "alias", "markers"},
           {"anthropic", Api::chat, "claude-sonnet-5-6", "none"},
           {"google", Api::messages, "claude-sonnet-5-6", "markers"},
           {"google", Api::gemini, "gemini-3.8-flash", "none"},
           {"openrouter", Api::messages, "anthropic/claude-sonnet-5.6", "markers"},
           {"openrouter", Api::messages, "openai/gpt-5.6", "none"},
           {"openrouter", Api::chat, "anthropic/claude-sonnet-5.6", "markers"},
           {"openrouter", Api::chat, "openai/gpt-5.6", "none"},
           {"openrouter", Api::responses, "anthropic/claude-sonnet-5.6", "none"},
           {"openai", Api::chat, "gpt-5.5", "key"},
           {"openai", Api::chat, "gpt-5.6", "key and breakpoint"},
           {"openai", Api::responses, "gpt-5.10", "key and breakpoint"},
           {"openai", Api::completions, "gpt-5.6", "none"},
           {"azure", Api::responses, "gpt-5.5", "none"},
           {"azure", Api::chat, "gpt-5.6", "key"},
           {"azure", Api::messages, "claude-sonnet-5-6", "markers"},
           {"deepseek", Api::messages, "claude-sonnet-5-6", "none"},
           {"", Api::chat, "gpt-5.6", "none"},
       }) {
    PolicyHarness harness;
    harness.set_provider(provider);
    EXPECT_EQ(describe_repeated_call_hints(make_cacheable_request(harness, api, model)), expected)
        << provider << ' ' << model << ' ' << static_cast<int>(api);
  }
}

TEST(PlanHints, ClientCacheKeySuppressesKeyButNotMarkers) {
  for (const auto& [provider, expected] : {std::pair{"openai", "none"}, std::pair{"openrouter", "markers"}}) {
    PolicyHarness harness;
    harness.set_provider(provider);
    AdmissionRequest request = make_cacheable_request(harness, Api::chat, "claude-sonnet-5-6");
    request.info.has_cache_key = true;
    EXPECT_EQ(describe_repeated_call_hints(request), expected) << provider;
  }
}

TEST(PlanHints, MarksRepeatedPromptOnlyWithinCacheTtl) {
  PolicyHarness harness;
  harness.set_provider("anthropic");
  const AdmissionRequest request = make_cacheable_request(harness, Api::messages, "claude-sonnet-5-6");
  EXPECT_EQ(describe_repeated_call_hints(request, std::chrono::seconds(299)), "markers");
  EXPECT_EQ(describe_repeated_call_hints(request, std::chrono::seconds(300)), "none");
  harness.upstream.profile.cache_ttl = std::chrono::hours(1);
  EXPECT_EQ(describe_repeated_call_hints(request, std::chrono::minutes(59)), "markers");
}

TEST(PlanHints, SkipsPromptBelowCacheableMinimumOfModel) {
  PolicyHarness harness;
  harness.set_provider("anthropic");
  AdmissionRequest request = make_cacheable_request(harness, Api::messages, "claude-sonnet-5-6");
  request.info.text_bytes = 1500;
  EXPECT_EQ(describe_repeated_call_hints(request), "markers");
  request.info.text_bytes = 1499;
  EXPECT_EQ(describe_repeated_call_hints(request), "none");
  request.info.text_bytes = 8000;
  request.info.capabilities.min_cacheable_tokens = 4096;
  EXPECT_EQ(describe_repeated_call_hints(request), "none");
}

}  // namespace
}  // namespace loopcurb::policy
