#include "loopcurb/policy/charge.hpp"

#include <gmock/gmock.h>

#include "policy/policy_harness.hpp"

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;

Charge admit_and_charge(PolicyHarness& harness, const RequestOptions& options, const ResponseInfo& response,
                        Duration time_to_first_output = {}) {
  const SubmittedCall call = harness.admit(options);
  const CallTiming timing{
      .held_at = harness.now, .elapsed = time_to_first_output, .time_to_first_output = time_to_first_output};
  return compute_charge(call.request, call.decision.hold, response, timing);
}

TEST(ComputeCharge, PricesReportedUsage) {
  struct Case {
    const char* name;
    ResponseInfo response;
    const char* usd;
    NanoUsd cache_savings;
    std::int64_t input_tokens;
  };
  constexpr Usage kUsage{.input = 1000, .output = 100};
  const std::vector<Case> cases{
      {"uncached", {.usage = kUsage}, "0.015", 0, 1000},
      {"cache read", {.usage = {.input = 10'000, .cache_read = 9000, .output = 20}}, "0.02", 81'000'000, 10'000},
      {"cache write", {.usage = {.input = 10'000, .cache_write = 9000, .output = 20}}, "0.1235", -22'500'000, 10'000},
      {"above the hold", {.usage = {.input = 100'000, .output = 5000}}, "1.25", 0, 100'000},
      {"served by another model", {.model = "cheap-model", .usage = kUsage}, "0.0012", 0, 1000},
      {"served by an unpriced model", {.model = "house-model", .usage = kUsage}, "0.015", 0, 1000},
      {"extra usage, same model", {.usage = kUsage, .extra_usage = {{"", kUsage}}}, "0.03", 0, 2000},
      {"extra usage, other model", {.usage = kUsage, .extra_usage = {{"cheap-model", kUsage}}}, "0.0162", 0, 2000},
  };
  for (Case row : cases) {
    SCOPED_TRACE(row.name);
    PolicyHarness harness;
    row.response.usage_final = row.response.complete = true;
    const Charge charge = admit_and_charge(harness, {}, row.response);
    EXPECT_EQ(charge.usage.input, row.input_tokens);
    EXPECT_EQ(format_usd(charge.cost), row.usd);
    EXPECT_EQ(charge.cache_savings, row.cache_savings);
    EXPECT_FALSE(charge.estimated);
    EXPECT_FALSE(charge.unpriced);
  }
}

TEST(ComputeCharge, EstimatesMissingUsage) {
  struct Case {
    const char* name;
    RequestOptions request;
    ResponseInfo response;
    Duration time_to_first_output;
    std::int64_t output_tokens;
    const char* usd;
  };
  constexpr Usage kInput{.input = 1000};
  const std::vector<Case> cases{
      {"a token per delta",
       {.stream = true},
       {.usage = kInput, .delta_count = 40, .output_bytes = 80},
       0s,
       40,
       "0.012"},
      {"a token per 4 streamed bytes",
       {.stream = true},
       {.usage = kInput, .delta_count = 2, .output_bytes = 401},
       0s,
       101,
       "0.01505"},
      {"250 reasoning tokens per second",
       {.stream = true, .may_reason = true},
       {.usage = kInput, .delta_count = 40},
       2s,
       540,
       "0.037"},
      {"no reasoning", {.stream = true}, {.usage = kInput, .delta_count = 40}, 2s, 40, "0.012"},
      {"at most the hold", {.stream = true}, {.usage = kInput, .delta_count = 9000}, 0s, 2000, "0.11"},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    PolicyHarness harness;
    const Charge charge = admit_and_charge(harness, row.request, row.response, row.time_to_first_output);
    EXPECT_EQ(charge.usage.output, row.output_tokens);
    EXPECT_EQ(format_usd(charge.cost), row.usd);
    EXPECT_TRUE(charge.estimated);
  }
}

TEST(ComputeCharge, EstimatesNonStreamedUsageFromSizes) {
  PolicyHarness harness;
  // A token for every 3 bytes of input and for every 2 bytes of output, within one token of rounding.
  const Charge charge = admit_and_charge(harness, {.text_bytes = 1200}, {.output_bytes = 600, .complete = true});
  EXPECT_THAT(charge.usage.input, testing::AnyOf(400, 401));
  EXPECT_THAT(charge.usage.output, testing::AnyOf(300, 301));
}

TEST(ComputeCharge, ChargesNothingForErrorWithoutOutput) {
  PolicyHarness harness;
  const Charge charge = admit_and_charge(harness, {.stream = true, .may_reason = true}, {.error = true}, 2s);
  EXPECT_EQ(charge.cost, 0);
  EXPECT_EQ(charge.usage, Usage{});
}

TEST(ComputeCharge, CountsTokensOfUnpricedModel) {
  PolicyHarness harness;
  const Charge charge =
      admit_and_charge(harness, {.model = "house-model"}, {.usage = {.input = 7, .output = 5}, .usage_final = true});
  EXPECT_TRUE(charge.unpriced);
  EXPECT_EQ(charge.cost, 0);
  EXPECT_EQ(charge.usage.get_total_tokens(), 12);
}

TEST(ComputeCharge, PrefersCostStatedByOpenRouter) {
  PolicyHarness harness;
  harness.set_provider("openrouter");
  const ResponseInfo response{.usage = {.input = 1000}, .usage_final = true, .stated_cost = from_usd(0.007)};
  EXPECT_EQ(format_usd(admit_and_charge(harness, {}, response).cost), "0.007");
}

TEST(ComputeCharge, IgnoresStatedCostUnlessProfileReportsCost) {
  PolicyHarness harness;
  harness.upstream.profile.reports_cost = false;
  const ResponseInfo response{.usage = {.input = 1000}, .usage_final = true, .stated_cost = from_usd(0.007)};
  EXPECT_EQ(format_usd(admit_and_charge(harness, {}, response).cost), "0.01");
  EXPECT_TRUE(admit_and_charge(harness, {.model = "house-model"}, response).unpriced);
}

TEST(RateLimitedTokens, ExcludeCacheReadsWhereProviderDoes) {
  const std::vector<std::pair<const char*, std::int64_t>> cases{
      {"openai", 1100}, {"", 1100}, {"anthropic", 300}, {"groq", 300}};
  for (const auto& [provider, expected] : cases) {
    PolicyHarness harness;
    harness.set_provider(provider);
    EXPECT_EQ(count_rate_limited_tokens(harness.upstream, {.input = 1000, .cache_read = 800, .output = 100}), expected)
        << provider;
  }
}

}  // namespace
}  // namespace loopcurb::policy
