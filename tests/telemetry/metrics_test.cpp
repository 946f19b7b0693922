#include <thread>

#include "metrics_fixture.hpp"

namespace loopcurb::telemetry {
namespace {

TEST_F(MetricsTest, TokenKindsSumToTotal) {
  telemetry.record_call(make_sample_call());
  const Samples tokens = scrape_samples("loopcurb_tokens_total");
  EXPECT_EQ(tokens.at(fmt::format(R"({},kind="input")", kCallLabels)), 300);
  EXPECT_EQ(tokens.at(fmt::format(R"({},kind="cache_read")", kCallLabels)), 600);
  EXPECT_EQ(sum_samples(tokens), 1050);
}

TEST_F(MetricsTest, SumsCostWithoutRoundingError) {
  for (int i = 0; i < 3; ++i) telemetry.record_call(make_sample_call());
  EXPECT_EQ(scrape_cost(), 0.3);
}

TEST_F(MetricsTest, LateChargeAddsCostButNoCall) {
  telemetry.record_late_charge(make_sample_call());
  EXPECT_EQ(scrape_cost(), 0.1);
  const Samples calls = scrape_samples("loopcurb_calls_total");
  ASSERT_FALSE(calls.empty());
  EXPECT_EQ(sum_samples(calls), 0);
}

TEST_F(MetricsTest, ExportsConfiguredTeamBeforeFirstCall) {
  EXPECT_THAT(scrape_samples("loopcurb_cost_usd_total"),
              Contains(Pair(R"(team="support",agent="",upstream="",model="")", 0)));
}

TEST_F(MetricsTest, ReportsNewSeriesAsZeroOncePerScraper) {
  scrape_samples("loopcurb_cost_usd_total", "a");
  telemetry.record_call(make_sample_call());
  EXPECT_EQ(scrape_cost(), 0.1);
  EXPECT_EQ(scrape_cost("a"), 0);
  EXPECT_EQ(scrape_cost("a"), 0.1);
  EXPECT_EQ(scrape_cost("b"), 0);
  EXPECT_EQ(scrape_cost("b"), 0.1);
  EXPECT_EQ(scrape_cost("a"), 0.1);
}

TEST_F(MetricsTest, KeepsCountersMonotonicBeyondScraperLimit) {
  telemetry.record_call(make_sample_call());
  scrape_cost("first");
  for (int i = 0; i < 40; ++i) scrape_cost(std::to_string(i));
  EXPECT_EQ(scrape_cost("first"), 0.1);
  EXPECT_EQ(scrape_cost("beyond the limit"), 0.1);
}

TEST_F(MetricsTest, CountsOnlyRefusedCallsAsRefusals) {
  CallRecord call = make_sample_call();
  call.reason = Reason::max_steps;
  for (const CallOutcome outcome : {CallOutcome::ok, CallOutcome::answered, CallOutcome::refused}) {
    call.outcome = outcome;
    telemetry.record_call(call);
  }
  const std::string labels = R"(team="support",agent="triage",reason="max_steps")";
  EXPECT_EQ(scrape_samples("loopcurb_refusals_total"), (Samples{{labels, 1}}));
  EXPECT_EQ(scrape_samples("loopcurb_interventions_total"), (Samples{{labels, 2}}));
}

TEST_F(MetricsTest, ReportsNetCacheSavingsBySource) {
  CallRecord call = make_sample_call();
  call.cache_savings = 2 * kNanoUsdPerUsd;
  telemetry.record_call(call);
  call.cache_hinted = true;
  telemetry.record_call(call);
  call.cache_savings = -3 * kNanoUsdPerUsd;
  telemetry.record_call(call);
  const std::string hints = R"(team="support",agent="triage",model="gpt",source="hints")";
  const std::string client = R"(team="support",agent="triage",model="gpt",source="client")";
  EXPECT_EQ(scrape_samples("loopcurb_cache_savings_usd"), (Samples{{hints, -1}, {client, 2}}));
  EXPECT_EQ(scrape_samples("loopcurb_cache_losses_usd_total"), (Samples{{hints, 3}, {client, 0}}));
}

TEST_F(MetricsTest, ObservesRunOnceWhenItEndsTwice) {
  telemetry.record_run_end(make_sample_run(), true);
  telemetry.record_run_end(make_sample_run(), false);
  const Samples buckets = scrape_samples("loopcurb_run_steps_bucket");
  EXPECT_EQ(buckets.at(R"(team="support",agent="triage",le="8")"), 0);
  EXPECT_EQ(buckets.at(R"(team="support",agent="triage",le="12")"), 1);
  EXPECT_EQ(buckets.at(R"(team="support",agent="triage",le="+Inf")"), 1);
  EXPECT_EQ(sum_samples(scrape_samples("loopcurb_run_steps_sum")), 12);
  EXPECT_EQ(sum_samples(scrape_samples("loopcurb_run_limits_total")), 2);
}

TEST_F(MetricsTest, CapsCallerLabelCardinalityWithoutLosingSpend) {
  CallRecord call = make_sample_call();
  call.names_configured = call.model_listed = false;
  for (int i = 0; i < 5000; ++i) {
    call.agent = call.model = std::to_string(i);
    telemetry.record_call(call);
  }
  telemetry.record_call(make_sample_call());
  const Samples costs = scrape_samples("loopcurb_cost_usd_total");
  EXPECT_EQ(costs.size(), 500 + 4);  // the 4 are two configured callers, `other`, and `kCallLabels`
  EXPECT_EQ(costs.at(R"(team="support",agent="other",upstream="openai",model="other")"), 450);
  EXPECT_EQ(scrape_cost(), 0.1);
  EXPECT_EQ(scrape_samples("loopcurb_tokens_total").size(), 500 + 4 * 4);
  EXPECT_EQ(sum_samples(scrape_samples("loopcurb_tokens_total")), 5001 * 1050);
}

TEST_F(MetricsTest, EscapesLabelValueThatImitatesSample) {
  CallRecord call = make_sample_call();
  call.model = "x\"} 1\nforged 1\xff";
  telemetry.record_call(call);
  EXPECT_THAT(telemetry.scrape({}), HasSubstr(R"(model="x\"} 1\\nforged 1\\xff"} 0.1)"));
}

TEST_F(MetricsTest, LosesNoUpdateDuringConcurrentScrapesAndReloads) {
  {
    const auto make_calls = [&] {
      for (int i = 0; i < 2000; ++i) telemetry.record_call(make_sample_call());
    };
    const std::jthread first(make_calls);
    const std::jthread second(make_calls);
    for (int i = 0; i < 20; ++i) {
      telemetry.scrape({}, "prometheus");
      telemetry.configure({.upstreams = {"openai"}});
    }
  }
  EXPECT_EQ(scrape_cost(), 400);
}

TEST_F(MetricsTest, ExcludesRunSessionAndUserIdsFromLabels) {
  record_every_metric();
  const std::string text = telemetry.scrape(gauges);
  ASSERT_THAT(text, HasSubstr(kCallLabels));
  for (const char* id : {"run-1", "session-1", "user-17"}) EXPECT_THAT(text, Not(HasSubstr(id)));
}

}  // namespace
}  // namespace loopcurb::telemetry
