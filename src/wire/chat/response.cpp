#include <fmt/format.h>

#include <algorithm>

#include "chat.hpp"
#include "openai.hpp"

namespace loopcurb::wire {
namespace {

/// Returns the index of the tool call that `fragment` belongs to, adding the call if it is new. Some servers omit
/// `index`, or send the same `index` for every call.
std::size_t resolve_chat_call(json::Value fragment, json::Value function, std::int64_t choice_index, bool is_buffered,
                              ResponseParseState& state) {
  const std::int64_t index = fragment["index"].get_count_or_zero();
  const std::string id = fragment["id"].get_text();
  const bool has_name = !function["name"].get_raw_string().empty();
  if (const ResponseParseState::Slot* slot = is_buffered ? nullptr : state.find_slot(choice_index, index)) {
    ToolCall& call = state.response.tool_calls[slot->call_index];
    const bool is_new_call = has_name && !call.name.empty() && (id.empty() ? !fragment["index"] : id != call.id);
    if (!is_new_call) {
      if (call.id.empty()) call.id = id;
      if (!function["name"].equals(call.name)) function["name"].append_text(call.name);
      return slot->call_index;
    }
  }
  const std::size_t call_index = state.add_call({.id = id, .name = function["name"].get_text()});
  if (!is_buffered) state.add_slot({.choice_index = choice_index, .index = index, .call_index = call_index});
  return call_index;
}

void parse_chat_call(ResponsePart part, bool is_buffered, ResponseParseState& state, ParsedEvent& event) {
  const json::Value function = part.element["function"] | part.element["custom"] | part.element;
  const json::Value arguments = function["arguments"] | function["input"];
  part.kind = ResponsePart::Kind::tool;
  part.call_index = resolve_chat_call(part.element, function, part.choice_index, is_buffered, state);
  part.completes_call = is_buffered;
  part.index = part.element["index"];
  state.add_arguments(part.call_index, arguments);
  state.count_output(arguments);
  event.parts.push_back(part);
}

void parse_chat_choice(json::Value choice, bool is_buffered, ResponseParseState& state, ParsedEvent& event) {
  const json::Value message = choice["delta"] | choice["message"];
  for (const json::Value member : message) {
    if (!member) continue;
    const json::Value key = member.get_key();
    if (key.equals("content")) {
      state.count_text(member);
    } else if (key.equals("tool_calls")) {
      const std::int64_t choice_index = choice["index"].get_count_or_zero();
      for (const json::Value call : member) {
        parse_chat_call({.choice_index = choice_index, .container = member, .element = call}, is_buffered, state,
                        event);
      }
    } else if (key.equals("function_call")) {
      // Some servers include an empty `function_call` in every response.
      if (member["name"].get_raw_string().empty() && member["arguments"].get_raw_string().empty()) continue;
      parse_chat_call({.choice_index = choice["index"].get_count_or_zero(), .container = message, .element = member},
                      is_buffered, state, event);
    } else if (key.equals("reasoning") || key.equals("reasoning_content") || key.equals("refusal")) {
      state.count_output(member);
    }
  }
  if (const json::Value reason = choice["finish_reason"]; !reason.get_raw_string().empty()) {
    event.choice_index = event.has_stop_reason ? -1 : choice["index"].get_count_or_zero();
    event.has_stop_reason = state.response.complete = true;
    state.response.error |= reason.equals("error");
  }
}

std::string build_chat_chunk(json::Value template_chunk, std::string_view choice_index_json, std::string_view delta,
                             std::string_view finish_reason) {
  return fmt::format(R"({{{}"choices":[{{"index":{},"delta":{},"finish_reason":{}}}]}})",
                     copy_members(template_chunk, {"id", "object", "created", "model"}), choice_index_json, delta,
                     finish_reason);
}

void write_chat_finish(json::Value template_chunk, json::Value choice, const ResponseEpilogue& epilogue,
                       FrameWriter& writer) {
  const std::int64_t choice_index = choice["index"].get_count_or_zero();
  const std::string index_json = std::to_string(choice_index);
  if (!epilogue.note.empty()) {
    const std::string delta = fmt::format(R"({{"content":{}}})", json::quote_string(epilogue.note));
    writer.write_event(build_chat_chunk(template_chunk, index_json, delta, "null"));
  }
  const std::string_view provider_reason = choice ? choice["finish_reason"].get_raw() : R"("tool_calls")";
  writer.write_event(build_chat_chunk(template_chunk, index_json, "{}",
                                      epilogue.needs_normal_stop(choice_index) ? R"("stop")" : provider_reason));
}

/// Erases `tool_calls` if all its elements were removed, because servers reject an empty array in the next request.
void erase_empty_calls(json::Value message, std::size_t removed_count, JsonEditor& editor) {
  const json::Value calls = message["tool_calls"];
  if (removed_count > 0 && calls && calls.size() == removed_count) editor.erase(message, calls);
}

std::string build_chat_completion(const SyntheticResponse& synthetic, std::string_view object_type,
                                  std::string_view message_key) {
  return fmt::format(R"({{"id":"chatcmpl{}{}","object":"{}","created":{},"model":{},"choices":[{{"index":0,"{}":)"
                     R"({{"role":"assistant","content":{}}},"logprobs":null,"finish_reason":"stop"}}],)"
                     R"("usage":{{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}}}})",
                     kSyntheticIdMarker, synthetic.unique_id, object_type, synthetic.unix_time, synthetic.model,
                     message_key, synthetic.text);
}

}  // namespace

void ChatFormat::parse_response(json::Value root, bool is_buffered, ResponseParseState& state,
                                ParsedEvent& event) const {
  ResponseInfo& response = state.response;
  if (is_buffered && root["object"].equals("list")) {
    for (const json::Value completion : root["data"]) parse_response(completion, true, state, event);
    return;
  }
  if (response.id.empty() || response.model.empty()) state.set_id_and_model(root["id"], root["model"]);
  const json::Value choices = root["choices"];
  for (const json::Value choice : choices) parse_chat_choice(choice, is_buffered, state, event);
  response.complete |= is_buffered;
  if (root["error"]) response.error = true;

  const json::Value usage = root["usage"] | root["x_groq"]["usage"];
  if (!usage.is_object()) return;
  openai::parse_usage(usage, response);
  update_service_tier(root["service_tier"], response);
  event.is_usage_only = event.is_trailer = choices.empty();
  // Some servers send cumulative usage in every chunk.
  response.usage_final = response.usage_final && (response.complete || event.is_usage_only);
}

std::string ChatFormat::extract_part(json::Value root, const ResponsePart& part) const {
  const std::string delta = part.container.is_array()
                                ? fmt::format(R"({{"tool_calls":[{}]}})", part.element.get_raw())
                                : fmt::format(R"({{"function_call":{}}})", part.element.get_raw());
  return build_chat_chunk(root, std::to_string(part.choice_index), delta, "null");
}

bool ChatFormat::remove_parts(json::Value root, std::span<const ResponsePart> removed_parts, JsonEditor& editor) const {
  bool has_content = static_cast<bool>(root["usage"] | root["x_groq"] | root["error"]);
  for (const ResponsePart& part : removed_parts) editor.erase(part.container, part.element);
  for (const json::Value choice : root["choices"]) {
    const json::Value delta = choice["delta"] | choice["message"];
    const auto removed_count =
        static_cast<std::size_t>(std::ranges::count(removed_parts, delta["tool_calls"], &ResponsePart::container));
    erase_empty_calls(delta, removed_count, editor);
    if (choice["finish_reason"]) editor.replace(choice["finish_reason"], "null");
    for (const json::Value member : delta) {
      const bool is_removed =
          member.get_key().equals("tool_calls")
              ? member.size() == removed_count
              : std::ranges::find(removed_parts, member, &ResponsePart::element) != removed_parts.end();
      has_content = has_content || (member && !is_removed && !member.equals(""));
    }
  }
  return has_content;
}

void ChatFormat::patch_response(json::Value root, const ResponseEpilogue& epilogue, JsonEditor& editor) const {
  for (const json::Value choice : root["choices"]) {
    if (!epilogue.needs_normal_stop(choice["index"].get_count_or_zero())) continue;
    const json::Value message = choice["message"];
    const json::Value content = message["content"];
    erase_empty_calls(message, message["tool_calls"].size(), editor);
    editor.set(choice, "finish_reason", R"("stop")");
    if (content.is_array()) {
      editor.append(content, fmt::format(R"({{"type":"text","text":{}}})", json::quote_string(epilogue.note)));
    } else {
      editor.set(message, "content", json::quote_string(content.get_text() + epilogue.note));
    }
  }
}

void ChatFormat::write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const {
  bool finished = false;
  std::vector<std::string_view> trailers;
  for (const std::string& text : epilogue.stop_events) {
    const EditableJson event(text);
    if (event["choices"].empty()) trailers.push_back(text);
    for (const json::Value choice : event["choices"]) {
      if (choice["finish_reason"].get_raw_string().empty()) continue;
      write_chat_finish(event.get_root(), choice, epilogue, writer);
      finished = true;
    }
  }
  if (!finished) write_chat_finish(EditableJson(epilogue.first_event).get_root(), {}, epilogue, writer);
  for (const std::string_view text : trailers) writer.write_event(text);
}

void ChatFormat::write_keep_alive(const ResponseEpilogue& epilogue, FrameWriter& writer) const {
  writer.write_event(build_chat_chunk(EditableJson(epilogue.first_event).get_root(), "0", "{}", "null"));
}

std::string ChatFormat::build_synthetic_response(const SyntheticResponse& synthetic) const {
  return build_chat_completion(synthetic, "chat.completion", "message");
}

void ChatFormat::write_synthetic_stream(const SyntheticResponse& synthetic, FrameWriter& writer) const {
  writer.write_event(build_chat_completion(synthetic, "chat.completion.chunk", "delta"));
  writer.write_event("[DONE]");
}

}  // namespace loopcurb::wire
