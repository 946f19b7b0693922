#include <fmt/format.h>

#include <algorithm>

#include "messages.hpp"

namespace loopcurb::wire {
namespace {

/// Anthropic's `input_tokens` excludes cache reads and writes; `Usage::input` includes them.
void update_token_counts(json::Value usage, Usage& totals) {
  std::int64_t uncached = totals.input - totals.cache_read - totals.cache_write;
  update_count(uncached, usage["input_tokens"]);
  update_count(totals.cache_read, usage["cache_read_input_tokens"]);
  update_count(totals.cache_write, usage["cache_creation_input_tokens"]);
  update_count(totals.cache_write_1h, usage["cache_creation"]["ephemeral_1h_input_tokens"]);
  totals.input = uncached + totals.cache_read + totals.cache_write;
  update_count(totals.output, usage["output_tokens"]);
}

/// Iterations of type `message` are included in the top-level counts, unless a fallback model produced the response.
void parse_iterations(json::Value iterations, ResponseInfo& response) {
  bool has_fallback = false;
  for (const json::Value iteration : iterations) {
    if (!iteration["type"].equals("fallback_message")) continue;
    has_fallback = true;
    if (iteration["model"]) response.model = iteration["model"].get_text();
  }
  response.extra_usage.clear();
  for (const json::Value iteration : iterations) {
    const json::Value type = iteration["type"];
    if (type.equals("fallback_message")) continue;
    if (type.equals("message") && (!has_fallback || iteration["output_tokens"].get_count_or_zero() == 0)) continue;
    update_token_counts(iteration, response.extra_usage.emplace_back(iteration["model"].get_text()).usage);
  }
}

void parse_messages_usage(json::Value usage, ResponseInfo& response) {
  update_token_counts(usage, response.usage);
  update_count(response.usage.reasoning, usage["output_tokens_details"]["thinking_tokens"]);
  update_count(response.usage.web_searches, usage["server_tool_use"]["web_search_requests"]);
  if (const json::Value speed = usage["speed"]) {
    response.pricing_options.fast = speed.equals("fast");
    response.tier_reported = true;
  }
  response.pricing_options.regional |= usage["inference_geo"].equals("us");
  if (const json::Value iterations = usage["iterations"]) parse_iterations(iterations, response);
  parse_stated_cost(usage, response);
}

void parse_stop_reason(json::Value reason, ResponseInfo& response) {
  response.needs_continuation =
      reason.equals("pause_turn") || reason.equals("compaction") || reason.equals("server_timeout");
}

ResponseParseState::Slot parse_block(json::Value block, bool is_buffered, ResponseParseState& state) {
  const json::Value type = block["type"];
  if (type.equals("thinking") || type.equals("redacted_thinking")) {
    state.count_output(block["thinking"]);
    return {.kind = ResponsePart::Kind::thinking};
  }
  if (!type.equals("tool_use")) {
    state.count_text(block["text"]);
    return {.is_text = type.equals("text")};
  }
  const std::size_t call_index = state.add_call({.id = block["id"].get_text(), .name = block["name"].get_text()});
  // A streamed tool call starts with the placeholder `{}` as its `input`.
  if (is_buffered || !block["input"].empty()) {
    state.add_arguments(call_index, block["input"].get_raw());
    state.count_output(block["input"]);
  }
  return {.kind = ResponsePart::Kind::tool, .call_index = call_index};
}

void parse_message(json::Value message, bool is_buffered, ResponseParseState& state, ParsedEvent& event) {
  state.set_id_and_model(message["id"], message["model"]);
  parse_messages_usage(message["usage"], state.response);
  parse_stop_reason(message["stop_reason"], state.response);
  const json::Value content = message["content"];
  for (const json::Value block : content) {
    const ResponseParseState::Slot slot = parse_block(block, true, state);
    if (is_buffered) {
      event.parts.push_back({.kind = slot.kind,
                             .call_index = slot.call_index,
                             .completes_call = true,
                             .container = content,
                             .element = block});
    } else if (slot.kind == ResponsePart::Kind::tool) {
      event.parts.push_back(
          {.kind = ResponsePart::Kind::embedded_tool_call, .call_index = slot.call_index, .completes_call = true});
    }
  }
  if (message["stop_reason"]) state.response.usage_final = message["usage"].is_object();
}

void parse_block_event(json::Value root, json::Value type, ResponseParseState& state, ParsedEvent& event) {
  const json::Value index = root["index"];
  const json::Value delta = root["delta"];
  const json::Value arguments = delta["partial_json"];
  const ResponseParseState::Slot* slot = state.find_slot(0, index.get_count_or_zero());
  if (type.equals("content_block_start") || slot == nullptr) {
    ResponseParseState::Slot new_slot = parse_block(root["content_block"], false, state);
    new_slot.index = index.get_count_or_zero();
    slot = &state.add_slot(new_slot);
  }
  ResponsePart part{.kind = slot->kind, .call_index = slot->call_index, .index = index};
  if (type.equals("content_block_stop")) {
    part.completes_call = true;
    if (slot->is_text) part.kind = ResponsePart::Kind::text_end;
    if (part.kind == ResponsePart::Kind::tool && state.response.tool_calls[part.call_index].arguments.empty()) {
      state.add_arguments(part.call_index, "{}");
    }
  } else if (slot->is_text) {
    state.count_text(delta["text"]);
  } else {
    state.count_output(arguments | delta["thinking"]);
    if (part.kind == ResponsePart::Kind::tool) state.add_arguments(part.call_index, arguments);
  }
  event.parts.push_back(part);
}

std::string build_text_delta_event(std::int64_t index, std::string_view text_json) {
  return fmt::format(R"({{"type":"content_block_delta","index":{},"delta":{{"type":"text_delta","text":{}}}}})", index,
                     text_json);
}

void write_text_block(std::int64_t index, std::string_view text_json, FrameWriter& writer) {
  writer.write_event(
      fmt::format(R"({{"type":"content_block_start","index":{},"content_block":{{"type":"text","text":""}}}})", index));
  writer.write_event(build_text_delta_event(index, text_json));
  writer.write_event(fmt::format(R"({{"type":"content_block_stop","index":{}}})", index));
}

std::string build_synthetic_message(const SyntheticResponse& synthetic, std::string_view content,
                                    std::string_view stop_reason) {
  return fmt::format(
      R"({{"id":"msg{}{}","type":"message","role":"assistant","model":{},"content":[{}],"stop_reason":{},)"
      R"("stop_sequence":null,"usage":{{"input_tokens":0,"output_tokens":0}}}})",
      kSyntheticIdMarker, synthetic.unique_id, synthetic.model, content, stop_reason);
}

std::string_view get_anthropic_error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 402: return "billing_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    case 504: return "timeout_error";
    default: return status < 500 ? "invalid_request_error" : "api_error";
  }
}

}  // namespace

void MessagesFormat::parse_response(json::Value root, bool is_buffered, ResponseParseState& state,
                                    ParsedEvent& event) const {
  ResponseInfo& response = state.response;
  const json::Value type = root["type"];
  if (type.equals("error")) {
    response.error = true;
  } else if (is_buffered) {
    parse_message(root, true, state, event);
    response.complete = true;
    response.usage_final = root["usage"].is_object();
  } else if (type.get_raw_string().starts_with("content_block_")) {
    parse_block_event(root, type, state, event);
  } else if (type.equals("message_start")) {
    parse_message(root["message"], false, state, event);
  } else if (type.equals("message_delta")) {
    parse_messages_usage(root["usage"], response);
    parse_stop_reason(root["delta"]["stop_reason"], response);
    response.usage_final = root["usage"].is_object();
    event.has_stop_reason = true;
  } else if (type.equals("message_stop")) {
    event.is_trailer = event.is_last = response.complete = true;
  }
}

void MessagesFormat::patch_response(json::Value root, const ResponseEpilogue& epilogue, JsonEditor& editor) const {
  if (!epilogue.needs_normal_stop(0)) return;
  editor.set(root, "stop_reason", R"("end_turn")");
  if (epilogue.note.empty()) return;
  json::Value last_block;
  for (const json::Value block : root["content"]) {
    if (!block["type"].equals("tool_use") && !block["type"].get_raw_string().ends_with("thinking")) last_block = block;
  }
  // After a denial, thinking blocks stay in the response, and their signatures cover the preceding text, so only a
  // wrap-up may extend that text.
  if (epilogue.wrap_up && last_block["type"].equals("text")) {
    editor.append_to_string(last_block["text"], epilogue.note);
    return;
  }
  editor.append(root["content"], fmt::format(R"({{"type":"text","text":{}}})", json::quote_string(epilogue.note)));
}

void MessagesFormat::write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const {
  // Some clients display only the last block, so the note is appended to the model's text block if possible.
  const bool extends_text = !epilogue.text_end_events.empty() && !epilogue.note.empty();
  if (extends_text)
    writer.write_event(build_text_delta_event(
        EditableJson(epilogue.text_end_events.back())["index"].get_count_or_zero(), json::quote_string(epilogue.note)));
  for (const std::string& event : epilogue.text_end_events) writer.write_event(event);
  if (!extends_text && !epilogue.note.empty())
    write_text_block(epilogue.next_index, json::quote_string(epilogue.note), writer);

  for (const std::string& text : epilogue.stop_events) {
    EditableJson event(text);
    if (epilogue.needs_normal_stop(0)) event.editor.set(event["delta"], "stop_reason", R"("end_turn")");
    writer.write_event(event.apply_edits());
  }
}

void MessagesFormat::write_keep_alive(const ResponseEpilogue& /*epilogue*/, FrameWriter& writer) const {
  writer.write_event(R"({"type":"ping"})");
}

std::string MessagesFormat::build_synthetic_response(const SyntheticResponse& synthetic) const {
  return build_synthetic_message(synthetic, fmt::format(R"({{"type":"text","text":{}}})", synthetic.text),
                                 R"("end_turn")");
}

void MessagesFormat::write_synthetic_stream(const SyntheticResponse& synthetic, FrameWriter& writer) const {
  writer.write_event(
      fmt::format(R"({{"type":"message_start","message":{}}})", build_synthetic_message(synthetic, "", "null")));
  write_text_block(0, synthetic.text, writer);
  writer.write_event(
      R"({"type":"message_delta","delta":{"stop_reason":"end_turn","stop_sequence":null},"usage":{"output_tokens":0}})");
  writer.write_event(R"({"type":"message_stop"})");
}

std::string MessagesFormat::build_error_body(const Refusal& refusal) const {
  return fmt::format(R"({{"type":"error","error":{{"type":"{}","message":{}}}}})",
                     get_anthropic_error_type(get_http_status(refusal.reason)), json::quote_string(refusal.message));
}

}  // namespace loopcurb::wire
