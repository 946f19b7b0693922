#include <fmt/ranges.h>

#include <fstream>
#include <set>

#include "metrics_fixture.hpp"

namespace loopcurb::telemetry {
namespace {

TEST_F(MetricsTest, ReferencePageListsEveryMetricWithItsTypeAndLabels) {
  record_every_metric();
  std::set<std::string> exported;
  const std::vector<std::string> lines = split_text(telemetry.scrape(gauges), '\n');
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (!lines[i].starts_with("# TYPE")) continue;
    const std::string& sample = lines.at(i + 1);
    ASSERT_FALSE(sample.starts_with('#')) << "no sample for " << lines[i];
    std::vector<std::string> labels;
    for (const std::string& pair : split_text(sample.substr(sample.find('{') + 1), ',')) {
      if (pair.contains('=') && !pair.starts_with("le=")) labels.push_back("`" + pair.substr(0, pair.find('=')) + "`");
    }
    const std::vector<std::string> words = split_text(lines[i], ' ');
    exported.insert(
        fmt::format(" `{}` | {} | {}{}", words[2], words[3], fmt::join(labels, ", "), labels.empty() ? "" : " "));
  }

  std::set<std::string> documented;
  std::ifstream page(LOOPCURB_SOURCE_DIR "/docs/metrics.md");
  for (std::string line; std::getline(page, line);) {
    const std::vector<std::string> cells = split_text(line, '|');
    if (line.starts_with("| `")) documented.insert(fmt::format("{}|{}|{}", cells.at(1), cells.at(2), cells.at(3)));
  }
  EXPECT_THAT(documented, ::testing::ContainerEq(exported));
}

// Queries match `le` as text, so a change in number formatting would break them.
TEST_F(MetricsTest, FormatsBucketBoundsAsShortestDecimals) {
  record_every_metric();
  std::map<std::string, std::string> bounds_by_metric;
  for (const std::string& line : split_text(telemetry.scrape(gauges), '\n')) {
    if (!line.contains("_bucket{")) continue;
    const std::size_t start = line.rfind("le=\"") + 4;
    bounds_by_metric[line.substr(0, line.find("_bucket{"))] += line.substr(start, line.rfind('"') - start) + ' ';
  }
  const std::string wait_bounds = "0.025 0.1 0.25 0.5 1 2.5 5 10 30 60 180 600 +Inf ";
  const std::map<std::string, std::string> expected{
      {"loopcurb_run_steps", "1 2 3 5 8 12 16 20 25 35 50 100 200 500 +Inf "},
      {"loopcurb_run_cost_usd", "0.001 0.003 0.01 0.03 0.1 0.3 1 3 10 30 100 +Inf "},
      {"loopcurb_run_duration_seconds", "1 3 10 30 60 120 300 600 1800 3600 +Inf "},
      {"loopcurb_tools_offered", "1 5 10 20 40 80 160 +Inf "},
      {"loopcurb_call_duration_seconds", wait_bounds},
      {"loopcurb_first_token_seconds", wait_bounds},
      {"loopcurb_queue_wait_seconds", wait_bounds},
      {"loopcurb_overhead_seconds", "0.0001 0.00025 0.0005 0.001 0.0025 0.005 0.01 0.025 0.1 1 +Inf "}};
  EXPECT_EQ(bounds_by_metric, expected);
}

}  // namespace
}  // namespace loopcurb::telemetry
