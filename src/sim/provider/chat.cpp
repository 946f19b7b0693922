#include <fmt/format.h>

#include "provider/provider_format.hpp"

namespace loopcurb::sim {
namespace {

class ChatFormat final : public ProviderFormat {
 public:
  void parse_request(const Json& body, Call& call) override {
    read_openai_settings(body, call);
    call.require(!get_field(body, "messages").empty(), "Missing required parameter: 'messages'.");
    for (const Json& message : get_field(body, "messages")) read_message(message, call);
    if (const Block* unpaired = find_unpaired_block(call.prompt)) {
      call.reject({unpaired->kind == Kind::tool_call
                       ? fmt::format("The tool call {} must be followed by a tool message.", unpaired->call_id)
                       : fmt::format("The tool message for {} follows no such tool call.", unpaired->call_id)});
    }

    call.max_output_tokens = get_integer(body, "max_completion_tokens");
    if (const auto legacy_cap = get_integer(body, "max_tokens")) {
      call.require(!call.max_output_tokens, "Set 'max_tokens' or 'max_completion_tokens', not both.");
      call.require(!is_gpt(call, 50), "This model does not support 'max_tokens'. Use 'max_completion_tokens'.");
      call.max_output_tokens = legacy_cap;
    }
    call.choice_count = get_integer(body, "n").value_or(1);
    call.require(!body.contains("n") || !is_gpt(call, 60), "This model does not support 'n'.");
    call.require(call.choice_count >= 1 && call.choice_count <= 128, "'n' must be from 1 to 128.");

    call.require(call.stream || get_field(body, "stream_options").is_null(), "'stream_options' needs 'stream'.");
    call.include_usage = is_true(get_field(body, "stream_options", "include_usage"));
    const Json& format = get_field(body, "response_format");
    if (get_string(format, "type").starts_with("json")) {
      call.json_schema = format.contains("json_schema") ? dump_json(get_field(format, "json_schema", "schema")) : "{}";
    }
  }

  Json make_response_body(const Call& call, const Completion& completion) const override {
    Json body = make_envelope(call, completion, "chat.completion");
    for (std::int64_t choice = 0; choice < call.choice_count; ++choice) {
      Json message = {{"role", "assistant"}, {"content", completion.text}, {"refusal", nullptr}};
      if (completion.text.empty() && !completion.tool_calls.empty()) message["content"] = nullptr;
      for (const ToolCall& tool : completion.tool_calls)
        message["tool_calls"].push_back(make_tool_call(tool, tool.arguments, choice));
      body["choices"].push_back(
          {{"index", choice}, {"message", message}, {"finish_reason", get_finish_reason(completion)}});
    }
    body["usage"] = make_usage(completion.usage);
    return body;
  }

  Events make_events(const Call& call, const Completion& completion) const override {
    Events events;
    Json chunk = make_envelope(call, completion, "chat.completion.chunk");
    if (call.include_usage) chunk["usage"] = nullptr;
    for (std::int64_t choice = 0; choice < call.choice_count; ++choice) {
      const auto send_delta = [&](const Json& delta, const Json& finish_reason = nullptr) {
        chunk["choices"][0] = {
            {"index", choice}, {"delta", delta}, {"logprobs", nullptr}, {"finish_reason", finish_reason}};
        events.push_back("data: " + dump_json(chunk) + "\n\n");
      };
      const auto send_call = [&](std::size_t index, const Json& fragment) {
        Json indexed = {{"index", index}};
        indexed.update(fragment);
        send_delta({{"tool_calls", Json::array({indexed})}});
      };
      send_delta({{"role", "assistant"}, {"content", ""}, {"refusal", nullptr}});
      for (const std::string_view fragment : split_evenly(completion.text, completion.text_event_count))
        send_delta({{"content", fragment}});
      for (const ArgumentDelta& delta : make_argument_deltas(completion)) {
        if (delta.is_first)
          send_call(delta.call_index, make_tool_call(completion.tool_calls[delta.call_index], "", choice));
        send_call(delta.call_index, {{"function", {{"arguments", delta.text}}}});
      }
      send_delta(Json::object(), get_finish_reason(completion));
    }
    if (call.include_usage) {
      chunk["choices"] = Json::array();
      chunk["usage"] = make_usage(completion.usage);
      events.push_back("data: " + dump_json(chunk) + "\n\n");
    }
    events.emplace_back("data: [DONE]\n\n");
    return events;
  }

  Json make_error_body(const ApiError& error) const override { return make_openai_error(error); }

 private:
  static bool is_gpt(const Call& call, int min_generation) {
    return call.model.starts_with("gpt-") && parse_model_generation(call.model) >= min_generation;
  }

  static void read_message(const Json& message, Call& call) {
    const Json& content = get_field(message, "content");
    const Json& calls = get_field(message, "tool_calls");
    call.require(!content.is_null() || !calls.empty(), "A message needs 'content' or 'tool_calls'.");
    call.require(!calls.is_array() || !calls.empty(), "'tool_calls' must not be an empty array.");
    const Kind kind = parse_role(get_string(message, "role"), call);
    read_openai_content(content, {.kind = kind, .call_id = get_string(message, "tool_call_id")}, call);
    for (const Json& tool : calls) {
      const Json& function = tool.at("function");
      call.prompt.push_back(
          {Kind::tool_call, get_string(function, "arguments"), get_string(function, "name"), get_string(tool, "id")});
    }
  }

  static Json make_envelope(const Call& call, const Completion& completion, std::string_view object) {
    return {{"id", "chatcmpl-" + completion.id},
            {"object", object},
            {"created", completion.created.time_since_epoch() / std::chrono::seconds(1)},
            {"model", call.model},
            {"service_tier", "default"},
            {"choices", Json::array()}};
  }

  static Json make_tool_call(const ToolCall& tool, std::string_view arguments, std::int64_t choice) {
    return {{"id", choice == 0 ? tool.id : fmt::format("{}_{}", tool.id, choice)},
            {"type", "function"},
            {"function", {{"name", tool.name}, {"arguments", arguments}}}};
  }

  static std::string_view get_finish_reason(const Completion& completion) {
    return completion.truncated ? "length" : completion.tool_calls.empty() ? "stop" : "tool_calls";
  }

  static Json make_usage(const Usage& usage) {
    return {{"prompt_tokens", usage.input},
            {"completion_tokens", usage.output},
            {"total_tokens", usage.get_total_tokens()},
            {"prompt_tokens_details", {{"cached_tokens", usage.cache_read}, {"cache_write_tokens", usage.cache_write}}},
            {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning}}}};
  }
};

}  // namespace

std::unique_ptr<ProviderFormat> make_chat_format() { return std::make_unique<ChatFormat>(); }

Json make_openai_error(const ApiError& error) {
  std::string_view type = error.status >= 500 ? "server_error" : "invalid_request_error";
  if (error.status == 429) type = error.code.empty() ? "requests" : "insufficient_quota";
  Json code = error.status == 429 ? Json("rate_limit_exceeded") : Json();
  if (!error.code.empty()) code = error.code;
  return {{"error", {{"message", error.message}, {"type", type}, {"param", nullptr}, {"code", code}}}};
}

void read_openai_content(const Json& content, const Block& block, Call& call) {
  // A tool result is one block, regardless of its part count.
  if (block.kind == Kind::tool_result) call.prompt.push_back(block);
  if (content.is_null()) return;
  for (const Json& part : content.is_string() ? Json::array({{{"text", content}}}) : content) {
    if (block.kind != Kind::tool_result) call.prompt.push_back(block);
    Json unmarked = part;
    if (unmarked.erase("prompt_cache_breakpoint") > 0) {
      call.require(block.kind != Kind::assistant, "'prompt_cache_breakpoint' is not allowed on assistant output.");
      call.require(parse_model_generation(call.model) >= 56, "This model does not support 'prompt_cache_breakpoint'.");
      call.prompt.back().cache_ttl = std::chrono::minutes(30);
    }
    call.prompt.back().text += part.contains("text") ? get_string(part, "text") : dump_json(unmarked);
  }
}

void read_openai_settings(const Json& body, Call& call) {
  for (const Json& tool : get_field(body, "tools")) {
    call.prompt.push_back(
        {Kind::tool, dump_json(tool), get_string(tool.contains("function") ? tool["function"] : tool, "name")});
  }
  const Json& choice = get_field(body, "tool_choice");
  call.require(call.format == Format::responses || choice.is_null() || !call.prompt.empty(),
               "'tool_choice' is only allowed with 'tools'.");
  call.tools_forbidden = equals_string(choice, "none");
  call.cache_settings = get_string(body, "prompt_cache_key");
  call.require(call.cache_settings.size() <= 64, "'prompt_cache_key' must be at most 64 characters long.");
  call.cache_implicit = !equals_string(get_field(body, "prompt_cache_options", "mode"), "explicit");
}

Kind parse_role(const std::string& role, Call& call) {
  if (role == "system" || role == "developer") return Kind::system;
  if (role == "assistant") return Kind::assistant;
  if (role == "tool" && call.format == Format::chat) return Kind::tool_result;
  call.require(role == "user", fmt::format("'{}' is not a role.", role));
  return Kind::user;
}

}  // namespace loopcurb::sim
