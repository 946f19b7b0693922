#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "chat.hpp"
#include "openai.hpp"

namespace loopcurb::wire {
namespace {

void inspect_chat_tools(json::Value root, RequestInfoBuilder& builder) {
  const json::Value tools = root["tools"] | root["functions"];
  builder.add_tools(tools);
  for (const json::Value tool : tools) {
    ++builder.get_info().tools_offered;
    const json::Value type = tool["type"];
    if (!type || type.equals("function") || type.equals("custom")) continue;
    const std::string name = type.get_text();
    builder.add_hosted_tool(name.substr(name.rfind(':') + 1));
  }
  const bool has_web_search = root["web_search_options"] || builder.get_info().model.ends_with(":online");
  if (has_web_search) builder.add_hosted_tool("web_search");
  for (const json::Value plugin : root["plugins"]) {
    if (plugin["id"].equals("web")) builder.add_hosted_tool("web_search");
  }
}

void inspect_chat_message(json::Value message, RequestInfoBuilder& builder) {
  const json::Value role = message["role"];
  const json::Value content = message["content"];
  const Role parsed_role = openai::parse_role(role);
  builder.add_message(parsed_role, message);
  const bool is_result = role.equals("tool") || role.equals("function");
  if (is_result) builder.add_tool_result(message["tool_call_id"], message["name"], content, false);
  openai::inspect_content(content, parsed_role == Role::user && !is_result, builder);
  if (parsed_role != Role::model) return;
  for (const json::Value tool_call : message["tool_calls"]) {
    const json::Value function = tool_call["function"] | tool_call["custom"];
    builder.add_tool_call(tool_call["id"], function["name"], function["arguments"] | function["input"]);
  }
}

/// OpenAI's reasoning models reject `max_tokens`; several other servers ignore or reject `max_completion_tokens`.
bool prefers_max_completion_tokens(const EditContext& context) {
  switch (context.profile.chat_cap_field) {
    case CapField::max_tokens:
    case CapField::max_tokens_always: return false;
    case CapField::max_completion_tokens: return true;
    case CapField::by_model: return context.request_info.capabilities.accepts_max_completion_tokens;
    case CapField::by_reasoning: return context.request_info.may_reason;
  }
  std::unreachable();
}

void set_chat_cap(const EditContext& context) {
  const json::Value root = context.layout.root;
  const std::string cap = std::to_string(*context.edits.output_cap);
  const bool has_max_tokens = static_cast<bool>(root["max_tokens"]);
  const bool has_max_completion_tokens = static_cast<bool>(root["max_completion_tokens"]);
  const bool set_max_completion_tokens =
      has_max_completion_tokens || (!has_max_tokens && prefers_max_completion_tokens(context));
  if (set_max_completion_tokens) context.editor.set(root, "max_completion_tokens", cap);
  if (has_max_tokens || !set_max_completion_tokens || context.profile.chat_cap_field == CapField::max_tokens_always)
    context.editor.set(root, "max_tokens", cap);
}

/// Adds Anthropic's `cache_control` markers to text parts, where routers accept them.
void add_chat_cache_markers(const EditContext& context) {
  const RequestLayout& layout = context.layout;
  if (context.edits.hints.prefix && layout.leading_system_count > 0) {
    mark_last_text(layout.messages[layout.leading_system_count - 1]["content"], "text", kCacheMarker, context.editor);
  }
  if (context.edits.hints.tail && layout.messages.size() > layout.leading_system_count) {
    mark_last_text(layout.messages[context.request_info.trailing_messages.last_message_index]["content"], "text",
                   kCacheMarker, context.editor);
  }
}

}  // namespace

void ChatFormat::inspect_request(json::Value root, RequestInfoBuilder& builder) const {
  RequestInfo& info = builder.get_info();
  openai::inspect_common_fields(root, root["response_format"], builder);
  info.structured |= root["function_call"].is_object();
  info.can_request_stream_usage = !root["stream_options"]["include_usage"].is_true();
  info.output_cap = std::max(root["max_completion_tokens"].get_count(), root["max_tokens"].get_count());
  info.choice_count = std::max<std::int64_t>(1, root["n"].get_count_or_zero());
  info.audio_output = static_cast<bool>(root["audio"]);
  inspect_chat_tools(root, builder);

  builder.get_layout().history = root["messages"];
  for (const json::Value message : builder.get_layout().history) inspect_chat_message(message, builder);
}

void ChatFormat::edit_request(const EditContext& context) const {
  const RequestLayout& layout = context.layout;
  openai::request_stream_usage(context);
  if (context.edits.output_cap) set_chat_cap(context);
  if (context.edits.forbid_tools && !layout.tools.empty() &&
      !context.request_info.capabilities.tool_choice_invalidates_cache) {
    context.editor.set(layout.root, layout.root["tools"] ? "tool_choice" : "function_call", R"("none")");
  }
  for (const InjectedMessage& injected : context.edits.injected_messages) {
    if (injected.after_index >= layout.messages.size()) continue;
    const json::Value previous_message = layout.messages[injected.after_index];
    if (context.profile.rejects_user_message_after_tool && previous_message["role"].equals("tool")) {
      context.editor.insert_after(previous_message, R"({"role":"assistant","content":"Noted."})");
    }
    context.editor.insert_after(previous_message,
                                fmt::format(R"({{"role":"user","content":{}}})", json::quote_string(injected.text)));
  }
  if (is_marker_style(context.profile.chat_cache_style)) {
    add_chat_cache_markers(context);
    return;
  }
  openai::add_cache_hints(context, "text");
}

}  // namespace loopcurb::wire
