#include <fmt/format.h>

#include "provider/provider_format.hpp"

namespace loopcurb::sim {
namespace {

class GeminiFormat final : public ProviderFormat {
 public:
  void parse_request(const Json& body, Call& call) override {
    read_settings(body, call);
    for (const Json& tool : get_field(body, "tools")) {
      for (const Json& function : get_field(tool, "functionDeclarations")) {
        call.prompt.push_back({Kind::tool, dump_json(function), get_string(function, "name")});
      }
    }
    for (const Json& part : get_field(body, "systemInstruction", "parts")) read_part(part, Kind::system, call);

    call.require(!get_field(body, "contents").empty(), "contents is not specified");
    bool has_unsigned_call = false;  // only calls in the current turn are validated
    for (const Json& content : get_field(body, "contents")) {
      const std::string role = content.value("role", "user");
      call.require(role == "user" || role == "model", "Please use a valid role: user, model.");
      const Json& parts = get_field(content, "parts");
      call.require(!parts.empty(), "contents.parts must not be empty.");
      const std::size_t start = call.prompt.size();
      for (const Json& part : parts) read_part(part, role == "model" ? Kind::assistant : Kind::user, call);
      if (start < call.prompt.size() && call.prompt[start].kind == Kind::user) has_unsigned_call = false;
      has_unsigned_call |= is_first_call_unsigned(parts);
    }
    call.require(!has_unsigned_call || !is_gemini3_or_later(call), "A function call is missing its thought_signature.");
    if (const Block* unpaired = find_unpaired_block(call.prompt)) {
      call.reject(
          {unpaired->kind == Kind::tool_call
               ? fmt::format("The call of {} needs a function response immediately after it.", unpaired->call_id)
               : fmt::format("The function response of {} follows no such call.", unpaired->call_id)});
    }
  }

  Json make_response_body(const Call& call, const Completion& completion) const override {
    return make_chunk(call, completion, make_parts(call, completion, 1));
  }

  Events make_events(const Call& call, const Completion& completion) const override {
    const bool is_sse = call.target.contains("alt=sse");
    std::vector<Json> groups;
    for (const Json& part : make_parts(call, completion, completion.text_event_count)) {
      const bool extends_group =
          !completion.interleave && !groups.empty() && groups.back().back().contains("functionCall");
      (extends_group ? groups.back() : groups.emplace_back()).push_back(part);
    }
    Events events;
    for (const Json& parts : groups) {
      const bool is_last = &parts == &groups.back();
      const std::string data = dump_json(make_chunk(call, completion, parts, is_last));
      events.push_back(is_sse ? "data: " + data + "\r\n\r\n"
                              : (events.empty() ? "[" : ",\r\n") + data + (is_last ? "]" : ""));
    }
    return events;
  }

  Json make_error_body(const ApiError& error) const override {
    return {{"error", {{"code", error.status}, {"message", error.message}, {"status", get_status_name(error.status)}}}};
  }

 private:
  /// Gemini 3 introduced call ids and mandatory thought signatures.
  static bool is_gemini3_or_later(const Call& call) { return parse_model_generation(call.model) >= 30; }

  static std::string_view get_status_name(int status) {
    switch (status) {
      case 401: return "UNAUTHENTICATED";
      case 404: return "NOT_FOUND";
      case 429: return "RESOURCE_EXHAUSTED";
      case 503: return "UNAVAILABLE";
      default: return status >= 500 ? "INTERNAL" : "INVALID_ARGUMENT";
    }
  }

  static void read_settings(const Json& body, Call& call) {
    const Json& config = get_field(body, "generationConfig");
    call.max_output_tokens = get_integer(config, "maxOutputTokens");
    call.choice_count = get_integer(config, "candidateCount").value_or(1);
    call.require(call.choice_count >= 1 && call.choice_count <= 8, "candidateCount must be from 1 to 8.");
    const std::int64_t budget = get_integer(config, "thinkingConfig", "thinkingBudget").value_or(-1);
    call.require(budget >= -1 && budget <= 32'768, "The thinking budget must be from -1 to 32768.");
    call.thinking = is_true(get_field(config, "thinkingConfig", "includeThoughts"));
    call.tools_forbidden = equals_string(get_field(body, "toolConfig", "functionCallingConfig", "mode"), "NONE");
    if (equals_string(get_field(config, "responseMimeType"), "application/json")) {
      call.json_schema = dump_json(config.value("responseJsonSchema", config.value("responseSchema", Json::object())));
    }
  }

  /// Pairs calls and results by name, because ids are optional.
  static void read_part(const Json& part, Kind role_kind, Call& call) {
    if (const Json& function = get_field(part, "functionCall"); !function.is_null()) {
      const std::string name = function.at("name");
      call.prompt.push_back({Kind::tool_call, dump_json(function.value("args", Json::object())), name, name});
    } else if (const Json& result = get_field(part, "functionResponse"); !result.is_null()) {
      call.require(get_field(result, "response").is_object(), "function_response.response must be an object.");
      call.prompt.push_back({Kind::tool_result, dump_json(get_field(result, "response")), {}, result.at("name")});
    } else {
      call.prompt.push_back({is_true(get_field(part, "thought")) ? Kind::thinking : role_kind,
                             part.contains("text") ? get_string(part, "text") : dump_json(part)});
    }
  }

  static bool is_first_call_unsigned(const Json& parts) {
    for (const Json& part : parts) {
      if (!part.contains("functionCall")) continue;
      const std::string given_signature = get_string(part, "thoughtSignature");
      const bool is_exempt = given_signature == "skip_thought_signature_validator" ||
                             given_signature == "context_engineering_is_the_way_to_go";
      return !is_exempt && given_signature != make_thought_signature();
    }
    return false;
  }

  static std::string make_thought_signature() { return make_signature(compute_fingerprint("thought")); }

  static Json make_parts(const Call& call, const Completion& completion, int text_chunk_count) {
    Json parts = Json::array();
    if (!completion.thinking.empty()) parts.push_back({{"text", completion.thinking}, {"thought", true}});
    for (const std::string_view fragment : split_evenly(completion.text, text_chunk_count))
      parts.push_back({{"text", fragment}});
    for (const ToolCall& tool : completion.tool_calls) {
      Json part = {{"functionCall", {{"name", tool.name}, {"args", parse_arguments_object(tool.arguments)}}}};
      if (is_gemini3_or_later(call)) part["functionCall"]["id"] = tool.id;
      if (is_gemini3_or_later(call) && &tool == &completion.tool_calls.front())
        part["thoughtSignature"] = make_thought_signature();
      parts.push_back(std::move(part));
    }
    if (parts.empty()) parts.push_back({{"text", ""}});
    return parts;
  }

  static Json make_chunk(const Call& call, const Completion& completion, const Json& parts, bool is_last = true) {
    Json candidates = Json::array();
    for (std::int64_t choice = 0; choice < call.choice_count; ++choice) {
      candidates.push_back({{"content", {{"parts", parts}, {"role", "model"}}}, {"index", choice}});
      if (is_last) candidates.back()["finishReason"] = completion.truncated ? "MAX_TOKENS" : "STOP";
    }
    const Usage& token_usage = completion.usage;
    Json usage = {{"promptTokenCount", token_usage.input},
                  {"totalTokenCount", is_last ? token_usage.get_total_tokens() : token_usage.input}};
    if (is_last) usage["candidatesTokenCount"] = token_usage.output - token_usage.reasoning;
    if (is_last && token_usage.reasoning > 0) usage["thoughtsTokenCount"] = token_usage.reasoning;
    if (token_usage.cache_read > 0) usage["cachedContentTokenCount"] = token_usage.cache_read;
    return {{"candidates", candidates},
            {"usageMetadata", usage},
            {"modelVersion", call.model},
            {"responseId", completion.id}};
  }
};

}  // namespace

std::unique_ptr<ProviderFormat> make_gemini_format() { return std::make_unique<GeminiFormat>(); }

}  // namespace loopcurb::sim
