#pragma once

#include <array>
#include <chrono>
#include <iosfwd>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "loopcurb/telemetry/telemetry.hpp"
#include "registry.hpp"

namespace loopcurb::telemetry {

/// Updates the metrics from call and run records. A scrape blocks updates only while it copies a list of pointers.
class Metrics {
 public:
  Metrics();

  void configure(const ConfiguredLabels& labels);
  void count_call(const CallRecord& call);
  void count_charge(const CallRecord& call);
  void count_run(const RunSummary& run, bool is_first_end);
  void count_reload(bool succeeded);
  void count_failed_alert();
  void count_dropped_spans(std::int64_t span_count);

  /// Writes every family of the registry in the Prometheus text format.
  void serialize(std::ostream& out, std::string_view scraper);

 private:
  /// The labels of one combination of team, agent, upstream and model, with its most used series, each looked up on
  /// first use.
  struct SeriesCache {
    struct Savings {
      Series* net;
      Series* gains;
      Series* losses;
    };

    Label team, agent, upstream, model;
    std::array<Series*, kEnumNames<CallOutcome>.size()> calls;
    std::array<Series*, 4> tokens, context_bytes;
    std::array<Savings, 2> savings;  // indexed by `CallRecord::cache_hinted`
    Series *cost, *steps, *tools_offered, *successful_tool_results, *call_duration, *time_to_first_token;
    Series *completed_runs, *run_steps, *run_cost, *run_duration;
  };
  struct LabelValues {
    std::string_view team, agent, upstream, model;
    bool caller_configured = false;
    bool model_listed = false;
  };

  SeriesCache& get_series_cache(const LabelValues& values);
  SeriesCache& get_series_cache(const CallRecord& call);
  void count_usage(SeriesCache& cache, const CallRecord& call);
  void count_savings(SeriesCache& cache, const CallRecord& call);
  void count_decisions(SeriesCache& cache, const CallRecord& call);
  void count_tools(SeriesCache& cache, const CallRecord& call);
  void count_context(SeriesCache& cache, const CallRecord& call);
  void count_timings(SeriesCache& cache, const CallRecord& call);
  ScrapeContext get_scrape_context(std::string_view scraper);

  std::mutex update_mutex_;
  MetricRegistry registry_;
  Series& proxy_time_ = registry_.proxy_time.get_series();
  std::set<std::string, std::less<>> teams_;
  std::set<std::pair<std::string, std::string>> agents_;
  std::set<std::string, std::less<>> upstreams_;
  std::unordered_map<std::string, SeriesCache> series_caches_;  // the labels point into the keys
  std::string cache_key_;

  std::mutex scrape_mutex_;
  std::vector<std::string> scrapers_;
  std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();
};

}  // namespace loopcurb::telemetry
