#include "metrics_fixture.hpp"

namespace loopcurb::telemetry {
namespace {

TEST_F(MetricsTest, ExportsBudgetGauges) {
  gauges.budgets = {
      {.team = "support", .budget = {.limit = 5 * kNanoUsdPerUsd}, .spent = 4'990'000'000, .exhausted = true}};
  EXPECT_EQ(scrape_samples("loopcurb_budget_spent_usd"), (Samples{{R"(team="support",agent="",per="month")", 4.99}}));
  EXPECT_EQ(sum_samples(scrape_samples("loopcurb_budget_exhausted")), 1);
  EXPECT_TRUE(scrape_samples("loopcurb_budget_spent_tokens").empty());
  gauges.budgets = {{.team = "support", .budget = {.unit = Unit::tokens}, .spent = 7}};
  EXPECT_EQ(sum_samples(scrape_samples("loopcurb_budget_spent_tokens")), 7);
}

TEST_F(MetricsTest, ReportsFailedReloadUntilNextSuccess) {
  telemetry.record_config_reload(false);
  EXPECT_EQ(scrape_samples("loopcurb_config_last_reload_successful").at(""), 0);
  telemetry.record_config_reload(true);
  EXPECT_EQ(scrape_samples("loopcurb_config_last_reload_successful").at(""), 1);
  EXPECT_EQ(scrape_samples("loopcurb_config_reloads_total").at(R"(result="failed")"), 1);
}

TEST_F(MetricsTest, EscapesBudgetLabels) {
  gauges.budgets = {{.team = "a\"\\\n\xff", .spent = kNanoUsdPerUsd}};
  EXPECT_EQ(scrape_samples("loopcurb_budget_spent_usd"),
            (Samples{{R"(team="a\"\\\\n\\xff",agent="",per="month")", 1}}));
}

}  // namespace
}  // namespace loopcurb::telemetry
