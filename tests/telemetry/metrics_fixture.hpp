#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "loopcurb/telemetry/telemetry.hpp"
#include "records.hpp"

namespace loopcurb::telemetry {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;
using Samples = std::map<std::string, double>;

inline constexpr std::string_view kCallLabels = R"(team="support",agent="triage",upstream="openai",model="gpt")";

inline std::vector<std::string> split_text(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

inline double sum_samples(const Samples& samples) {
  double total = 0;
  for (const auto& sample : samples) total += sample.second;
  return total;
}

class MetricsTest : public ::testing::Test {
 protected:
  MetricsTest() { telemetry.configure({.callers = {{"support", ""}, {"support", "triage"}}, .upstreams = {"openai"}}); }

  /// Returns the values of `metric`, keyed by label text.
  Samples scrape_samples(const std::string& metric, std::string_view scraper = {}) {
    Samples found;
    for (const std::string& line : split_text(telemetry.scrape(gauges, scraper), '\n')) {
      if (!line.starts_with(metric + "{") && !line.starts_with(metric + " ")) continue;
      const std::size_t space = line.rfind(' ');
      const std::string labels =
          space == metric.size() ? "" : line.substr(metric.size() + 1, space - metric.size() - 2);
      EXPECT_TRUE(found.emplace(labels, std::stod(line.substr(space))).second) << "duplicate sample: " << line;
    }
    return found;
  }

  double scrape_cost(std::string_view scraper = {}) {
    return scrape_samples("loopcurb_cost_usd_total", scraper).at(std::string(kCallLabels));
  }

  void record_every_metric() {
    CallRecord call = make_sample_call();
    call.reason = call.observed = Reason::budget;
    call.loop = call.estimated = call.unpriced = call.context.compacted = true;
    call.overshoot_cost = call.overshoot_tokens = call.cache_savings = call.tools_offered = call.retries = 1;
    call.context.truncated_result_count = 1;
    call.cache_break = {.cause = CacheCause::system, .cost = 1};
    call.lost_facts = {"limit"};
    call.tool_calls = {{.tool = "search"}};
    call.tool_results = {{}};
    call.time_to_first_token = call.queue_time = std::chrono::seconds(1);
    telemetry.record_call(call);
    call.outcome = CallOutcome::refused;
    telemetry.record_call(call);
    telemetry.record_run_end(make_sample_run(), true);
    gauges.budgets = {{.team = "support"}, {.team = "support", .budget = {.unit = Unit::tokens}}};
  }

  Telemetry telemetry;
  GaugeValues gauges;
};

}  // namespace loopcurb::telemetry
