#include "loopcurb/admin/span_exporter.hpp"

#include <spdlog/spdlog.h>

namespace loopcurb::admin {

SpanExporter::SpanExporter(telemetry::Telemetry& telemetry) : telemetry_(telemetry) {
  const auto& destination = telemetry.get_span_destination();
  if (!destination) return;
  auto collector = net::Origin::make({.url = destination->url,
                                      .ca_file = destination->ca_file,
                                      .connect_timeout = destination->timeout,
                                      .idle_timeout = destination->timeout});
  if (!collector) {
    spdlog::warn("cannot export spans: {}", collector.error());
    return;
  }
  collector_ = *std::move(collector);
  loop_.emplace().spawn(run_export_loop());
}

SpanExporter::~SpanExporter() {
  const std::future<void> finished = finished_.get_future();
  stopping_ = true;
  if (loop_) finished.wait_for(std::chrono::seconds(2));
}

net::Task<> SpanExporter::run_export_loop() {
  bool is_failing = false;
  for (bool is_final_export = false; !is_final_export;) {
    co_await sleep_unless_stopping(telemetry_.get_span_destination()->interval);
    is_final_export = stopping_;
    while (std::optional<telemetry::SpanBatch> batch = telemetry_.take_span_batch()) {
      const std::int64_t span_count = batch->span_count;
      const Result<> result = co_await post_batch(std::move(batch->body));
      if (!result) telemetry_.record_dropped_spans(span_count);
      if (!result && !is_failing) spdlog::warn("dropping spans: {}", result.error());
      is_failing = !result;
      if (span_count < telemetry::SpanBatch::kMaxSpans) break;
    }
  }
  finished_.set_value();
}

net::Task<> SpanExporter::sleep_unless_stopping(Duration duration) {
  constexpr Duration kStopCheckInterval = std::chrono::milliseconds(100);
  for (; duration.count() > 0 && !stopping_; duration -= kStopCheckInterval) {
    const Duration sleep_time = std::min(duration, kStopCheckInterval);
    co_await net::sleep_for(sleep_time);
  }
}

net::Task<Result<>> SpanExporter::post_batch(std::string body) {
  const std::string target(collector_->get_target());
  for (int attempt = 1;; ++attempt) {
    auto fetch_task =
        net::fetch(collector_, "POST", target, telemetry_.get_span_destination()->headers, body, 1U << 20U);
    const auto response = co_await std::move(fetch_task);
    if (response && response->status / 100 == 2) co_return Result<>();
    const bool is_retryable =
        !response || response->status == 429 || (response->status >= 502 && response->status <= 504);
    if (!is_retryable || attempt == 3) {
      co_return std::unexpected(response ? fmt::format("the collector responded with status {}", response->status)
                                         : response.error().cause);
    }
    const Duration backoff = std::chrono::seconds(attempt);
    co_await sleep_unless_stopping(backoff);
  }
}

}  // namespace loopcurb::admin
