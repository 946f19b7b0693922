#include "loopcurb/telemetry/telemetry.hpp"

#include <prometheus/text_serializer.h>

#include <atomic>
#include <cstdlib>
#include <sstream>

#include "gauges.hpp"
#include "logs.hpp"
#include "loopcurb/core/text.hpp"
#include "metrics.hpp"
#include "spans.hpp"

namespace loopcurb::telemetry {
namespace {

std::string get_environment_variable(const std::string& variable) {
  const char* const value = std::getenv(variable.c_str());  // NOLINT(concurrency-mt-unsafe): nothing sets variables
  return value == nullptr ? "" : value;
}

}  // namespace

std::string identify_scraper(std::string_view target, const Headers& headers) {
  if (headers.get("X-Prometheus-Scrape-Timeout-Seconds").empty()) return "";
  return std::string(truncate_utf8(headers.get("User-Agent"), 200)).append(" ").append(truncate_utf8(target, 200));
}

struct Telemetry::Impl {
  Metrics metrics;
  Tracer tracer{read_trace_settings(get_environment_variable)};
  std::atomic<bool> last_reload_succeeded = true;
  std::atomic<std::size_t> last_scrape_size = 0;
};

Telemetry::Telemetry() : impl_(std::make_unique<Impl>()) {}
Telemetry::~Telemetry() = default;

void Telemetry::configure(const ConfiguredLabels& labels) { impl_->metrics.configure(labels); }

void Telemetry::record_call(const CallRecord& call) {
  impl_->metrics.count_call(call);
  if (get_span_destination() && !impl_->tracer.add_call(call)) record_dropped_spans(1);
}

void Telemetry::record_late_charge(const CallRecord& call) { impl_->metrics.count_charge(call); }

void Telemetry::record_run_end(const RunSummary& run, bool is_first_end) {
  impl_->metrics.count_run(run, is_first_end);
  log_run(run);
  if (is_first_end && get_span_destination() && !impl_->tracer.add_run(run)) record_dropped_spans(1);
}

void Telemetry::record_config_reload(bool succeeded) {
  impl_->last_reload_succeeded = succeeded;
  impl_->metrics.count_reload(succeeded);
}

void Telemetry::record_alert_failure() { impl_->metrics.count_failed_alert(); }

std::string Telemetry::scrape(const GaugeValues& gauges, std::string_view scraper) {
  std::string text;
  text.reserve(impl_->last_scrape_size + impl_->last_scrape_size / 8);
  std::ostringstream out(std::move(text));
  out.exceptions(std::ios::badbit);  // otherwise a failed allocation would silently truncate the text
  impl_->metrics.serialize(out, scraper);
  prometheus::TextSerializer().Serialize(out, GaugeCollector(gauges, impl_->last_reload_succeeded).Collect());
  impl_->last_scrape_size = out.view().size();
  return std::move(out).str();
}

const std::optional<SpanDestination>& Telemetry::get_span_destination() const {
  return impl_->tracer.get_destination();
}

std::optional<SpanBatch> Telemetry::take_span_batch() { return impl_->tracer.take_batch(); }

void Telemetry::record_dropped_spans(std::int64_t count) { impl_->metrics.count_dropped_spans(count); }

}  // namespace loopcurb::telemetry
