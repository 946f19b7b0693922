#include "request_info_builder.hpp"

#include <algorithm>
#include <array>

#include "loopcurb/core/text.hpp"

namespace loopcurb::wire {
namespace {

constexpr std::size_t kMaxTrackedTools = 64;
constexpr std::size_t kMaxToolResults = 512;
constexpr std::size_t kMaxNameBytes = 256;

/// JSON-escaped prefixes of the user messages that clients generate automatically.
constexpr std::array kMachineTextPrefixes = std::to_array<std::string_view>({
    "Continue if you have next steps",
    "[Your previous response had no visible output",
    "[structured-output-enforce]",
    "System: Please continue",
    "System: Potential loop detected",
});
constexpr std::string_view kReminderStart = "<system-reminder>";
constexpr std::string_view kReminderEnd = "</system-reminder>";
constexpr std::string_view kCompactionInstruction = "CRITICAL: Respond with TEXT ONLY";

bool is_machine_text(std::string_view text) {
  if (text.starts_with(kReminderStart)) {
    // Human-written text may follow the last reminder in the same string.
    const std::size_t end = text.rfind(kReminderEnd);
    return end == std::string_view::npos ||
           text.find_first_not_of("\\n ", end + kReminderEnd.size()) == std::string_view::npos;
  }
  return std::ranges::any_of(kMachineTextPrefixes,
                             [text](std::string_view prefix) { return text.starts_with(prefix); });
}

/// Ignores cache markers, which clients move between requests. A single text block hashes like its string, because
/// clients convert it to a string when they remove its marker.
Fingerprint fingerprint_without_markers(json::Value value) {
  if (value.is_array() && value.front() == value.back() && value.front()["type"].equals("text")) {
    return compute_fingerprint(value.front()["text"].get_raw());
  }
  if (value.empty()) return compute_fingerprint(value.get_raw());
  Fingerprint result = 0;
  for (const json::Value child : value) {
    const std::string_view key = child.get_key().get_raw_string();
    if (key == "cache_control" || key == "prompt_cache_breakpoint") continue;
    result = combine_fingerprints(result + key.size(), fingerprint_without_markers(child));
  }
  return result;
}

std::string get_truncated_text(json::Value value) {
  std::string text = value.get_text();
  text.resize(truncate_utf8(text, kMaxNameBytes).size());
  return text;
}

}  // namespace

RequestInfoBuilder::RequestInfoBuilder(json::Value root, RequestInfo& info, RequestLayout& layout)
    : info_(info),
      layout_(layout),
      has_cache_markers_(root.get_document().has_key("cache_control", "prompt_cache_breakpoint")) {
  layout_.root = root;
  info_.text_bytes = std::ssize(root.get_raw());
  info_.manages_cache = has_cache_markers_;
  info_.long_cache_lifetime = has_cache_markers_ && root.get_document().has_key("ttl");
}

Fingerprint RequestInfoBuilder::fingerprint_value(json::Value value) const {
  return has_cache_markers_ ? fingerprint_without_markers(value) : compute_fingerprint(value.get_raw());
}

void RequestInfoBuilder::add_system_prompt(json::Value prompt) {
  if (!prompt) return;
  layout_.system = prompt;
  info_.prompt_fingerprints.system = combine_fingerprints(info_.prompt_fingerprints.system, fingerprint_value(prompt));
  info_.context.system_bytes += std::ssize(prompt.get_raw());
}

void RequestInfoBuilder::add_tools(json::Value tools) {
  if (!tools) return;
  layout_.tools = tools;
  info_.prompt_fingerprints.tools = combine_fingerprints(info_.prompt_fingerprints.tools, fingerprint_value(tools));
  info_.context.tools_bytes += std::ssize(tools.get_raw());
}

void RequestInfoBuilder::add_cache_setting(json::Value value) {
  info_.prompt_fingerprints.settings =
      combine_fingerprints(info_.prompt_fingerprints.settings, value ? compute_fingerprint(value.get_raw()) : 0);
}

void RequestInfoBuilder::add_hosted_tool(std::string name) {
  name.resize(truncate_utf8(name, kMaxNameBytes).size());
  info_.hosted_tools.push_back(std::move(name));
}

void RequestInfoBuilder::add_message(Role role, json::Value message) {
  const std::size_t message_index = layout_.messages.size();
  if (message_index == 0) {
    const std::size_t message_count = layout_.history.size();
    layout_.messages.reserve(message_count);
    info_.prompt_fingerprints.messages.reserve(message_count);
  }
  layout_.messages.push_back(message);
  info_.prompt_fingerprints.messages.push_back(fingerprint_value(message));
  if (role == Role::system && message_index == layout_.leading_system_count) {
    ++layout_.leading_system_count;
    info_.prompt_fingerprints.system =
        combine_fingerprints(info_.prompt_fingerprints.system, info_.prompt_fingerprints.messages.back());
    info_.context.system_bytes += std::ssize(message.get_raw());
    return;
  }
  info_.context.history_bytes += std::ssize(message.get_raw());
  if (role == Role::system) return;

  if (role == Role::model && last_role_ != Role::model) {
    ++info_.model_turn_count;
    info_.trailing_messages = {};
    last_calls_.clear();
    last_results_.clear();
    next_call_index_ = 0;
    requests_compaction_ = false;
  }
  info_.trailing_messages.last_message_index = message_index;
  last_role_ = role;
}

void RequestInfoBuilder::add_user_text(json::Value text) {
  const std::string_view raw_text = text.get_raw_string();
  if (raw_text.empty()) return;
  requests_compaction_ = raw_text.starts_with(kCompactionInstruction);
  if (requests_compaction_ || is_machine_text(raw_text)) {
    info_.trailing_messages.has_machine_text = true;
    return;
  }
  info_.trailing_messages.has_human_text = true;
  info_.last_human_text_fingerprint = compute_fingerprint(raw_text);
  info_.human_texts_fingerprint =
      combine_fingerprints(info_.human_texts_fingerprint, info_.last_human_text_fingerprint);
}

void RequestInfoBuilder::add_tool_call(json::Value id, json::Value name, json::Value arguments) {
  last_calls_.push_back({id, name, arguments});
}

json::Value RequestInfoBuilder::find_call_name(json::Value id) {
  // Results are usually in call order, so the search resumes at `next_call_index_`; it checks at most
  // `kMaxTrackedTools` calls.
  for (std::size_t attempt = 0; attempt < std::min(last_calls_.size(), kMaxTrackedTools); ++attempt) {
    const ToolCallRef& tool_call = last_calls_[next_call_index_++ % last_calls_.size()];
    if (tool_call.id.get_raw() == id.get_raw()) return tool_call.name;
  }
  return {};
}

void RequestInfoBuilder::add_tool_result(json::Value id, json::Value name, json::Value content, bool failed,
                                         std::string_view type) {
  if (!name) name = find_call_name(id);
  last_results_.push_back({id, name, content, failed, type});
  layout_.tool_results.push_back(content);

  const std::int64_t bytes = std::ssize(content.get_raw());
  info_.context.tool_result_bytes += bytes;
  info_.largest_result_bytes = std::max(info_.largest_result_bytes, bytes);
  if (const auto tool_size = std::ranges::find(result_sizes_, name.get_raw_string(), &ToolResultSize::tool);
      tool_size != result_sizes_.end()) {
    tool_size->bytes += bytes;
  } else if (result_sizes_.size() < kMaxTrackedTools) {
    result_sizes_.push_back({name.get_raw_string(), bytes});
  }
}

void RequestInfoBuilder::add_media(MediaType kind, json::Value data) {
  const std::int64_t tokens = estimate_media_tokens(kind, data, info_.capabilities);
  info_.text_bytes -= std::ssize(data.get_raw_string());
  info_.media_tokens += tokens;
  if (kind == MediaType::audio) info_.audio_tokens += tokens;
}

void RequestInfoBuilder::add_signature(json::Value value) {
  if (value && info_.trailing_messages.signature_hash == 0)
    info_.trailing_messages.signature_hash = compute_fingerprint(value.get_raw_string());
}

void RequestInfoBuilder::finish() {
  TrailingMessages& trailing = info_.trailing_messages;
  // The fingerprints are added, because parallel calls and their results may appear in any order.
  for (const ToolCallRef& tool_call : last_calls_) {
    trailing.calls_fingerprint +=
        compute_fingerprint(tool_call.arguments.get_raw(), compute_fingerprint(tool_call.name.get_raw_string()));
  }
  for (const ToolResultRef& result : last_results_) {
    trailing.results_fingerprint += fingerprint_value(result.content);
    if (trailing.tool_results.size() < kMaxToolResults) {
      trailing.tool_results.push_back(
          {get_truncated_text(result.id), get_truncated_text(result.name), result.failed, std::string(result.type)});
    }
  }
  info_.compaction |= requests_compaction_;
  if (const auto largest = std::ranges::max_element(result_sizes_, {}, &ToolResultSize::bytes);
      largest != result_sizes_.end()) {
    info_.context.largest_tool = truncate_utf8(largest->tool, kMaxNameBytes);
    info_.context.largest_tool_bytes = largest->bytes;
  }
}

}  // namespace loopcurb::wire
