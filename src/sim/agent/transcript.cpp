#include "agent/transcript.hpp"

#include <algorithm>

namespace loopcurb::sim {
namespace {

Json find_error(const Json& value) {
  if (equals_string(get_field(value, "type"), "error") && !value.contains("error")) return value;
  return value.contains("response") ? get_field(value, "response", "error") : get_field(value, "error");
}

}  // namespace

std::unique_ptr<Transcript> Transcript::make(Format format) {
  constexpr std::array kFactories{make_chat_transcript, make_responses_transcript, make_anthropic_transcript,
                                  make_gemini_transcript};
  return kFactories.at(std::to_underlying(format))();
}

HttpRequest Transcript::make_request(const AgentOptions& options) const {
  HttpRequest request{.headers = options.headers};
  request.headers.add("Content-Type", "application/json");
  Json body = build_request(options, request);
  if (!options.extra_body.empty()) body.merge_patch(Json::parse(options.extra_body));
  request.body = dump_json(body);
  return request;
}

void Transcript::read_response(bool stream, Step& step) {
  violation_.clear();
  Json output_items;
  try {
    const std::vector<Json> events = stream ? parse_events(step.body) : std::vector<Json>(1, Json::parse(step.body));
    for (const Json& event : events) {
      if (find_error(event).is_null()) continue;
      step.stop_reason = StopReason::refused;
      step.error = find_error(event).at("message");
      return;
    }
    output_items = accept_response(stream ? assemble_response(events) : events.front(), step);
  } catch (const Json::exception& error) {
    check_rule(false, error.what());
  }
  check_rule(
      step.stop_reason == StopReason::length || (step.stop_reason == StopReason::tools) != step.tool_calls.empty(),
      "the stop reason contradicts the tool calls");
  if (!violation_.empty()) {
    step.stop_reason = StopReason::invalid;
    step.error = violation_;
    return;
  }
  response_start_ = items_.size();
  items_.insert(items_.end(), output_items.begin(), output_items.end());
  response_end_ = items_.size();
  previous_id_ = step.id;
}

std::vector<Json> Transcript::parse_events(std::string_view body) {
  std::vector<Json> events;
  std::string_view name;
  std::string data;
  while (!body.empty()) {
    const std::size_t end = std::min(body.find('\n'), body.size() - 1);
    std::string_view line = body.substr(0, end + 1);
    body.remove_prefix(line.size());
    line = line.substr(0, line.find_first_of("\r\n"));
    if (line.starts_with("event: ")) {
      name = line.substr(7);
    } else if (line.starts_with("data: ")) {
      data += line.substr(6);
    } else if (line.starts_with('{')) {
      // Gemini sends mid-stream errors without SSE framing.
      events.push_back(Json::parse(line));
      check_rule(events.back().contains("error"), "JSON outside an event");
    } else if (line.empty() && !data.empty()) {
      events.push_back(data == "[DONE]" ? Json(data) : Json::parse(data));
      check_rule(name.empty() || equals_string(get_field(events.back(), "type"), name),
                 "an event's name differs from its type field");
      name = {};
      data.clear();
    } else {
      check_rule(line.empty() || line.starts_with(':'), "a line is not a valid SSE field");
    }
  }
  check_rule(data.empty(), "the last event is not terminated");
  return events;
}

void Transcript::compact(std::string_view summary) {
  items_.erase(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(response_start_));
  items_.insert(items_.begin(), make_user_message(summary));
  response_end_ -= response_start_ - 1;
  response_start_ = 1;
  previous_id_.clear();
}

Json Transcript::get_history(const AgentOptions& options) const {
  const std::span<const Json> items = std::span(items_).subspan(get_previous_id(options).empty() ? 0 : response_end_);
  return Json::array_t(items.begin(), items.end());
}

Json Transcript::make_tool_schema() { return {{"type", "object"}, {"properties", {{"key", {{"type", "string"}}}}}}; }

Json Transcript::make_output_schema() {
  return {{"type", "object"}, {"properties", {{"answer", {{"type", "string"}}}}}, {"required", {"answer"}}};
}

std::string parse_error_message(std::string_view body) {
  const Json error = find_error(Json::parse(body, nullptr, false));
  const Json& message = get_field(error, "message");
  return message.is_string() ? message.get<std::string>() : std::string(body);
}

HttpRequest make_first_request(const AgentOptions& options, std::string_view text) {
  const auto transcript = Transcript::make(options.format);
  transcript->add_user_message(text);
  return transcript->make_request(options);
}

Step parse_response(Format format, bool stream, std::string_view body) {
  Step step{.status = 200, .body = std::string(body)};
  Transcript::make(format)->read_response(stream, step);
  return step;
}

}  // namespace loopcurb::sim
