#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "messages.hpp"

namespace loopcurb::wire {
namespace {

/// A cache marker matches an earlier cache entry only within this many blocks, including its own block.
constexpr std::size_t kLookBackBlocks = 20;

/// Type prefixes of the tools that Anthropic defines and the client executes. Any other tool with a `type` is hosted by
/// the provider.
constexpr std::array kClientTools =
    std::to_array<std::string_view>({"custom", "bash", "text_editor", "computer", "memory", "wait"});

void inspect_messages_tools(json::Value root, RequestInfoBuilder& builder) {
  RequestInfo& info = builder.get_info();
  builder.add_tools(root["tools"]);
  for (const json::Value tool : root["tools"]) {
    ++info.tools_offered;
    // Claude Code requests JSON output by offering this tool.
    info.structured |= tool["name"].equals("StructuredOutput");
    const json::Value type = tool["type"];
    if (!type) continue;
    const std::string type_name = type.get_text();
    if (std::ranges::any_of(kClientTools, [&](std::string_view prefix) { return type_name.starts_with(prefix); }))
      continue;
    if (type_name != "mcp_toolset") builder.add_hosted_tool(tool["name"] ? tool["name"].get_text() : type_name);
    if (tool["model"]) info.other_models.push_back({tool["model"].get_text(), tool["max_tokens"].get_count()});
  }
  for (const json::Value server : root["mcp_servers"]) builder.add_hosted_tool("mcp." + server["name"].get_text());
  for (const json::Value fallback : root["fallbacks"]) {
    info.other_models.push_back(
        {fallback["model"].get_text(), (fallback["max_tokens"] | root["max_tokens"]).get_count()});
  }
}

void inspect_attachment(json::Value block, json::Value type, RequestInfoBuilder& builder) {
  if (!type.equals("image") && !type.equals("document")) return;
  const json::Value source = block["source"];
  if (source["type"].equals("text") || source["type"].equals("content")) return;
  builder.add_media(type.equals("image") ? MediaType::image : MediaType::document, source["data"]);
}

void inspect_block(json::Value block, Role role, RequestInfoBuilder& builder) {
  const json::Value type = block["type"];
  if (type.equals("text")) {
    if (role == Role::user) builder.add_user_text(block["text"]);
  } else if (type.equals("tool_use")) {
    builder.add_tool_call(block["id"], block["name"], block["input"]);
  } else if (type.equals("tool_result")) {
    const json::Value content = block["content"];
    builder.add_tool_result(block["tool_use_id"], {}, content, block["is_error"].is_true());
    for (const json::Value inner : content) inspect_attachment(inner, inner["type"], builder);
  } else {
    inspect_attachment(block, type, builder);
  }
}

/// Returns the last block that can carry a cache marker, or `content` itself if it is a non-empty string.
json::Value find_markable_block(json::Value content) {
  if (content.is_string()) return content.get_raw_string().empty() ? json::Value() : content;
  json::Value last_block;
  for (const json::Value block : content) {
    const json::Value type = block["type"];
    if (type.equals("text") ? !block["text"].get_raw_string().empty()
                            : type.equals("tool_result") || type.equals("tool_use") || type.equals("image") ||
                                  type.equals("document")) {
      last_block = block;
    }
  }
  return last_block;
}

/// Collects the edits for each message, because a string `content` can be converted to an array only once.
class ContentEdits {
 public:
  explicit ContentEdits(const RequestLayout& layout) : layout_(layout) {}

  void prepend(std::size_t message_index, std::string block) {
    changes_[message_index].before.push_back(std::move(block));
  }
  void append(std::size_t message_index, std::string block) {
    changes_[message_index].after.push_back(std::move(block));
  }

  /// Adds a cache marker to the last eligible block before message `end_index`.
  void mark_before(std::size_t end_index) {
    for (std::size_t i = end_index; i-- > 0;) {
      const json::Value message = layout_.messages[i];
      if (message["role"].equals("system") || !find_markable_block(message["content"])) continue;
      changes_[i].marked = true;
      return;
    }
  }

  void apply(JsonEditor& editor) const {
    for (const auto& [index, change] : changes_) apply(layout_.messages[index]["content"], change, editor);
  }

 private:
  struct Change {
    std::vector<std::string> before;
    std::vector<std::string> after;
    bool marked = false;
  };

  static void apply(json::Value content, const Change& change, JsonEditor& editor) {
    if (content.is_string()) {
      std::string before = "[";
      std::string after = change.marked ? fmt::format(",{}}}", kCacheMarker) : "}";
      for (const std::string& block : change.before) before.append(block).append(",");
      for (const std::string& block : change.after) after.append(",").append(block);
      editor.surround(content, before + R"({"type":"text","text":)", after + "]");
      return;
    }
    if (change.marked) editor.append(find_markable_block(content), std::string(kCacheMarker));
    for (const std::string& block : change.before) editor.prepend(content, block);
    for (const std::string& block : change.after) editor.append(content, block);
  }

  const RequestLayout& layout_;
  std::map<std::size_t, Change> changes_;
};

void mark_tools(const RequestLayout& layout, JsonEditor& editor) {
  json::Value last_tool;
  for (const json::Value tool : layout.tools) {
    if (!tool["defer_loading"].is_true()) last_tool = tool;
  }
  editor.append(last_tool, std::string(kCacheMarker));
}

void mark_history_end(const RequestLayout& layout, ContentEdits& contents) {
  contents.mark_before(layout.messages.size());
  // If a step added about `kLookBackBlocks` blocks or more, the previous step's cache entry needs its own marker.
  std::size_t block_count = 0;
  for (std::size_t i = layout.messages.size(); i-- > 0;) {
    block_count += std::max<std::size_t>(1, layout.messages[i]["content"].size());
    if (!layout.messages[i]["role"].equals("assistant")) continue;
    if (block_count >= kLookBackBlocks - 1) contents.mark_before(i);
    return;
  }
}

}  // namespace

void MessagesFormat::inspect_request(json::Value root, RequestInfoBuilder& builder) const {
  constexpr std::int64_t kMinThinkingBudget = 1024;
  RequestInfo& info = builder.get_info();
  // Claude Code sets `user_id` to a JSON text with its session ID, which does not identify a user.
  if (const json::Value user = root["metadata"]["user_id"]; !user.get_raw_string().starts_with('{'))
    info.user = user.get_text();
  info.pricing_options.fast = root["speed"].equals("fast");
  info.pricing_options.regional = root["inference_geo"].equals("us");
  info.output_cap = root["max_tokens"].get_count();
  info.compaction = root["compaction"].is_object();
  info.caches_without_markers = false;

  const json::Value thinking = root["thinking"];
  const json::Value tool_choice = root["tool_choice"];
  const json::Value output_config = root["output_config"];
  if (thinking["type"].equals("enabled")) info.thinking_budget = thinking["budget_tokens"].get_count();
  info.min_thinking_budget = kMinThinkingBudget;
  if (info.thinking_budget) info.min_output_cap = kMinThinkingBudget + 1;
  info.may_reason =
      thinking ? !thinking["type"].equals("disabled") : info.capabilities.reasons_by_default.value_or(true);
  info.structured = tool_choice["type"].equals("any") || tool_choice["type"].equals("tool") ||
                    output_config["format"] || root["output_format"];
  for (const json::Value setting : {thinking, tool_choice, output_config, root["speed"]})
    builder.add_cache_setting(setting);

  const json::Value thread = root["thread"];
  info.history_id = thread["previous_message_id"].get_text();
  info.stored = thread.is_object();

  inspect_messages_tools(root, builder);
  builder.add_system_prompt(root["system"]);
  builder.get_layout().history = root["messages"];
  for (const json::Value message : builder.get_layout().history) {
    const json::Value role = message["role"];
    const json::Value content = message["content"];
    const Role parsed_role = role.equals("assistant") ? Role::model : role.equals("system") ? Role::system : Role::user;
    builder.add_message(parsed_role, message);
    if (parsed_role == Role::user) builder.add_user_text(content);
    for (const json::Value block : content) inspect_block(block, parsed_role, builder);
  }
  // Adding the first image to a history invalidates the prompt cache, like a changed setting.
  info.prompt_fingerprints.settings =
      combine_fingerprints(info.prompt_fingerprints.settings, info.media_tokens > 0 ? 1 : 0);
}

// `forbid_tools` is ignored: a change of `tool_choice` would invalidate the cache for the entire history.
void MessagesFormat::edit_request(const EditContext& context) const {
  const RequestLayout& layout = context.layout;
  const RequestEdits& edits = context.edits;
  JsonEditor& editor = context.editor;
  if (edits.output_cap) editor.set(layout.root, "max_tokens", std::to_string(*edits.output_cap));
  if (edits.thinking_budget)
    editor.set(layout.root["thinking"], "budget_tokens", std::to_string(*edits.thinking_budget));
  // An empty `history_id` is not applied: the provider then returns `thread_not_found`, and the client resends its
  // history.
  if (edits.history_id && !edits.history_id->empty())
    editor.set(layout.root["thread"], "previous_message_id", json::quote_string(*edits.history_id));
  if (layout.messages.empty()) return;

  ContentEdits contents(layout);
  for (const UnansweredToolCall& unanswered : edits.unanswered_calls) {
    contents.prepend(0, fmt::format(R"({{"type":"tool_result","tool_use_id":{},"is_error":true,"content":{}}})",
                                    json::quote_string(unanswered.id), json::quote_string(unanswered.result_text)));
  }
  for (const InjectedMessage& injected : edits.injected_messages) {
    if (injected.after_index >= layout.messages.size()) continue;
    const json::Value message = layout.messages[injected.after_index];
    const std::string block = fmt::format(R"({{"type":"text","text":{}}})", json::quote_string(injected.text));
    if (message["role"].equals("user")) {
      contents.append(injected.after_index, block);
    } else {
      editor.insert_after(message, fmt::format(R"({{"role":"user","content":[{}]}})", block));
    }
  }
  if (edits.hints.prefix || edits.hints.tools) mark_tools(layout, editor);
  if (edits.hints.prefix) mark_last_text(layout.system, "text", kCacheMarker, editor);
  if (edits.hints.tail) mark_history_end(layout, contents);
  contents.apply(editor);
}

}  // namespace loopcurb::wire
