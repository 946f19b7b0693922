#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/budget.hpp"
#include "loopcurb/core/call_record.hpp"
#include "loopcurb/core/headers.hpp"

namespace loopcurb::telemetry {

/// Label values from the config. They are exempt from the cardinality caps, and their series exist at zero before the
/// first call.
struct ConfiguredLabels {
  struct Caller {
    std::string team{};
    std::string agent{};
  };

  std::vector<Caller> callers{};
  std::vector<std::string> upstreams{};
};

/// Values that other modules own, read at scrape time.
struct GaugeValues {
  std::vector<BudgetStatus> budgets{};  // excludes budgets with `each: user`
  std::int64_t open_approvals = 0;
  std::int64_t open_calls = 0;
  std::int64_t queued_calls = 0;
  bool store_healthy = true;
  bool store_shared = false;
  bool ledger_healthy = true;
  Time prices_published{};
};

/// The OTLP endpoint and its export settings.
struct SpanDestination {
  std::string url{};
  Headers headers{};
  std::string ca_file{};
  Duration timeout = std::chrono::seconds(10);
  Duration interval = std::chrono::seconds(1);
};

struct SpanBatch {
  static constexpr std::int64_t kMaxSpans = 512;

  std::string body{};  // an OTLP request, as JSON
  std::int64_t span_count = 0;
};

/// Returns an identifier for the time-series database that sent a metrics request, or an empty string for any other
/// client, such as curl.
std::string identify_scraper(std::string_view target, const Headers& headers);

/// Metrics, spans and log lines. Thread-safe; no method blocks on I/O.
class Telemetry {
 public:
  /// Reads the standard `OTEL_*` variables.
  Telemetry();
  ~Telemetry();
  Telemetry(const Telemetry&) = delete;
  Telemetry& operator=(const Telemetry&) = delete;

  void configure(const ConfiguredLabels& labels);

  /// On the hot path.
  void record_call(const CallRecord& call);
  /// Adds the cost and tokens of a background response, whose call was recorded earlier without usage.
  void record_late_charge(const CallRecord& call);
  /// On the hot path. `is_first_end` is false when an ended run resumed and has ended again: it is logged and its limit
  /// is counted, but it is excluded from the run histograms.
  void record_run_end(const RunSummary& run, bool is_first_end);
  void record_config_reload(bool succeeded);
  void record_alert_failure();

  /// Returns all metrics in the Prometheus text format. `rate()` ignores the value of a series' first sample, so each
  /// `scraper` (see `identify_scraper`) receives every new series at zero once. If `scraper` is empty, all values are
  /// current.
  std::string scrape(const GaugeValues& gauges, std::string_view scraper = {});

  /// Empty if tracing is disabled.
  const std::optional<SpanDestination>& get_span_destination() const;
  /// Dequeues up to `SpanBatch::kMaxSpans` of the oldest spans. Empty if none is queued.
  std::optional<SpanBatch> take_span_batch();
  void record_dropped_spans(std::int64_t count);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Configures spdlog's default logger, which every module uses, to write to standard error. A stalled reader never
/// blocks a logging thread.
void configure_logs(bool json, std::string_view level);
/// Writes the pending log lines. Call it before the program exits.
void flush_logs();

}  // namespace loopcurb::telemetry
