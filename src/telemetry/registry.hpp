#pragma once

#include <array>
#include <deque>

#include "family.hpp"
#include "loopcurb/core/money.hpp"

namespace loopcurb::telemetry {

inline constexpr std::int64_t kMicrosPerSecond = 1'000'000;

template <std::size_t N>
constexpr std::array<std::int64_t, N> scale_amounts(std::int64_t factor, std::array<std::int64_t, N> amounts) {
  for (std::int64_t& amount : amounts) amount *= factor;
  return amounts;
}

inline constexpr auto kStepBuckets =
    std::to_array<std::int64_t>({1, 2, 3, 5, 8, 12, 16, 20, 25, 35, 50, 100, 200, 500});
inline constexpr auto kToolBuckets = std::to_array<std::int64_t>({1, 5, 10, 20, 40, 80, 160});
inline constexpr auto kRunCostBuckets = scale_amounts(
    kNanoUsdPerUsd / 1000, std::to_array<std::int64_t>({1, 3, 10, 30, 100, 300, 1000, 3000, 10'000, 30'000, 100'000}));
inline constexpr auto kRunTimeBuckets =
    scale_amounts(kMicrosPerSecond, std::to_array<std::int64_t>({1, 3, 10, 30, 60, 120, 300, 600, 1800, 3600}));
inline constexpr auto kWaitBuckets = scale_amounts(
    kMicrosPerSecond / 1000,
    std::to_array<std::int64_t>({25, 100, 250, 500, 1000, 2500, 5000, 10'000, 30'000, 60'000, 180'000, 600'000}));
inline constexpr auto kOverheadBuckets =
    std::to_array<std::int64_t>({100, 250, 500, 1000, 2500, 5000, 10'000, 25'000, 100'000, 1'000'000});

/// All metrics that are updated by events. Those that are read at scrape time are in gauges.cpp.
class MetricRegistry {
  // Declared first, since the initializers of the members below append to it.
  std::deque<Family> families_;

  Family& add_counter(std::string_view metric, std::string_view help, std::int64_t scale = 1) {
    return families_.emplace_back(MetricDefinition{metric, MetricType::Counter, help, scale});
  }
  Family& add_usd_counter(std::string_view metric, std::string_view help) {
    return add_counter(metric, help, kNanoUsdPerUsd);
  }
  Family& add_histogram(std::string_view metric, std::string_view help, std::span<const std::int64_t> buckets,
                        std::int64_t scale = 1) {
    return families_.emplace_back(MetricDefinition{metric, MetricType::Histogram, help, scale, buckets});
  }
  Family& add_duration_histogram(std::string_view metric, std::string_view help,
                                 std::span<const std::int64_t> buckets) {
    return add_histogram(metric, help, buckets, kMicrosPerSecond);
  }

 public:
  std::deque<Family>& get_families() { return families_; }

  Family& calls = add_counter("loopcurb_calls_total", "Calls, by outcome.");
  Family& tokens = add_counter("loopcurb_tokens_total", "Tokens billed. The four kinds add up to the total.");
  Family& cost = add_usd_counter("loopcurb_cost_usd_total", "Dollars spent.");
  Family& estimated_calls =
      add_counter("loopcurb_estimated_calls_total", "Calls charged an estimate because no usage was reported.");
  Family& unpriced_calls =
      add_counter("loopcurb_unpriced_calls_total", "Calls for a model with no price, sent or refused.");
  Family& overshoot_cost = add_usd_counter("loopcurb_overshoot_usd_total", "Dollars billed beyond the hold.");
  Family& overshoot_tokens = add_counter("loopcurb_overshoot_tokens_total", "Tokens billed beyond the hold.");

  Family& refusals = add_counter("loopcurb_refusals_total", "Calls that loopcurb refused.");
  Family& interventions =
      add_counter("loopcurb_interventions_total", "Calls that succeeded but that loopcurb changed.");
  Family& observed_refusals =
      add_counter("loopcurb_observed_refusals_total", "Calls that enforce mode would have refused or changed.");

  Family& steps = add_counter("loopcurb_steps_total", "Steps of runs, including those of sub-agents.");
  Family& runs = add_counter("loopcurb_runs_total", "Runs, by their first outcome.");
  Family& run_limits = add_counter("loopcurb_run_limits_total", "Runs ended by a limit or stopped.");
  Family& loops = add_counter("loopcurb_loops_total", "Steps at which a loop was detected.");
  Family& run_steps = add_histogram("loopcurb_run_steps", "Steps of a run's main agent.", kStepBuckets);
  Family& run_cost =
      add_histogram("loopcurb_run_cost_usd", "Dollars that a run cost.", kRunCostBuckets, kNanoUsdPerUsd);
  Family& run_duration = add_duration_histogram("loopcurb_run_duration_seconds",
                                                "Time from a run's first call to its last.", kRunTimeBuckets);

  Family& tools_offered = add_histogram("loopcurb_tools_offered", "Tools in a call that offers any.", kToolBuckets);
  Family& tool_calls = add_counter("loopcurb_tool_calls_total", "Tool calls, by the rules' action and the outcome.");
  Family& tool_results = add_counter("loopcurb_tool_results_total", "Tool results that agents sent back.");

  Family& cache_savings =
      families_.emplace_back(MetricDefinition{"loopcurb_cache_savings_usd", MetricType::Gauge,
                                              "Dollars saved by caching, net of write premiums.", kNanoUsdPerUsd});
  Family& cache_gains =
      add_usd_counter("loopcurb_cache_gains_usd_total", "Dollars saved on calls that caching made cheaper.");
  Family& cache_losses =
      add_usd_counter("loopcurb_cache_losses_usd_total", "Dollars added on calls that caching made more expensive.");
  Family& cache_breaks = add_counter("loopcurb_cache_breaks_total", "Steps that could not reuse the previous prefix.");
  Family& cache_break_cost = add_usd_counter("loopcurb_cache_break_cost_usd_total", "Dollars that cache breaks cost.");
  Family& context_bytes = add_counter("loopcurb_context_bytes_total", "Bytes that steps sent, by part of the prompt.");
  Family& compactions = add_counter("loopcurb_compactions_total", "Steps whose history had been compacted.");
  Family& truncated_tool_results =
      add_counter("loopcurb_shortened_tool_results_total", "Truncated tool results, counted on each step.");
  Family& lost_facts =
      add_counter("loopcurb_lost_facts_total", "Facts of a session that are missing from the context.");

  Family& call_duration =
      add_duration_histogram("loopcurb_call_duration_seconds", "Duration of calls sent to a provider.", kWaitBuckets);
  Family& time_to_first_token =
      add_duration_histogram("loopcurb_first_token_seconds", "Time to a streamed response's first byte.", kWaitBuckets);
  Family& proxy_time =
      add_duration_histogram("loopcurb_overhead_seconds", "Time that a call spent in loopcurb.", kOverheadBuckets);
  Family& queue_time =
      add_duration_histogram("loopcurb_queue_wait_seconds", "Time in a queue, of the calls that waited.", kWaitBuckets);
  Family& retries = add_counter("loopcurb_retries_total", "Retries of upstream requests.");

  Family& reloads = add_counter("loopcurb_config_reloads_total", "Attempts to reload the config.");
  Family& failed_alerts = add_counter("loopcurb_alert_failures_total", "Failed attempts to post a budget alert.");
  Family& dropped_spans = add_counter("loopcurb_dropped_spans_total", "Spans that did not reach the collector.");
};

}  // namespace loopcurb::telemetry
