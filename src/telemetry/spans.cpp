#include "spans.hpp"

#include <algorithm>
#include <charconv>

#include "loopcurb/core/text.hpp"

namespace loopcurb::telemetry {
namespace {

constexpr std::size_t kRunParentCacheSize = 16'384;
constexpr std::size_t kMaxAttributeBytes = 256;

/// Parses `00-TRACE-SPAN-FLAGS`, with 32, 16 and 2 hex digits. Later versions may append fields.
std::optional<Tracer::Parent> parse_traceparent(std::string_view text) {
  constexpr std::size_t kTraceparentSize = 55;
  if (text.size() < kTraceparentSize || text[2] != '-' || text[35] != '-' || text[52] != '-') return std::nullopt;
  bool valid = true;
  const auto parse_hex = [&](std::size_t offset, std::size_t digit_count) {
    std::uint64_t value = 0;
    const char* const end = &text[offset] + digit_count;
    valid = valid && std::from_chars(&text[offset], end, value, 16).ptr == end;
    return value;
  };
  const std::uint64_t version = parse_hex(0, 2);
  const Tracer::Parent parent{{{parse_hex(3, 16), parse_hex(19, 16)}, parse_hex(36, 16)}, (parse_hex(53, 2) & 1U) != 0};
  valid = valid && version != 0xFF && (version > 0 || text.size() == kTraceparentSize);
  if (!valid || parent.id.trace == SpanId::Trace{} || parent.id.span == 0) return std::nullopt;
  return parent;
}

Fingerprint compute_run_span_id(std::string_view team, std::string_view run) {
  return compute_fingerprint(run, compute_fingerprint(team));
}

Tracer::Parent make_root_parent(Fingerprint root) {
  return {.id = {.trace = {combine_fingerprints(root, 1), combine_fingerprints(root, 2)}}};
}

void add_text_attribute(Span& span, std::string_view key, std::string_view value) {
  if (!value.empty()) span.attributes.emplace_back(key, std::string(truncate_utf8(value, kMaxAttributeBytes)));
}

void add_integer_attribute(Span& span, std::string_view key, std::int64_t value) {
  span.attributes.emplace_back(key, value);
}

std::string format_span_name(std::string_view operation, std::string_view subject) {
  std::string text(operation);
  if (!subject.empty()) text.append(" ").append(truncate_utf8(subject, kMaxAttributeBytes));
  return text;
}

void add_caller_attributes(Span& span, const auto& record, std::string_view run) {
  add_text_attribute(span, "gen_ai.agent.name", record.agent);
  add_text_attribute(span, "gen_ai.conversation.id", record.session);
  add_text_attribute(span, "loopcurb.team", record.team);
  add_text_attribute(span, "loopcurb.run.id", run);
  span.attributes.emplace_back("loopcurb.cost_usd", to_usd(record.cost));
}

std::string_view get_error_type(const CallRecord& call) {
  using enum CallOutcome;
  if (call.outcome == refused || call.outcome == failed) {
    return call.reason == Reason::none ? get_enum_name(call.outcome) : get_enum_name(call.reason);
  }
  return call.outcome == provider_error || call.outcome == interrupted ? get_enum_name(call.outcome) : "";
}

void populate_span(Span& span, const CallRecord& call) {
  span.name = format_span_name(call.operation.empty() ? "call" : call.operation, call.model);
  span.is_client = true;
  span.start = call.time;
  span.end = call.time + std::max(call.duration - call.queue_time, Duration{});
  span.error = get_error_type(call);
  span.attributes.reserve(24);
  add_text_attribute(span, "gen_ai.operation.name", call.operation);
  add_text_attribute(span, "gen_ai.provider.name", call.provider.empty() ? call.upstream : call.provider);
  add_text_attribute(span, "gen_ai.request.model", call.model);
  add_integer_attribute(span, "gen_ai.usage.input_tokens", call.usage.input);
  add_integer_attribute(span, "gen_ai.usage.output_tokens", call.usage.output);
  add_integer_attribute(span, "gen_ai.usage.cache_read.input_tokens", call.usage.cache_read);
  add_integer_attribute(span, "gen_ai.usage.cache_creation.input_tokens", call.usage.cache_write);
  add_integer_attribute(span, "http.response.status_code", call.status);
  add_text_attribute(span, "error.type", span.error);
  add_caller_attributes(span, call, call.run);
  add_text_attribute(span, "loopcurb.upstream", call.upstream);
  add_text_attribute(span, "loopcurb.outcome", get_enum_name(call.outcome));
  add_text_attribute(span, "loopcurb.reason", get_enum_name(call.reason));
  add_text_attribute(span, "loopcurb.subagent", call.subagent);
  add_text_attribute(span, "loopcurb.cache_break", get_enum_name(call.cache_break.cause));
  add_integer_attribute(span, "loopcurb.tool_calls", std::ssize(call.tool_calls));
  if (call.step > 0) add_integer_attribute(span, "loopcurb.step", call.step);
  if (call.estimated) span.attributes.emplace_back("loopcurb.estimated", true);
}

void populate_span(Span& span, const RunSummary& run) {
  span.name = format_span_name("invoke_agent", run.agent);
  span.start = run.started;
  span.end = std::max(run.started, run.last_seen);
  if (run.outcome.state == RunState::limited) span.error = get_outcome_name(run.outcome);
  add_text_attribute(span, "gen_ai.operation.name", "invoke_agent");
  add_text_attribute(span, "error.type", span.error);
  add_caller_attributes(span, run, run.id);
  add_text_attribute(span, "loopcurb.outcome", get_outcome_name(run.outcome));
  add_integer_attribute(span, "loopcurb.steps", run.steps);
  add_integer_attribute(span, "loopcurb.tool_calls", run.tool_calls);
  add_integer_attribute(span, "loopcurb.tokens", run.tokens);
}

}  // namespace

Tracer::Tracer(TraceSettings settings)
    : settings_(std::move(settings)), recent_runs_(settings_.destination ? kRunParentCacheSize : 0) {}

// Cached, since later steps may have no `traceparent` or a different one, and an abandoned run's is not stored.
Tracer::Parent Tracer::resolve_run_parent(Fingerprint run, const std::optional<Parent>& caller) {
  const std::scoped_lock lock(mutex_);
  RunParent& recent = recent_runs_[run % kRunParentCacheSize];
  if (recent.run != run) recent = {run, caller.value_or(make_root_parent(run))};
  return recent.parent;
}

bool Tracer::is_sampled(const Parent& parent) const {
  if (settings_.parent_based && parent.id.span != 0) return parent.sampled;
  // Derived from the trace id, so that all replicas make the same decision.
  return static_cast<double>(parent.id.trace.low % (1ULL << 52U)) < settings_.sample_ratio * 0x1p52;
}

bool Tracer::add_call(const CallRecord& call) {
  const Fingerprint run_id = compute_run_span_id(call.team, call.run);
  const Fingerprint span_id =
      combine_fingerprints(combine_fingerprints(run_id, call.id), static_cast<Fingerprint>(call.duration.count()));
  const std::optional<Parent> caller = parse_traceparent(call.traceparent);
  Parent parent = caller.value_or(make_root_parent(span_id));
  Span span{.parent = parent.id.span};
  if (!call.run.empty()) {
    const Parent run_parent = resolve_run_parent(run_id, caller);
    if (caller && caller->id.trace != run_parent.id.trace) {
      span.link = {run_parent.id.trace, run_id};
    } else {
      if (caller) span.link = caller->id;
      parent = run_parent;
      span.parent = run_id;
    }
  }
  if (!is_sampled(parent)) return true;
  span.id = {parent.id.trace, span_id};
  populate_span(span, call);
  return enqueue_span(std::move(span));
}

bool Tracer::add_run(const RunSummary& run) {
  const Fingerprint span_id = compute_run_span_id(run.team, run.id);
  const std::optional<Parent> caller = parse_traceparent(run.traceparent);
  const Parent cached_parent = resolve_run_parent(span_id, caller);
  const Parent parent = caller.value_or(cached_parent);
  if (!is_sampled(parent)) return true;
  Span span{.id = {parent.id.trace, span_id}, .parent = parent.id.span};
  populate_span(span, run);
  return enqueue_span(std::move(span));
}

bool Tracer::enqueue_span(Span span) {
  const std::scoped_lock lock(mutex_);
  if (queued_spans_.size() == kMaxQueuedSpans) return false;
  queued_spans_.push_back(std::move(span));
  return true;
}

std::optional<SpanBatch> Tracer::take_batch() {
  std::unique_lock lock(mutex_);
  if (queued_spans_.empty()) return std::nullopt;
  const auto end = queued_spans_.begin() + std::min(std::ssize(queued_spans_), SpanBatch::kMaxSpans);
  const std::vector<Span> spans(std::make_move_iterator(queued_spans_.begin()), std::make_move_iterator(end));
  queued_spans_.erase(queued_spans_.begin(), end);
  lock.unlock();
  return SpanBatch{format_otlp_request(settings_.resource, spans), std::ssize(spans)};
}

}  // namespace loopcurb::telemetry
