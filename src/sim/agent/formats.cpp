#include <fmt/format.h>

#include <algorithm>

#include "agent/transcript.hpp"

namespace loopcurb::sim {
namespace {

void append_text(Json& text, const std::string& suffix) {
  text = (text.is_null() ? "" : text.get<std::string>()) + suffix;
}

class ChatTranscript final : public Transcript {
  void add_tool_results(std::span<const ToolCall> calls, std::span<const std::string> results) override {
    for (std::size_t i = 0; i < calls.size(); ++i) {
      items_.push_back({{"role", "tool"}, {"tool_call_id", calls[i].id}, {"content", results[i]}});
    }
  }

  Json build_request(const AgentOptions& options, HttpRequest& request) const override {
    request.target = "/v1/chat/completions";
    request.headers.add("Authorization", "Bearer " + options.api_key);
    Json messages = items_;
    if (!options.system.empty())
      messages.insert(messages.begin(), Json{{"role", "system"}, {"content", options.system}});
    Json body = {{"model", get_model(options, "gpt-6.2-sol")}, {"messages", messages}};
    for (const Tool& tool : options.tools) {
      body["tools"].push_back(
          {{"type", "function"}, {"function", {{"name", tool.name}, {"parameters", make_tool_schema()}}}});
    }
    if (options.max_output_tokens) body["max_completion_tokens"] = *options.max_output_tokens;
    if (options.thinking) body["reasoning_effort"] = "low";
    if (options.json_output) {
      body["response_format"] = {{"type", "json_schema"},
                                 {"json_schema", {{"name", "answer"}, {"schema", make_output_schema()}}}};
    }
    if (options.stream) body["stream"] = true;
    return body;
  }

  Json assemble_response(std::span<const Json> events) override {
    check_rule(!events.empty() && equals_string(events.back(), "[DONE]"), "the stream does not end with [DONE]");
    Json id;
    Json message = {{"role", nullptr}, {"content", nullptr}};
    Json finish_reason;
    for (const Json& chunk : events.first(events.empty() ? 0 : events.size() - 1)) {
      check_rule(id.is_null() || id == chunk.at("id"), "the chunks' ids differ");
      id = chunk.at("id");
      if (chunk.at("choices").empty()) continue;
      const Json& choice = chunk["choices"].at(0);
      check_rule(finish_reason.is_null(), "a delta after the finish reason");
      finish_reason = get_field(choice, "finish_reason");
      const Json& delta = choice.at("delta");
      // OpenAI's Python library concatenates every string field of the deltas, so a repeated role corrupts the message.
      if (delta.contains("role")) append_text(message["role"], delta["role"]);
      if (!get_string(delta, "content").empty()) append_text(message["content"], delta["content"]);
      for (const Json& fragment : get_field(delta, "tool_calls")) add_fragment(fragment, message["tool_calls"]);
    }
    return {{"id", id}, {"choices", Json::array({{{"message", message}, {"finish_reason", finish_reason}}})}};
  }

  void add_fragment(const Json& fragment, Json& calls) {
    const std::size_t index = fragment.at("index");
    check_rule(index <= calls.size(), "a gap in the tool calls' indexes");
    if (index == calls.size()) {
      const Json function = {{"name", fragment.at("function").at("name")}, {"arguments", ""}};
      calls.push_back({{"id", fragment.at("id")}, {"type", "function"}, {"function", function}});
    }
    check_rule(!fragment.contains("id") || fragment["id"] == calls.at(index)["id"], "two tool calls share an index");
    append_text(calls.at(index)["function"]["arguments"], get_string(fragment, "function", "arguments"));
  }

  Json accept_response(const Json& response, Step& step) override {
    const Json& choice = response.at("choices").at(0);
    const Json& message = choice.at("message");
    check_rule(equals_string(get_field(message, "role"), "assistant"), "the role is missing or repeated");
    check_rule(!get_field(choice, "finish_reason").is_null(), "finish_reason is missing");
    step.id = response.at("id");
    step.text = get_string(message, "content");
    for (const Json& call : get_field(message, "tool_calls")) {
      step.tool_calls.push_back({call.at("function").at("name"), call["function"].at("arguments"), call.at("id")});
    }
    const std::string finish_reason = get_string(choice, "finish_reason");
    step.stop_reason = finish_reason == "length"       ? StopReason::length
                       : finish_reason == "tool_calls" ? StopReason::tools
                                                       : StopReason::end;
    return Json::array({message});
  }
};

class ResponsesTranscript final : public Transcript {
  void add_tool_results(std::span<const ToolCall> calls, std::span<const std::string> results) override {
    for (std::size_t i = 0; i < calls.size(); ++i) {
      items_.push_back({{"type", "function_call_output"}, {"call_id", calls[i].id}, {"output", results[i]}});
    }
  }

  Json build_request(const AgentOptions& options, HttpRequest& request) const override {
    request.target = "/v1/responses";
    request.headers.add("Authorization", "Bearer " + options.api_key);
    Json body = {{"model", get_model(options, "gpt-6.2-sol")}};
    if (!options.system.empty()) body["instructions"] = options.system;
    if (!get_previous_id(options).empty()) body["previous_response_id"] = get_previous_id(options);
    body["input"] = get_history(options);
    for (const Tool& tool : options.tools) {
      body["tools"].push_back({{"type", "function"}, {"name", tool.name}, {"parameters", make_tool_schema()}});
    }
    if (options.max_output_tokens) body["max_output_tokens"] = *options.max_output_tokens;
    if (options.thinking) body["reasoning"] = {{"effort", "low"}};
    if (options.json_output)
      body["text"]["format"] = {{"type", "json_schema"}, {"name", "answer"}, {"schema", make_output_schema()}};
    if (options.stream) body["stream"] = true;
    return body;
  }

  /// Returns the text or arguments of `item`, which must equal its concatenated deltas.
  static std::string get_payload(const Json& item) {
    std::string text = get_string(item, "arguments") + get_string(item, "input");
    for (const char* list_key : {"summary", "content"}) {
      for (const Json& part : get_field(item, list_key)) text += get_string(part, "text");
    }
    return text;
  }

  Json assemble_response(std::span<const Json> events) override {
    check_rule(!events.empty() && equals_string(get_field(events.front(), "type"), "response.created"),
               "the first event is not response.created");
    std::vector<Json> ids;
    std::vector<std::string> streamed_payloads;
    Json done_items = Json::array();
    Json response;
    std::int64_t sequence = -1;
    for (const Json& event : events) {
      const std::string type = event.at("type");
      check_rule(response.is_null(), "an event follows the terminal event");
      const std::int64_t number = event.value("sequence_number", sequence);
      check_rule(std::exchange(sequence, number) <= number, "sequence_number decreases");
      if (type == "response.completed" || type == "response.incomplete") response = event.at("response");
      if (!event.contains("output_index")) continue;

      const std::size_t index = event["output_index"];
      if (type == "response.output_item.added") {
        check_rule(index == ids.size(), "a gap in the output indexes");
        ids.push_back(get_field(event, "item", "id"));
        streamed_payloads.emplace_back();
        done_items.push_back(nullptr);
      }
      check_rule(done_items.at(index).is_null(), "an event follows its item's output_item.done");
      check_rule(ids[index] == (event.contains("item") ? get_field(event, "item", "id") : get_field(event, "item_id")),
                 "an event's item id does not match its output_index");
      if (type.ends_with(".delta")) streamed_payloads[index] += get_string(event, "delta");
      if (type == "response.output_item.done") {
        done_items[index] = event.at("item");
        check_rule(streamed_payloads[index] == get_payload(done_items[index]),
                   "an item differs from its concatenated deltas");
      }
    }
    check_rule(!response.is_null(), "the terminal event is missing");
    const auto is_same_item = [](const Json& a, const Json& b) {
      return get_field(a, "id") == get_field(b, "id") && get_payload(a) == get_payload(b);
    };
    check_rule(std::ranges::equal(done_items, get_field(response, "output"), is_same_item),
               "the terminal event's output differs from the streamed items");
    return response;
  }

  Json accept_response(const Json& response, Step& step) override {
    step.id = response.at("id");
    for (const Json& item : response.at("output")) {
      const std::string type = item.at("type");
      if (type == "message") step.text += get_payload(item);
      if (type == "reasoning") step.thinking += get_payload(item);
      if (type == "function_call")
        step.tool_calls.push_back({item.at("name"), item.at("arguments"), item.at("call_id")});
    }
    const std::string status = response.at("status");
    step.stop_reason = status == "incomplete"    ? StopReason::length
                       : step.tool_calls.empty() ? StopReason::end
                                                 : StopReason::tools;
    return response["output"];
  }
};

class AnthropicTranscript final : public Transcript {
  void add_tool_results(std::span<const ToolCall> calls, std::span<const std::string> results) override {
    Json content;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      content.push_back({{"type", "tool_result"}, {"tool_use_id", calls[i].id}, {"content", results[i]}});
    }
    items_.push_back({{"role", "user"}, {"content", content}});
  }

  Json build_request(const AgentOptions& options, HttpRequest& request) const override {
    request.target = "/v1/messages";
    request.headers.add("x-api-key", options.api_key);
    request.headers.add("anthropic-version", "2023-06-01");
    Json body = {{"model", get_model(options, "claude-sonnet-5-6")},
                 {"max_tokens", options.max_output_tokens.value_or(4096)}};
    if (get_previous_id(options).empty()) {
      if (!options.system.empty()) body["system"] = options.system;
      for (const Tool& tool : options.tools)
        body["tools"].push_back({{"name", tool.name}, {"input_schema", make_tool_schema()}});
      if (options.provider_history) body["thread"] = {{"type", "create"}};
    } else {
      body["thread"] = {{"type", "continue"}, {"previous_message_id", get_previous_id(options)}};
    }
    body["messages"] = get_history(options);
    if (options.thinking) body["thinking"] = {{"type", "adaptive"}};
    if (options.json_output)
      body["output_config"]["format"] = {{"type", "json_schema"}, {"schema", make_output_schema()}};
    if (options.stream) body["stream"] = true;
    return body;
  }

  Json assemble_response(std::span<const Json> events) override {
    check_rule(!events.empty() && equals_string(get_field(events.back(), "type"), "message_stop"),
               "the last event is not message_stop");
    Json message;
    Json block;  // the content block in progress
    for (const Json& event : events) {
      const std::string type = event.at("type");
      if (type == "ping" || type == "message_stop") continue;
      check_rule(message.is_null() == (type == "message_start"),
                 "message_start is not the first event, or is repeated");
      check_rule(get_field(message, "stop_reason").is_null(), "an event after the stop reason");
      if (type == "message_start") {
        message = event.at("message");
      } else if (type == "message_delta") {
        check_rule(block.is_null(), "message_delta precedes content_block_stop");
        check_rule(get_field(event, "usage", "output_tokens").is_number(), "message_delta has no usage");
        message["stop_reason"] = event.at("delta").at("stop_reason");
      } else {
        add_block_event(type, event, block, message.at("content"));
      }
    }
    return message;
  }

  void add_block_event(const std::string& type, const Json& event, Json& block, Json& content) {
    check_rule(event.at("index") == content.size(), "a gap in the blocks' indexes");
    check_rule(block.is_null() == (type == "content_block_start"),
               "content blocks overlap, or content_block_start is missing");
    if (type == "content_block_start") block = event.at("content_block");
    for (const auto& [key, text] : get_field(event, "delta").items()) {
      if (key == "type") continue;
      check_rule(block.contains(key == "partial_json" ? "input" : key),
                 "a delta's field does not exist in its content block");
      append_text(block[key], text);
    }
    if (type != "content_block_stop") return;
    if (const std::string input = get_string(block, "partial_json"); !input.empty())
      block["input"] = Json::parse(input);
    block.erase("partial_json");
    content.push_back(std::exchange(block, nullptr));
  }

  Json accept_response(const Json& response, Step& step) override {
    check_rule(get_field(response, "usage", "input_tokens").is_number(), "the message has no usage");
    step.id = response.at("id");
    for (const Json& block : response.at("content")) {
      step.text += get_string(block, "text");
      step.thinking += get_string(block, "thinking");
      if (block.at("type") == "tool_use")
        step.tool_calls.push_back({block.at("name"), dump_json(block.at("input")), block.at("id")});
    }
    const std::string reason = response.at("stop_reason");
    step.stop_reason = reason == "max_tokens" ? StopReason::length
                       : reason == "tool_use" ? StopReason::tools
                                              : StopReason::end;
    return Json::array({{{"role", "assistant"}, {"content", response["content"]}}});
  }
};

class GeminiTranscript final : public Transcript {
  Json make_user_message(std::string_view text) const override {
    return {{"role", "user"}, {"parts", Json::array({{{"text", text}}})}};
  }

  void add_tool_results(std::span<const ToolCall> calls, std::span<const std::string> results) override {
    Json parts;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      Json result = {{"name", calls[i].name}, {"response", {{"output", results[i]}}}};
      if (!calls[i].id.empty()) result["id"] = calls[i].id;
      parts.push_back({{"functionResponse", result}});
    }
    items_.push_back({{"role", "user"}, {"parts", parts}});
  }

  Json build_request(const AgentOptions& options, HttpRequest& request) const override {
    request.target = fmt::format("/v1beta/models/{}:{}", get_model(options, "gemini-3.8-flash"),
                                 options.stream ? "streamGenerateContent?alt=sse" : "generateContent");
    request.headers.add("x-goog-api-key", options.api_key);
    Json body = {{"contents", items_}};
    if (!options.system.empty()) body["systemInstruction"] = make_user_message(options.system);
    for (const Tool& tool : options.tools) {
      body["tools"][0]["functionDeclarations"].push_back(
          {{"name", tool.name}, {"parametersJsonSchema", make_tool_schema()}});
    }
    if (options.max_output_tokens) body["generationConfig"]["maxOutputTokens"] = *options.max_output_tokens;
    if (options.thinking) body["generationConfig"]["thinkingConfig"]["includeThoughts"] = true;
    if (options.json_output) {
      body["generationConfig"]["responseMimeType"] = "application/json";
      body["generationConfig"]["responseJsonSchema"] = make_output_schema();
    }
    return body;
  }

  Json assemble_response(std::span<const Json> events) override {
    Json id;
    Json parts = Json::array();
    Json finish_reason;
    for (const Json& chunk : events) {
      if (chunk.contains("responseId")) id = chunk["responseId"];
      if (get_field(chunk, "candidates").empty()) continue;
      const Json& candidate = chunk["candidates"].at(0);
      check_rule(finish_reason.is_null(), "a chunk after the finish reason");
      finish_reason = get_field(candidate, "finishReason");
      for (const Json& part : get_field(candidate, "content", "parts")) {
        if (part.size() > 1 || !equals_string(get_field(part, "text"), "")) parts.push_back(part);
      }
    }
    const Json candidate = {{"content", {{"role", "model"}, {"parts", parts}}}, {"finishReason", finish_reason}};
    return {{"responseId", id}, {"candidates", Json::array({candidate})}};
  }

  Json accept_response(const Json& response, Step& step) override {
    const Json& candidate = response.at("candidates").at(0);
    check_rule(!get_field(candidate, "finishReason").is_null(), "the finish reason is missing");
    step.id = get_string(response, "responseId");
    for (const Json& part : candidate.at("content").at("parts")) {
      (is_true(get_field(part, "thought")) ? step.thinking : step.text) += get_string(part, "text");
      if (const Json& call = get_field(part, "functionCall"); !call.is_null()) {
        step.tool_calls.push_back({call.at("name"), dump_json(call.at("args")), get_string(call, "id")});
      }
    }
    step.stop_reason = step.tool_calls.empty() ? StopReason::end : StopReason::tools;
    if (equals_string(get_field(candidate, "finishReason"), "MAX_TOKENS")) step.stop_reason = StopReason::length;
    return Json::array({candidate["content"]});
  }
};

}  // namespace

std::unique_ptr<Transcript> make_chat_transcript() { return std::make_unique<ChatTranscript>(); }
std::unique_ptr<Transcript> make_responses_transcript() { return std::make_unique<ResponsesTranscript>(); }
std::unique_ptr<Transcript> make_anthropic_transcript() { return std::make_unique<AnthropicTranscript>(); }
std::unique_ptr<Transcript> make_gemini_transcript() { return std::make_unique<GeminiTranscript>(); }

}  // namespace loopcurb::sim
