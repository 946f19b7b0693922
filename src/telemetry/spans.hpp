#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "loopcurb/core/hash.hpp"
#include "trace_settings.hpp"

namespace loopcurb::telemetry {

struct SpanId {
  struct Trace {
    std::uint64_t high = 0;
    std::uint64_t low = 0;

    bool operator==(const Trace&) const = default;
  };

  Trace trace{};
  std::uint64_t span = 0;  // 0 if there is no span
};

struct Span {
  struct Attribute {
    std::string_view key;  // must be a string literal
    std::variant<std::string, std::int64_t, double, bool> value;
  };

  SpanId id{};
  std::uint64_t parent = 0;
  SpanId link{};
  std::string name{};
  bool is_client = false;
  Time start{};
  Time end{};
  std::string_view error{};  // must be a string literal; empty on success
  std::vector<Attribute> attributes{};
};

/// Returns an OTLP export request as JSON.
std::string format_otlp_request(const std::map<std::string, std::string>& resource, const std::vector<Span>& spans);

/// Creates a span for each sampled call and run, and queues up to `kMaxQueuedSpans` for export. A run's span id is
/// derived from its team and run id, so a step on any replica can reference its parent before that span exists.
class Tracer {
 public:
  static constexpr std::size_t kMaxQueuedSpans = 8192;

  explicit Tracer(TraceSettings settings);

  const std::optional<SpanDestination>& get_destination() const { return settings_.destination; }

  /// Both return false if the span was dropped because the queue is full.
  bool add_call(const CallRecord& call);
  bool add_run(const RunSummary& run);

  std::optional<SpanBatch> take_batch();

  /// The caller's span, or a new trace if `id.span` is 0.
  struct Parent {
    SpanId id{};
    bool sampled = false;
  };

 private:
  struct RunParent {
    Fingerprint run = 0;
    Parent parent{};
  };

  Parent resolve_run_parent(Fingerprint run, const std::optional<Parent>& caller);
  bool is_sampled(const Parent& parent) const;
  bool enqueue_span(Span span);

  TraceSettings settings_;
  std::mutex mutex_;
  std::vector<RunParent> recent_runs_;  // direct-mapped by fingerprint; a newer run may evict an older one
  std::deque<Span> queued_spans_;
};

}  // namespace loopcurb::telemetry
