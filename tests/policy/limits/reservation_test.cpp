#include <gmock/gmock.h>

#include "policy/policy_harness.hpp"

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;

TEST(Reservation, HoldsUpperBoundOfUsageAndCost) {
  struct Case {
    const char* name;
    RequestOptions request;
    std::int64_t input_tokens;
    std::int64_t output_tokens;
    const char* usd;
  };
  const std::vector<Case> cases{
      {"text", {}, 1000, 2000, "0.1125"},
      {"longer text", {.text_bytes = 4200}, 2000, 2000, "0.125"},
      {"smaller cap", {.output_cap = 100}, 1000, 100, "0.0175"},
      {"three choices", {.output_cap = 100, .choice_count = 3}, 1000, 300, "0.0275"},
      {"image", {.media_tokens = 5000}, 6000, 2000, "0.175"},
      {"hosted tool", {.hosted_tools = {"code_interpreter"}}, 3000, 2000, "0.1375"},
      {"no cache write price", {.model = "cheap-model"}, 1000, 2000, "0.005"},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    PolicyHarness harness;
    harness.team.budgets = {{.unit = Unit::usd, .limit = from_usd(10)}, {.unit = Unit::tokens, .limit = 100'000}};
    const SubmittedCall call = harness.admit(row.request);
    EXPECT_EQ(call.decision.hold.usage.input, row.input_tokens);
    EXPECT_EQ(call.decision.hold.usage.output, row.output_tokens);
    EXPECT_EQ(format_usd(harness.get_quota_usage(call, 0).held), row.usd);
    EXPECT_EQ(harness.get_quota_usage(call, 1).held, row.input_tokens + row.output_tokens);
  }
}

TEST(Reservation, LowersOutputCapToRemainingBudget) {
  struct Case {
    const char* name;
    Budget budget;
    RequestOptions request;
    const char* expected;
    std::optional<std::int64_t> output_cap;
  };
  // The input holds $0.0125, and each output token $0.00005.
  const std::vector<Case> cases{
      {"exact fit", {.limit = from_usd(0.1125)}, {}, "allow", std::nullopt},
      {"one nano-dollar short", {.limit = from_usd(0.1125) - 1}, {}, "allow budget", 1999},
      {"minimum cap", {.limit = from_usd(0.0637)}, {}, "allow budget", 1024},
      {"below minimum cap", {.limit = from_usd(0.0637) - 1}, {}, "refuse budget", std::nullopt},
      {"own cap below minimum", {.limit = from_usd(0.0175)}, {.output_cap = 100}, "allow", std::nullopt},
      {"no cap", {.limit = from_usd(0.0875)}, {.output_cap = std::nullopt}, "allow budget", 1500},
      {"two choices", {.limit = from_usd(0.1625)}, {.choice_count = 2}, "allow budget", 1500},
      {"minimum cap per choice", {.limit = from_usd(0.1125)}, {.choice_count = 2}, "refuse budget", std::nullopt},
      {"tokens", {.unit = Unit::tokens, .limit = 2500}, {}, "allow budget", 1500},
      {"tokens below minimum cap", {.unit = Unit::tokens, .limit = 2023}, {}, "refuse budget", std::nullopt},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    PolicyHarness harness;
    harness.team.budgets = {row.budget};
    const AdmissionDecision decision = harness.admit(row.request).decision;
    EXPECT_EQ(format_decision(decision), row.expected);
    EXPECT_EQ(decision.edits.output_cap, row.output_cap);
  }
}

TEST(Reservation, AppliesConfiguredOutputCap) {
  struct Case {
    const char* name;
    std::int64_t max_output_tokens;
    RequestOptions request;
    const char* expected;
    std::optional<std::int64_t> output_cap;
  };
  const std::vector<Case> cases{
      {"above the request's cap", 2001, {}, "allow", std::nullopt},
      {"equal to the request's cap", 2000, {}, "allow", std::nullopt},
      {"below the request's cap", 20, {}, "allow max_output_tokens", 20},
      {"no cap in the request", 3000, {.output_cap = std::nullopt}, "allow max_output_tokens", 3000},
      {"above the model's maximum", 9000, {.output_cap = std::nullopt}, "allow", std::nullopt},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    PolicyHarness harness;
    harness.policy.call.max_output_tokens = row.max_output_tokens;
    const AdmissionDecision decision = harness.admit(row.request).decision;
    EXPECT_EQ(format_decision(decision), row.expected);
    EXPECT_EQ(decision.edits.output_cap, row.output_cap);
  }
}

TEST(Reservation, KeepsThinkingBudgetBelowLoweredCap) {
  struct Case {
    std::int64_t max_output_tokens;
    const char* expected;
    testing::Matcher<std::optional<std::int64_t>> thinking_budget;
  };
  // The Messages API requires a thinking budget of at least 1,024 tokens that is below the cap.
  const std::vector<Case> cases{
      {4001, "allow max_output_tokens", testing::Eq(std::nullopt)},
      {4000, "allow max_output_tokens", testing::Optional(testing::AllOf(testing::Ge(1024), testing::Lt(4000)))},
      {1025, "allow max_output_tokens", testing::Optional(1024)},
      {1024, "refuse max_output_tokens", testing::Eq(std::nullopt)},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.max_output_tokens);
    PolicyHarness harness;
    harness.policy.call.max_output_tokens = row.max_output_tokens;
    const AdmissionDecision decision =
        harness.admit({.api = Api::messages, .output_cap = 6000, .thinking_budget = 4000}).decision;
    EXPECT_EQ(format_decision(decision), row.expected);
    EXPECT_THAT(decision.edits.thinking_budget, row.thinking_budget);
  }
}

TEST(Reservation, WaitsForOpenHoldsAndThenFits) {
  PolicyHarness harness;
  harness.team.budgets = {{.limit = from_usd(0.2)}};
  const SubmittedCall first_call = harness.admit();
  const SubmittedCall waiting_call = harness.admit();
  EXPECT_EQ(format_decision(waiting_call.decision), "wait budget_held");
  EXPECT_EQ(waiting_call.decision.wait_key, first_call.decision.hold.claims.at(0).key);
  EXPECT_EQ(format_usd(harness.get_quota_usage(first_call).held), "0.1125");

  harness.settle(first_call, make_final_result());
  EXPECT_EQ(format_decision(harness.admit().decision), "allow");
}

TEST(Reservation, HoldsNothingIfAnyBudgetRefuses) {
  PolicyHarness harness;
  harness.agent.budgets = {{.limit = from_usd(10)}};
  harness.team.budgets = {{.limit = from_usd(0.01)}};
  const SubmittedCall call = harness.admit();
  EXPECT_EQ(format_decision(call.decision), "refuse budget");
  EXPECT_EQ(harness.get_quota_usage(call, 0).held, 0);
  EXPECT_EQ(harness.get_quota_usage(call, 1).held, 0);
}

TEST(Reservation, ReportsAmountsOutsideRefusalMessage) {
  PolicyHarness harness;
  harness.team.budgets = {{.limit = from_usd(0.02), .per = Period::day}};
  harness.execute({.tool_count = 0, .output_cap = 100}, make_final_result());
  const Refusal refusal = harness.admit({.tool_count = 0}).decision.refusal;
  EXPECT_EQ(refusal.limit, "0.02");
  EXPECT_EQ(refusal.used, "0.015");
  EXPECT_EQ(format_time(refusal.resets_at.value()), "2027-01-03T00:00:00Z");
  EXPECT_THAT(refusal.message, testing::HasSubstr("daily dollar budget of team \"support\""));
  EXPECT_THAT(refusal.message, testing::HasSubstr("teams.support.budgets"));
  EXPECT_EQ(refusal.message.find_first_of("0123456789"), std::string::npos);
}

TEST(Reservation, CountsSpendPerTeamUserAndPeriod) {
  struct Case {
    const char* name;
    bool each_user;
    std::string team;
    std::string user;
    Duration delay;
    const char* expected;
  };
  const std::vector<Case> cases{
      {"other user, shared budget", false, "support", "bo", 0s, "refuse budget"},
      {"other team", false, "sales", "ann", 0s, "allow"},
      {"same user, budget per user", true, "support", "ann", 0s, "refuse budget"},
      {"other user, budget per user", true, "support", "bo", 0s, "allow"},
      {"end of the period", false, "support", "ann", 24h - 1us, "refuse budget"},
      {"next period", false, "support", "ann", 24h, "allow"},
  };
  for (const Case& row : cases) {
    PolicyHarness harness;
    harness.team.budgets = {{.limit = from_usd(0.02), .per = Period::day, .each_user = row.each_user}};
    harness.execute({.user = "ann", .tool_count = 0, .output_cap = 100}, make_final_result());
    harness.now += row.delay;
    const SubmittedCall call = harness.admit({.team = row.team, .user = row.user, .tool_count = 0, .output_cap = 100});
    EXPECT_EQ(format_decision(call.decision), row.expected) << row.name;
  }
}

TEST(Reservation, CountsSpendWithoutLimitingInObserveMode) {
  PolicyHarness harness;
  harness.policy.mode = Mode::observe;
  harness.policy.call.max_output_tokens = 1500;
  harness.team.budgets = {{.limit = from_usd(0.01)}};
  const SubmittedCall call = harness.admit();
  EXPECT_EQ(format_decision(call.decision), "allow observed=budget");
  EXPECT_EQ(call.decision.edits.output_cap, std::nullopt);
  harness.settle(call, make_final_result());
  EXPECT_EQ(format_usd(harness.get_quota_usage(call).spent), "0.015");
}

TEST(Reservation, AppliesRateLimitOfEachScope) {
  struct Case {
    RateLimits agent_rate;
    RateLimits team_rate;
    RateLimits upstream_rate;
    const char* config_key;
  };
  const std::vector<Case> cases{
      {{.requests_per_minute = 2}, {}, {}, "teams.support.agents.triage.rate.requests_per_minute"},
      {{}, {.concurrent_calls = 2}, {}, "teams.support.rate.concurrent_calls"},
      // Each call is expected to use 400 tokens: 300 for its text and its cap of 100.
      {{}, {}, {.tokens_per_minute = 1000}, "upstreams.mock.rate.tokens_per_minute"},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.config_key);
    PolicyHarness harness;
    harness.agent.rate = row.agent_rate;
    harness.team.rate = row.team_rate;
    harness.upstream.rate = row.upstream_rate;
    EXPECT_EQ(format_decision(harness.admit({.output_cap = 100}).decision), "allow");
    EXPECT_EQ(format_decision(harness.admit({.output_cap = 100}).decision), "allow");
    const AdmissionDecision decision = harness.admit({.output_cap = 100}).decision;
    EXPECT_EQ(format_decision(decision), "wait rate_limit");
    EXPECT_THAT(decision.refusal.message, testing::HasSubstr(row.config_key));
  }
}

TEST(Reservation, AdmitsAfterBucketRefills) {
  PolicyHarness harness;
  harness.team.rate.requests_per_minute = 1;
  harness.admit();
  EXPECT_EQ(harness.admit().decision.refusal.retry_after, 60s);
  harness.now += 59s;
  EXPECT_EQ(format_decision(harness.admit().decision), "wait rate_limit");
  harness.now += 1s;
  EXPECT_EQ(format_decision(harness.admit().decision), "allow");
}

TEST(Reservation, WaitsUnderBackpressureEvenIfClaimsFit) {
  PolicyHarness harness;
  harness.team.budgets = {{.limit = from_usd(10)}};
  const Key budget_key = harness.admit().decision.hold.claims.at(0).key;
  const Key provider_key{1, 2};
  const auto make_backpressure = [&](Key queued_key, Duration provider_delay) {
    return Backpressure{[queued_key](const Key& key) { return key == queued_key; }, provider_delay, provider_key};
  };
  struct Case {
    const char* name;
    Backpressure backpressure;
    const char* expected;
    Key wait_key;
  };
  const std::vector<Case> cases{
      {"queue for the budget", make_backpressure(budget_key, 0s), "wait budget_held", budget_key},
      {"queue for the provider", make_backpressure(provider_key, 0s), "wait rate_limit", provider_key},
      {"provider delay", make_backpressure({3, 4}, 2s), "wait rate_limit", provider_key},
      {"queue for another limit", make_backpressure({3, 4}, 0s), "allow", {}},
  };
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    const AdmissionDecision decision = harness.admit({}, row.backpressure).decision;
    EXPECT_EQ(format_decision(decision), row.expected);
    EXPECT_EQ(decision.wait_key, row.wait_key);
  }
}

}  // namespace
}  // namespace loopcurb::policy
