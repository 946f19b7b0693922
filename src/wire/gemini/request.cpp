#include <fmt/format.h>

#include <algorithm>

#include "gemini.hpp"
#include "loopcurb/core/text.hpp"

// Gemini accepts each key in camelCase and in snake_case.
namespace loopcurb::wire {
namespace {

json::Value find_generation_config(json::Value root) {
  return root.find_either_key("generationConfig", "generation_config");
}
json::Value find_output_cap(json::Value config) {
  return config.find_either_key("maxOutputTokens", "max_output_tokens");
}
json::Value find_tool_config(json::Value root) { return root.find_either_key("toolConfig", "tool_config"); }

json::Value find_thinking_budget(json::Value config) {
  return config.find_either_key("thinkingConfig", "thinking_config")
      .find_either_key("thinkingBudget", "thinking_budget");
}

json::Value find_calling_config(json::Value root) {
  return find_tool_config(root).find_either_key("functionCallingConfig", "function_calling_config");
}

/// Calls `visit` for each element of `list`. Gemini also accepts a single object in place of an array.
void for_each_element(json::Value list, auto&& visit) {
  if (list.is_object()) return visit(list);
  for (const json::Value element : list) visit(element);
}

std::string to_snake_case(std::string_view name) {
  std::string result;
  for (const char c : name) {
    if (c != to_lower(c)) result += '_';
    result += to_lower(c);
  }
  return result;
}

void inspect_gemini_tool(json::Value tool, RequestInfoBuilder& builder) {
  for (const json::Value member : tool) {
    const json::Value key = member.get_key();
    if (key.equals("functionDeclarations") || key.equals("function_declarations")) {
      builder.get_info().tools_offered += member.is_array() ? static_cast<std::int64_t>(member.size()) : 1;
    } else if (member) {
      ++builder.get_info().tools_offered;
      if (std::string name = to_snake_case(key.get_text()); name != "computer_use")
        builder.add_hosted_tool(std::move(name));
    }
  }
}

void inspect_gemini_part(json::Value part, Role role, RequestInfoBuilder& builder) {
  if (const json::Value text = part["text"]) {
    if (role == Role::user) builder.add_user_text(text);
  } else if (const json::Value call = part.find_either_key("functionCall", "function_call")) {
    builder.add_tool_call(call["id"], call["name"], call["args"]);
    builder.add_signature(part.find_either_key("thoughtSignature", "thought_signature"));
  } else if (const json::Value result = part.find_either_key("functionResponse", "function_response")) {
    builder.add_tool_result(result["id"], result["name"], result["response"],
                            static_cast<bool>(result["response"]["error"]));
    for (const json::Value attachment : result["parts"]) inspect_gemini_part(attachment, Role::model, builder);
  } else if (const json::Value file =
                 part.find_either_key("inlineData", "inline_data") | part.find_either_key("fileData", "file_data")) {
    builder.add_media(get_media_type(file.find_either_key("mimeType", "mime_type").get_raw_string()), file["data"]);
  }
}

void forbid_gemini_tools(const EditContext& context) {
  const json::Value root = context.layout.root;
  constexpr std::string_view kNone = R"({"mode":"NONE"})";
  if (const json::Value calling_config = find_calling_config(root); calling_config.is_present()) {
    context.editor.replace(calling_config, std::string(kNone));
    return;
  }
  const json::Value config = find_tool_config(root);
  set_nested_member(root, config.is_present() ? config.get_key().get_text() : "toolConfig", "functionCallingConfig",
                    std::string(kNone), context.editor);
}

}  // namespace

void GeminiFormat::inspect_request(json::Value root, RequestInfoBuilder& builder) const {
  RequestInfo& info = builder.get_info();
  const json::Value config = find_generation_config(root);
  const json::Value cap = find_output_cap(config);
  info.output_cap = cap.is_string() ? parse_integer(cap.get_raw_string()) : cap.get_count();
  if (info.output_cap <= 0 || info.output_cap > kMaxAmount) info.output_cap.reset();
  info.choice_count =
      std::max<std::int64_t>(1, config.find_either_key("candidateCount", "candidate_count").get_count_or_zero());
  info.thinking_budget = find_thinking_budget(config).get_count();
  info.may_reason = info.thinking_budget != 0;
  info.pricing_options.tier = parse_service_tier(root.find_either_key("serviceTier", "service_tier"));
  info.continuation = static_cast<bool>(root.find_either_key("continuationToken", "continuation_token"));
  info.may_have_stored_tools = info.manages_cache =
      static_cast<bool>(root.find_either_key("cachedContent", "cached_content"));
  info.structured =
      config.find_either_key("responseMimeType", "response_mime_type").get_raw_string().contains("json") ||
      config.find_either_key("responseSchema", "response_schema") ||
      config.find_either_key("responseJsonSchema", "response_json_schema") ||
      equals_ignoring_case(find_calling_config(root)["mode"].get_raw_string(), "ANY");
  info.audio_output = config.find_either_key("responseModalities", "response_modalities").get_raw().contains("AUDIO");

  builder.add_tools(root["tools"]);
  for_each_element(root["tools"], [&](json::Value tool) { inspect_gemini_tool(tool, builder); });
  builder.add_system_prompt(root.find_either_key("systemInstruction", "system_instruction"));
  builder.get_layout().history = root["contents"];
  for_each_element(root["contents"], [&](json::Value content) {
    const Role role = content["role"].equals("model") ? Role::model : Role::user;
    builder.add_message(role, content);
    for_each_element(content["parts"], [&](json::Value part) { inspect_gemini_part(part, role, builder); });
  });
}

void GeminiFormat::edit_request(const EditContext& context) const {
  const RequestLayout& layout = context.layout;
  const json::Value config = find_generation_config(layout.root);
  if (context.edits.output_cap) {
    const json::Value cap = find_output_cap(config);
    set_nested_member(layout.root, config.is_present() ? config.get_key().get_text() : "generationConfig",
                      cap.is_present() ? cap.get_key().get_text() : "maxOutputTokens",
                      std::to_string(*context.edits.output_cap), context.editor);
  }
  if (context.edits.thinking_budget)
    context.editor.replace(find_thinking_budget(config), std::to_string(*context.edits.thinking_budget));
  // Gemini rejects a function calling mode in a request with `cachedContent` or without function declarations.
  const bool has_functions = context.request_info.tools_offered > std::ssize(context.request_info.hosted_tools);
  if (context.edits.forbid_tools && has_functions && !context.request_info.may_have_stored_tools)
    forbid_gemini_tools(context);
  for (const InjectedMessage& injected : context.edits.injected_messages) {
    if (injected.after_index >= layout.messages.size() || !layout.history.is_array()) continue;
    context.editor.insert_after(
        layout.messages[injected.after_index],
        fmt::format(R"({{"role":"user","parts":[{{"text":{}}}]}})", json::quote_string(injected.text)));
  }
}

}  // namespace loopcurb::wire
