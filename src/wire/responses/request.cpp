#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "items.hpp"
#include "openai.hpp"
#include "responses.hpp"

namespace loopcurb::wire {
namespace {

constexpr std::array kClientToolTypes = std::to_array<std::string_view>(
    {"function", "custom", "computer", "computer_use_preview", "local_shell", "apply_patch"});

void count_responses_tools(json::Value tools, RequestInfoBuilder& builder) {
  for (const json::Value tool : tools) {
    const json::Value type = tool["type"];
    if (type.equals("namespace")) {
      count_responses_tools(tool["tools"], builder);
      continue;
    }
    ++builder.get_info().tools_offered;
    if (std::ranges::any_of(kClientToolTypes,
                            [type](std::string_view client_type) { return type.equals(client_type); }))
      continue;
    if (type.equals("tool_search") && tool["execution"].equals("client")) continue;
    if (type.equals("shell") && !tool["environment"]["type"].get_raw_string().starts_with("container")) continue;
    if (type.equals("mcp")) {
      builder.add_hosted_tool("mcp." + tool["server_label"].get_text());
    } else {
      builder.add_hosted_tool(type.get_raw_string().starts_with("web_search") ? "web_search" : type.get_text());
    }
  }
}

bool is_synthetic(json::Value item) { return item["id"].get_raw_string().contains(kSyntheticIdMarker); }

std::string_view get_call_type(std::string_view output_type) {
  if (output_type == "function_call_output") return "";
  return output_type == "tool_search_output" ? "tool_search_call" : output_type.substr(0, output_type.rfind("_output"));
}

void inspect_item(json::Value item, RequestInfoBuilder& builder) {
  const json::Value type = item["type"];
  const std::string_view type_name = type.get_raw_string();
  if (type_name.ends_with("_output") || type_name == "mcp_approval_response") {
    const json::Value output = item["output"];
    builder.add_message(Role::user, item);
    builder.add_tool_result(item["call_id"], {}, output, item["status"].equals("failed"), get_call_type(type_name));
    openai::inspect_content(output, false, builder);
  } else if (type_name == "additional_tools" || type_name == "configuration_update" ||
             type_name.starts_with("compaction")) {
    builder.add_message(Role::system, item);
    if (type_name == "additional_tools") builder.add_tools(item["tools"]);
    count_responses_tools(item["tools"], builder);
    builder.get_info().compaction = type_name == "compaction_trigger";
  } else if (type_name == "agent_message") {
    builder.add_message(Role::user, item);
  } else if (const json::Value role = item["role"]) {
    const Role parsed_role = openai::parse_role(role);
    builder.add_message(parsed_role, item);
    openai::inspect_content(item["content"], parsed_role == Role::user, builder);
    builder.get_layout().has_synthetic_ids |= is_synthetic(item);
  } else {
    builder.add_message(Role::model, item);
    if (items::is_client_call(item)) builder.add_tool_call(item["call_id"], item["name"], items::find_arguments(item));
    if (type_name == "image_generation_call") builder.add_media(MediaType::image, item["result"]);
    builder.get_layout().has_synthetic_ids |= is_synthetic(item);
  }
}

/// Replaces items with synthetic IDs, which the provider does not know. Also erases the reasoning items before them,
/// because the provider rejects a reasoning item without its following call.
void rewrite_synthetic_items(const RequestLayout& layout, JsonEditor& editor) {
  for (std::size_t i = 0; i < layout.messages.size(); ++i) {
    const json::Value item = layout.messages[i];
    if (!is_synthetic(item)) continue;
    if (item["content"]) {
      std::string text;
      item["content"].append_text(text);
      for (const json::Value part : item["content"]) part["text"].append_text(text);
      editor.replace(item, fmt::format(R"({{"role":"assistant","content":{}}})", json::quote_string(text)));
    } else {
      editor.replace(item, R"({"role":"assistant","content":"I had to stop here, so the work may be unfinished."})");
    }
    for (std::size_t j = i; j-- > 0;) {
      const json::Value previous_item = layout.messages[j];
      if (!previous_item["type"].equals("reasoning") && !previous_item["id"].get_raw_string().starts_with("rs_")) break;
      editor.erase(layout.history, previous_item);
    }
  }
}

std::string build_call_output(const UnansweredToolCall& call) {
  // One transparent pixel, because the output of a computer call must be a screenshot.
  constexpr std::string_view kBlankScreenshot =
      "data:image/"
      "png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYAAAAAYAAjCB0C8AAAAASUVORK5CYII=";
  const std::string result_json = json::quote_string(call.result_text);
  std::string type = (call.type.empty() ? "function_call" : call.type) + "_output";
  std::string members = R"("output":)" + result_json;
  if (call.type == "apply_patch_call") members += R"(,"status":"failed")";
  if (call.type == "shell_call") {
    members =
        fmt::format(R"("output":[{{"stdout":"","stderr":{},"outcome":{{"type":"exit","exit_code":1}}}}])", result_json);
  }
  if (call.type == "computer_call")
    members = fmt::format(R"("output":{{"type":"computer_screenshot","image_url":"{}"}})", kBlankScreenshot);
  if (call.type == "tool_search_call") {
    type = "tool_search_output";
    members = R"("execution":"client","tools":[])";
  }
  return fmt::format(R"({{"type":{},"call_id":{},{}}})", json::quote_string(type), json::quote_string(call.id),
                     members);
}

void add_input_items(const EditContext& context) {
  const RequestLayout& layout = context.layout;
  const auto build_user_item = [](const InjectedMessage& injected) {
    return fmt::format(R"({{"role":"user","content":{}}})", json::quote_string(injected.text));
  };
  if (!layout.history.empty()) {
    for (const UnansweredToolCall& call : context.edits.unanswered_calls)
      context.editor.prepend(layout.history, build_call_output(call));
    for (const InjectedMessage& injected : context.edits.injected_messages) {
      if (injected.after_index < layout.messages.size())
        context.editor.insert_after(layout.messages[injected.after_index], build_user_item(injected));
    }
    return;
  }
  std::vector<std::string> input;
  std::ranges::transform(context.edits.unanswered_calls, std::back_inserter(input), build_call_output);
  if (layout.history.is_string())
    input.push_back(fmt::format(R"({{"role":"user","content":{}}})", layout.history.get_raw()));
  std::ranges::transform(context.edits.injected_messages, std::back_inserter(input), build_user_item);
  context.editor.set(layout.root, "input", fmt::format("[{}]", fmt::join(input, ",")));
}

}  // namespace

void ResponsesFormat::inspect_request(json::Value root, RequestInfoBuilder& builder) const {
  RequestInfo& info = builder.get_info();
  openai::inspect_common_fields(root, root["text"]["format"], builder);
  builder.add_cache_setting(root["text"]["verbosity"]);
  info.supports_output_cap = !info.compaction;
  info.output_cap = root["max_output_tokens"].get_count();
  info.min_output_cap = 16;
  info.max_cache_lifetime = std::chrono::hours(12);
  info.background = root["background"].is_true();
  info.stored = !root["store"].is_false();
  info.may_have_stored_tools = root["prompt"].is_object();
  const json::Value conversation = root["conversation"]["id"] | root["conversation"];
  info.is_conversation_id = conversation.is_string();
  info.history_id = (conversation | root["previous_response_id"]).get_text();

  builder.add_tools(root["tools"]);
  count_responses_tools(root["tools"], builder);
  builder.add_system_prompt(root["instructions"]);
  const json::Value input = builder.get_layout().history = root["input"];
  if (input.is_string()) {
    builder.add_message(Role::user, input);
    builder.add_user_text(input);
  }
  for (const json::Value item : input) inspect_item(item, builder);
  info.compaction |= !info.supports_output_cap;
}

void ResponsesFormat::edit_request(const EditContext& context) const {
  const json::Value root = context.layout.root;
  const RequestEdits& edits = context.edits;
  if (edits.output_cap)
    context.editor.set(root, "max_output_tokens",
                       std::to_string(std::max(context.request_info.min_output_cap, *edits.output_cap)));
  if (edits.forbid_tools && context.request_info.tools_offered > 0)
    context.editor.set(root, "tool_choice", R"("none")");
  if (edits.history_id)
    context.editor.set(root, "previous_response_id",
                       edits.history_id->empty() ? "null" : json::quote_string(*edits.history_id));
  if (context.layout.has_synthetic_ids) rewrite_synthetic_items(context.layout, context.editor);
  if (!edits.unanswered_calls.empty() || !edits.injected_messages.empty()) add_input_items(context);
  openai::add_cache_hints(context, "input_text");
}

}  // namespace loopcurb::wire
