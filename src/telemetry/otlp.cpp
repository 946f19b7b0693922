#include <fmt/format.h>

#include "quoting.hpp"
#include "spans.hpp"

// Formatted directly: building a JSON tree for each span would cost more CPU than proxying its call.
namespace loopcurb::telemetry {
namespace {

void append_value(std::string& out, const std::string& text) {
  out.append(R"("stringValue":)").append(quote_json_string(text));
}
void append_value(std::string& out, std::int64_t number) {
  out.append(R"("intValue":")").append(fmt::format_int(number).c_str()).append("\"");
}
void append_value(std::string& out, double number) { out += fmt::format(R"("doubleValue":{})", number); }
void append_value(std::string& out, bool flag) { out += fmt::format(R"("boolValue":{})", flag); }

void append_attribute(std::string& out, std::string_view key, const auto& value) {
  out.append(out.ends_with('[') ? "" : ",").append(R"({"key":)").append(quote_json_string(key)).append(R"(,"value":{)");
  append_value(out, value);
  out += "}}";
}

std::string format_id_members(const SpanId& id) {
  return fmt::format(R"("traceId":"{:016x}{:016x}","spanId":"{:016x}")", id.trace.high, id.trace.low, id.span);
}

void append_span(std::string& out, const Span& span) {
  constexpr int kSpanKindInternal = 1;
  constexpr int kSpanKindClient = 3;
  out += fmt::format(R"({}{{{},"name":{},"kind":{},"startTimeUnixNano":"{}000","endTimeUnixNano":"{}000",)",
                     out.ends_with('[') ? "" : ",", format_id_members(span.id), quote_json_string(span.name),
                     span.is_client ? kSpanKindClient : kSpanKindInternal, span.start.time_since_epoch().count(),
                     span.end.time_since_epoch().count());
  if (span.parent != 0) out += fmt::format(R"("parentSpanId":"{:016x}",)", span.parent);
  if (span.link.span != 0) out += fmt::format(R"("links":[{{{}}}],)", format_id_members(span.link));
  if (!span.error.empty()) out += fmt::format(R"("status":{{"code":2,"message":"{}"}},)", span.error);
  out += R"("attributes":[)";
  for (const Span::Attribute& attribute : span.attributes) {
    std::visit([&](const auto& value) { append_attribute(out, attribute.key, value); }, attribute.value);
  }
  out += "]}";
}

}  // namespace

std::string format_otlp_request(const std::map<std::string, std::string>& resource, const std::vector<Span>& spans) {
  std::string out = R"({"resourceSpans":[{"resource":{"attributes":[)";
  for (const auto& [key, value] : resource) append_attribute(out, key, value);
  out += R"(]},"scopeSpans":[{"scope":{"name":"loopcurb","version":")" LOOPCURB_VERSION R"("},"spans":[)";
  for (const Span& span : spans) append_span(out, span);
  out += "]}]}]}";
  return out;
}

}  // namespace loopcurb::telemetry
