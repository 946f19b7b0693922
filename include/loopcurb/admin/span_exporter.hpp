#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <optional>

#include "loopcurb/net/client.hpp"
#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::admin {

/// Posts spans to the OTLP collector on a dedicated thread, if tracing is enabled.
class SpanExporter {
 public:
  explicit SpanExporter(telemetry::Telemetry& telemetry);
  /// Waits up to 2 s for the queued spans to be exported.
  ~SpanExporter();
  SpanExporter(const SpanExporter&) = delete;
  SpanExporter& operator=(const SpanExporter&) = delete;

 private:
  net::Task<> run_export_loop();
  net::Task<> sleep_unless_stopping(Duration duration);
  net::Task<Result<>> post_batch(std::string body);

  telemetry::Telemetry& telemetry_;
  std::shared_ptr<const net::Origin> collector_;
  std::atomic<bool> stopping_ = false;
  std::promise<void> finished_;
  std::optional<net::EventLoop> loop_;  // declared last, so that it is destroyed first
};

}  // namespace loopcurb::admin
