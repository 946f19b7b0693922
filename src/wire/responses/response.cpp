#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "items.hpp"
#include "openai.hpp"
#include "responses.hpp"

namespace loopcurb::wire {
namespace {

/// Updates tool call `call_index` from `item`, which is either its first or a more complete representation.
void update_call_from_item(json::Value item, std::size_t call_index, bool is_done, ResponseParseState& state) {
  ToolCall& call = state.response.tool_calls[call_index];
  const std::string_view type = item["type"].get_raw_string();
  call.id = (item["call_id"] | item["id"]).get_text();
  call.type = type == "function_call" ? "" : type;
  call.name = item["name"] ? item["name"].get_text() : std::string(type.substr(0, type.rfind("_call")));
  call.group = item["namespace"].get_text();
  if (!is_done) return;
  // Clients execute either the concatenated deltas or the finished item, so the two must be equal.
  const std::string streamed_arguments = std::exchange(call.arguments, {});
  call.oversized = false;
  state.add_arguments(call_index, items::find_arguments(item));
  call.oversized |= !streamed_arguments.empty() && streamed_arguments != call.arguments;
}

void parse_image_generation(json::Value response, ResponseInfo& info) {
  const json::Value images = response["tool_usage"]["image_gen"];
  if (images["total_tokens"].get_count_or_zero() == 0) return;
  std::string model = "gpt-image-1";
  for (const json::Value tool : response["tools"]) {
    if (tool["type"].equals("image_generation") && tool["model"]) model = tool["model"].get_text();
  }
  ResponseInfo image_info;
  openai::parse_usage(images, image_info);
  info.extra_usage = {{std::move(model), image_info.usage}};
}

void parse_hosted_tool_usage(json::Value response, ResponseInfo& info) {
  std::int64_t search_count = 0;
  info.usage.file_searches = 0;
  for (const json::Value item : response["output"]) {
    const json::Value action = item["action"]["type"];
    search_count += item["type"].equals("web_search_call") && (!action || action.equals("search")) ? 1 : 0;
    info.usage.file_searches += item["type"].equals("file_search_call") ? 1 : 0;
    info.needs_continuation |= item["type"].equals("mcp_approval_request");
  }
  info.usage.web_searches = response["tool_usage"]["web_search"]["num_requests"].get_count().value_or(search_count);
  parse_image_generation(response, info);
}

void parse_output(json::Value output, bool is_buffered, ResponseParseState& state, ParsedEvent& event) {
  std::vector<ToolCall>& calls = state.response.tool_calls;
  for (const json::Value item : output) {
    if (is_buffered) {
      for (const json::Value part : item["content"]) state.count_text(part["text"]);
    }
    if (!items::is_client_call(item)) continue;
    const auto existing_call =
        is_buffered ? calls.end() : std::ranges::find(calls, (item["call_id"] | item["id"]).get_text(), &ToolCall::id);
    auto call_index = static_cast<std::size_t>(existing_call - calls.begin());
    if (existing_call == calls.end()) {
      call_index = state.add_call({});
      update_call_from_item(item, call_index, true, state);
      state.count_output(items::find_arguments(item));
    }
    const auto kind = is_buffered ? ResponsePart::Kind::tool : ResponsePart::Kind::embedded_tool_call;
    event.parts.push_back(
        {.kind = kind, .call_index = call_index, .completes_call = true, .container = output, .element = item});
  }
}

void parse_response_object(json::Value response, bool is_buffered, ResponseParseState& state, ParsedEvent& event) {
  ResponseInfo& info = state.response;
  state.set_id_and_model(response["id"], response["model"]);
  const json::Value status = response["status"];
  info.pending = status.equals("queued") || status.equals("in_progress");
  info.error |= status.equals("failed") || response["error"].is_object();
  // The output of a compaction repeats earlier tool calls.
  if (!response["object"].equals("response.compaction"))
    parse_output(response["output"] | response["data"], is_buffered, state, event);
  if (info.pending) return;
  openai::parse_usage(response["usage"], info);
  update_service_tier(response["service_tier"], info);
  parse_hosted_tool_usage(response, info);
}

/// A resumed stream may start in the middle of an item, whose kind is then known only from the event `type`.
bool is_client_call_event(std::string_view type, bool is_unknown_item) {
  if (type.contains("function_call_arguments") || type.contains("custom_tool_call_input")) return true;
  return is_unknown_item &&
         (type.contains("shell_call") || type.contains("apply_patch_call") || type.contains("computer_call"));
}

void parse_item_event(json::Value root, std::string_view type, json::Value index, ResponseParseState& state,
                      ParsedEvent& event) {
  const json::Value item = root["item"];
  const bool item_done = type == "response.output_item.done";
  ResponseParseState::Slot* slot = state.find_slot(0, index.get_count_or_zero());
  const bool is_call = item ? items::is_client_call(item) : is_client_call_event(type, slot == nullptr);

  if (slot == nullptr || type == "response.output_item.added")
    slot = &state.add_slot({.index = index.get_count_or_zero()});
  const bool is_new_call = is_call && item && slot->kind == ResponsePart::Kind::tool && slot->is_done;
  if (is_call && (slot->kind != ResponsePart::Kind::tool || is_new_call)) {
    slot->kind = ResponsePart::Kind::tool;
    slot->call_index = state.add_call({});
  }
  slot->is_done = item_done;

  ResponsePart part{.kind = slot->kind, .call_index = slot->call_index, .completes_call = item_done, .index = index};
  if (type == "response.output_text.delta") {
    state.count_text(root["delta"]);
  } else if (type.ends_with(".delta")) {
    state.count_output(root["delta"]);
    if (is_call) state.add_arguments(part.call_index, root["delta"]);
  } else if (is_call && item) {
    update_call_from_item(item, part.call_index, item_done, state);
  } else if (type == "response.output_text.done" || root["part"]["type"].equals("output_text") ||
             item["type"].equals("message")) {
    if (type.ends_with(".done")) part.kind = ResponsePart::Kind::text_end;
  }
  event.parts.push_back(part);
}

json::Value find_last_text(json::Value item) {
  const json::Value part = item["content"].back();
  return item["type"].equals("message") && part["type"].equals("output_text") ? part["text"] : json::Value();
}

std::string build_text_part(std::string_view text_json) {
  return fmt::format(R"({{"type":"output_text","text":{},"annotations":[],"logprobs":[]}})", text_json);
}

std::string build_message_item(std::string_view id, std::string_view status, std::string_view content) {
  return fmt::format(R"({{"id":"{}","type":"message","role":"assistant","status":"{}","content":[{}]}})", id, status,
                     content);
}

std::string make_note_id(json::Value response) {
  return fmt::format("msg{}{:016x}", kSyntheticIdMarker, compute_fingerprint(response["id"].get_raw()));
}

void write_message_item(std::int64_t index, std::string_view id, std::string_view text_json, FrameWriter& writer) {
  const std::string location_members = fmt::format(R"("item_id":"{}","output_index":{},"content_index":0)", id, index);
  const auto write_event = [&](std::string_view type, std::string_view members) {
    writer.write_event(fmt::format(R"({{"type":"response.{}",{}}})", type, members));
  };
  write_event("output_item.added",
              fmt::format(R"("output_index":{},"item":{})", index, build_message_item(id, "in_progress", "")));
  write_event("content_part.added", fmt::format(R"({},"part":{})", location_members, build_text_part(R"("")")));
  write_event("output_text.delta", fmt::format(R"({},"delta":{},"logprobs":[])", location_members, text_json));
  write_event("output_text.done", fmt::format(R"({},"text":{},"logprobs":[])", location_members, text_json));
  write_event("content_part.done", fmt::format(R"({},"part":{})", location_members, build_text_part(text_json)));
  write_event("output_item.done", fmt::format(R"("output_index":{},"item":{})", index,
                                              build_message_item(id, "completed", build_text_part(text_json))));
}

/// Edits the `response` snapshot of an event so that its `output` matches the items that were streamed to the client.
void drop_withheld_calls(json::Value response, const ResponseEpilogue& epilogue, JsonEditor& editor) {
  const json::Value output = response["output"];
  std::vector<std::pair<std::int64_t, json::Value>> kept_items;
  for (std::int64_t position = 0; const json::Value item : output) {
    const auto index = epilogue.client_indexes.find(position++);
    const auto is_forwarded_call =
        [id = (item["call_id"] | item["id"]).get_text()](const ResponseEpilogue::ToolCallDisposition& disposition) {
          return disposition.is_forwarded && disposition.call->id == id;
        };
    if (items::is_client_call(item) && std::ranges::none_of(epilogue.calls, is_forwarded_call)) {
      editor.erase(output, item);
    } else {
      kept_items.emplace_back(index != epilogue.client_indexes.end() ? index->second : epilogue.next_index + position,
                              item);
    }
  }
  // A buffered call may have been streamed after items that follow it in the provider's order.
  const auto get_client_index = [](const auto& entry) { return entry.first; };
  if (!epilogue.note.empty() || std::ranges::is_sorted(kept_items, {}, get_client_index)) return;
  std::ranges::sort(kept_items, {}, get_client_index);
  for (const auto& [index, item] : kept_items) {
    editor.erase(output, item);
    editor.append(output, std::string(item.get_raw()));
  }
}

void add_note(json::Value response, const ResponseEpilogue& epilogue, bool may_extend_text, JsonEditor& editor) {
  if (epilogue.note.empty()) return;
  json::Value last_item;
  for (const json::Value item : response["output"]) {
    if (!items::is_client_call(item)) last_item = item;
  }
  if (const json::Value text = find_last_text(last_item); may_extend_text && text) {
    editor.append_to_string(text, epilogue.note);
  } else {
    editor.append(response["output"], build_message_item(make_note_id(response), "completed",
                                                         build_text_part(json::quote_string(epilogue.note))));
  }
  if (response["status"].equals("incomplete")) {
    editor.set(response, "status", R"("completed")");
    editor.set(response, "incomplete_details", "null");
  }
}

/// Writes `epilogue.text_end_events` with the note appended to their text. Returns false if no text was extended.
bool write_text_end_with_note(const ResponseEpilogue& epilogue, FrameWriter& writer) {
  bool has_extended_text = false;
  for (const std::string& text : epilogue.text_end_events) {
    EditableJson event(text);
    if (event["type"].equals("response.output_text.done") && !epilogue.note.empty()) {
      writer.write_event(fmt::format(R"({{"type":"response.output_text.delta",{}"delta":{},"logprobs":[]}})",
                                     copy_members(event.get_root(), {"item_id", "output_index", "content_index"}),
                                     json::quote_string(epilogue.note)));
      has_extended_text = true;
    }
    if (has_extended_text)
      event.editor.append_to_string(event["text"] | event["part"]["text"] | find_last_text(event["item"]),
                                    epilogue.note);
    writer.write_event(event.apply_edits());
  }
  return has_extended_text;
}

std::string build_synthetic_response_object(const SyntheticResponse& synthetic, std::string_view status,
                                            std::string_view output) {
  return fmt::format(
      R"({{"id":"resp{}{}","object":"response","created_at":{},"status":"{}","error":null,"incomplete_details":null,)"
      R"("model":{},"output":[{}],"parallel_tool_calls":true,"tool_choice":"auto","tools":[],"usage":{{"input_tokens":0,)"
      R"("input_tokens_details":{{"cached_tokens":0}},"output_tokens":0,"output_tokens_details":{{"reasoning_tokens":0}},)"
      R"("total_tokens":0}}}})",
      kSyntheticIdMarker, synthetic.unique_id, synthetic.unix_time, status, synthetic.model, output);
}

std::string make_synthetic_item_id(const SyntheticResponse& synthetic) {
  return fmt::format("msg{}{}", kSyntheticIdMarker, synthetic.unique_id);
}

}  // namespace

void ResponsesFormat::parse_response(json::Value root, bool is_buffered, ResponseParseState& state,
                                     ParsedEvent& event) const {
  ResponseInfo& info = state.response;
  if (is_buffered) {
    parse_response_object(root, true, state, event);
    if (items::is_client_call(root)) {
      event.parts.push_back(
          {.kind = ResponsePart::Kind::embedded_tool_call, .call_index = state.add_call({}), .completes_call = true});
      update_call_from_item(root, event.parts.back().call_index, true, state);
    }
    info.complete = true;
    return;
  }
  const std::string_view type = root["type"].get_raw_string();
  if (const json::Value index = root["output_index"]; index || root["item"] || type.ends_with(".delta")) {
    parse_item_event(root, type, index, state, event);
  } else if (const json::Value response = root["response"]) {
    parse_response_object(response, false, state, event);
    if (type == "response.completed" || type == "response.incomplete" || type == "response.failed" ||
        type == "response.done") {
      event.has_stop_reason = event.is_last = info.complete = true;
    }
  } else if (type == "error" || root["error"]) {
    info.error = true;
  }
}

void ResponsesFormat::patch_response(json::Value root, const ResponseEpilogue& epilogue, JsonEditor& editor) const {
  if (!root["status"].equals("queued") && !root["status"].equals("in_progress")) add_note(root, epilogue, true, editor);
}

void ResponsesFormat::write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const {
  const bool has_extended_text = write_text_end_with_note(epilogue, writer);
  for (const std::string& text : epilogue.stop_events) {
    EditableJson event(text);
    const json::Value response = event["response"];
    if (response && !epilogue.note.empty()) {
      if (!has_extended_text)
        write_message_item(epilogue.next_index, make_note_id(response), json::quote_string(epilogue.note), writer);
      if (event["type"].equals("response.incomplete"))
        event.editor.set(event.get_root(), "type", R"("response.completed")");
    }
    drop_withheld_calls(response, epilogue, event.editor);
    add_note(response, epilogue, has_extended_text, event.editor);
    writer.write_event(event.apply_edits());
  }
}

// Some clients replace their accumulated state with this event's `response`, so it contains all output sent so far.
void ResponsesFormat::write_keep_alive(const ResponseEpilogue& epilogue, FrameWriter& writer) const {
  if (epilogue.stop_events.empty()) {
    Format::write_keep_alive(epilogue, writer);
    return;
  }
  EditableJson event(epilogue.stop_events.front());
  event.editor.set(event.get_root(), "type", R"("response.in_progress")");
  event.editor.set(event["response"], "status", R"("in_progress")");
  event.editor.set(event["response"], "usage", "null");
  drop_withheld_calls(event["response"], epilogue, event.editor);
  writer.write_event(event.apply_edits());
}

std::string ResponsesFormat::build_synthetic_response(const SyntheticResponse& synthetic) const {
  return build_synthetic_response_object(
      synthetic, "completed",
      build_message_item(make_synthetic_item_id(synthetic), "completed", build_text_part(synthetic.text)));
}

void ResponsesFormat::write_synthetic_stream(const SyntheticResponse& synthetic, FrameWriter& writer) const {
  writer.renumber_from(0);
  writer.write_event(fmt::format(R"({{"type":"response.created","response":{}}})",
                                 build_synthetic_response_object(synthetic, "in_progress", "")));
  write_message_item(0, make_synthetic_item_id(synthetic), synthetic.text, writer);
  writer.write_event(
      fmt::format(R"({{"type":"response.completed","response":{}}})", build_synthetic_response(synthetic)));
}

// Codex stops only on `response.failed` with the code `invalid_prompt`; the SDKs throw only on an `error` event.
void ResponsesFormat::write_stream_error(const Refusal& refusal, const ResponseEpilogue& epilogue,
                                         FrameWriter& writer) const {
  const std::string message = json::quote_string(refusal.message);
  const std::string_view code = get_http_status(refusal.reason) < 500 ? "invalid_prompt" : "server_error";
  writer.write_event(fmt::format(
      R"({{"type":"response.failed","response":{{{}"status":"failed","output":[],"error":{{"code":"{}","message":{}}}}}}})",
      copy_members(EditableJson(epilogue.first_event)["response"], {"id", "object", "created_at", "model"}), code,
      message));
  writer.write_event(fmt::format(R"({{"type":"error","code":"{}","message":{},"param":null,{})",
                                 get_enum_name(refusal.reason), message, build_error_body(refusal).substr(1)));
}

}  // namespace loopcurb::wire
