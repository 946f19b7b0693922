#include "family.hpp"

#include <gmock/gmock.h>
#include <prometheus/text_serializer.h>

#include <random>

#include "loopcurb/core/money.hpp"

namespace loopcurb::telemetry {
namespace {

constexpr ScrapeContext kFirstScraper{.scraper_bit = 1, .zero_new_series = true};

std::string serialize_family(Family& family, ScrapeContext context = {}) {
  return prometheus::TextSerializer().Serialize(FamilyCollector(family, context).Collect());
}

TEST(Family, CapsPriceTableLabelCardinality) {
  Family family({"metric", MetricType::Counter, ""});
  for (std::size_t i = 0; i < Family::kMaxSeries + 7; ++i) {
    family.get_series({{"model", std::to_string(i), LabelSource::price_table}}).add();
  }
  const std::string text = serialize_family(family);
  EXPECT_TRUE(text.ends_with("metric{model=\"49999\"} 1\nmetric{model=\"other\"} 7\n"));
}

TEST(Family, KeepsLabelsSeparateWhenValueContainsNul) {
  Family family({"metric", MetricType::Counter, "Help."});
  family.get_series({{"a", std::string_view("1\0b", 3)}, {"b", ""}}).add(2);
  EXPECT_EQ(serialize_family(family), R"(# HELP metric Help.
# TYPE metric counter
metric{a="1\\x00b",b=""} 2
)");
}

TEST(Family, ReportsNewHistogramAsZeroThenCumulativeBuckets) {
  static constexpr auto kBounds = std::to_array<std::int64_t>({5, 20});
  Family family({"metric", MetricType::Histogram, "Help.", 10, kBounds});
  for (const std::int64_t amount : {5, 6, 24}) family.get_series().observe(amount);
  EXPECT_EQ(serialize_family(family, kFirstScraper), R"(# HELP metric Help.
# TYPE metric histogram
metric_count 0
metric_sum 0
metric_bucket{le="0.5"} 0
metric_bucket{le="2"} 0
metric_bucket{le="+Inf"} 0
)");
  EXPECT_EQ(serialize_family(family, kFirstScraper), R"(# HELP metric Help.
# TYPE metric histogram
metric_count 3
metric_sum 3.5
metric_bucket{le="0.5"} 1
metric_bucket{le="2"} 2
metric_bucket{le="+Inf"} 3
)");
}

TEST(Family, ReportsCurrentValueOfNewGauge) {
  Family family({"metric", MetricType::Gauge, "Help."});
  family.get_series().add(-3);
  EXPECT_THAT(serialize_family(family, kFirstScraper), testing::EndsWith("\nmetric -3\n"));
}

TEST(Family, SerializesUsdTotalsWithoutLosingNanodollars) {
  std::mt19937_64 random(1);
  for (NanoUsd limit = 10; limit <= 1'000'000 * kNanoUsdPerUsd; limit *= 10) {
    for (int i = 0; i < 200; ++i) {
      const auto amount = static_cast<NanoUsd>(random() % static_cast<std::uint64_t>(limit));
      Family family({"metric", MetricType::Counter, "", kNanoUsdPerUsd});
      family.get_series().add(amount);
      const std::string text = serialize_family(family);
      ASSERT_EQ(std::stod(text.substr(text.rfind(' '))), static_cast<double>(amount) / 1e9) << text;
    }
  }
}

}  // namespace
}  // namespace loopcurb::telemetry
