#include "loopcurb/wire/request.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "context_text.hpp"
#include "format.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::wire {
namespace {

constexpr std::size_t kMaxRequestValues = 4'000'000;
constexpr std::size_t kMaxModelOrUserBytes = 512;
constexpr std::int64_t kMaxChoicesCounted = 10'000;

/// The keys that determine a call's cost and its position in a run, in any format.
constexpr std::array kCaseCheckedKeys =
    std::to_array<std::string_view>({"model", "stream", "stream_options", "messages", "input", "tools", "n",
                                     "max_tokens", "max_completion_tokens", "max_output_tokens"});

/// Returns a key of `kCaseCheckedKeys` that `root` contains in a different case. Servers written in Go match keys
/// case-insensitively.
std::string_view find_miscased_key(json::Value root) {
  for (const json::Value member : root) {
    if (std::ranges::all_of(member.get_key().get_raw_string(), [](char c) { return c == to_lower(c) && c != '\\'; }))
      continue;
    const std::string key = member.get_key().get_text();
    if (std::ranges::find(kCaseCheckedKeys, key) != kCaseCheckedKeys.end()) continue;
    const auto* const match = std::ranges::find_if(
        kCaseCheckedKeys, [&](std::string_view candidate) { return equals_ignoring_case(candidate, key); });
    if (match != kCaseCheckedKeys.end()) return *match;
  }
  return {};
}

/// Returns the key of a choice count that is not a JSON number. Some servers coerce `"5"` to 5, which would bypass the
/// cost estimate.
std::string_view find_non_numeric_key(json::Value root) {
  const json::Value config = root["generationConfig"] | root["generation_config"];
  for (const json::Value count : {root["n"], root["best_of"], config["candidateCount"], config["candidate_count"]}) {
    if (count && !count.get_number()) return count.get_key().get_raw_string();
  }
  return {};
}

std::string truncate_with_marker(std::string_view text, std::size_t max_bytes) {
  const std::string marker = fmt::format("\n[loopcurb shortened this tool result: it had {} bytes]", text.size());
  return json::quote_string(
      std::string(truncate_utf8(text, max_bytes > 2 * marker.size() ? max_bytes - marker.size() : max_bytes)) + marker);
}

/// `content` is a string, an array of parts, or Gemini's response object. Returns whether it was truncated.
bool truncate_tool_result(json::Value content, bool is_object_result, std::size_t max_bytes, JsonEditor& editor) {
  if (is_object_result) {
    const json::Value single_value =
        content.size() == 1 && content.front().is_string() ? content.front() : json::Value();
    if (single_value) return truncate_tool_result(single_value, false, max_bytes, editor);
    editor.replace(content, fmt::format(R"({{"output":{}}})", truncate_with_marker(content.get_raw(), max_bytes)));
    return true;
  }
  std::vector<json::Value> texts;
  if (content.is_string()) texts.push_back(content);
  for (const json::Value part : content) {
    if (part["text"].is_string()) texts.push_back(part["text"]);
  }
  bool is_truncated = false;
  for (const json::Value value : texts) {
    const std::string text = value.get_text();
    if (is_truncated || text.size() > max_bytes)
      editor.replace(value, is_truncated ? R"("[left out]")" : truncate_with_marker(text, max_bytes));
    is_truncated = is_truncated || text.size() > max_bytes;
    max_bytes -= std::min(max_bytes, text.size());
  }
  return is_truncated;
}

}  // namespace

struct Request::State {
  Api api = Api::other;
  std::string_view body;
  json::Document document;
  RequestLayout layout;
  JsonEditor editor;
  std::vector<std::string_view> segments;
};

Request::Request() : state_(std::make_unique<State>()) {}
Request::~Request() = default;

Result<> Request::parse(const Endpoint& endpoint, std::string_view body, RequestInfo& info,
                        CapabilityLookup find_capabilities) {
  const auto root = state_->document.parse(body, kMaxRequestValues);
  if (!root) return std::unexpected("the request body is not valid JSON: " + root.error());
  if (!root->is_object()) return std::unexpected("the request body must be a JSON object");
  state_->api = endpoint.api;
  state_->body = body;
  state_->layout = {};

  info.api = endpoint.api;
  info.compaction = endpoint.compaction;
  // The model in the path takes precedence, except for an Azure deployment name, which need not be a model name.
  const json::Value model = (*root)["model"];
  const bool use_body_model = model.is_string() && (endpoint.model.empty() || endpoint.is_deployment);
  info.model = use_body_model ? model.get_text() : endpoint.model;
  info.capabilities = find_capabilities(info.model);
  info.stream = endpoint.stream || (*root)["stream"].is_true();

  RequestInfoBuilder builder(*root, info, state_->layout);
  get_format(endpoint.api).inspect_request(*root, builder);
  builder.finish();
  info.choice_count = std::min(info.choice_count, kMaxChoicesCounted);

  if (const std::string_view key = state_->document.get_ambiguous_key(); !key.empty()) {
    return std::unexpected(fmt::format("duplicate key \"{}\" in a JSON object of the request body", key));
  }
  if (const std::string_view key = find_miscased_key(*root); !key.empty()) {
    return std::unexpected(
        fmt::format("key \"{}\" in the request body must be lowercase and must appear only once", key));
  }
  if (const std::string_view key = find_non_numeric_key(*root); !key.empty()) {
    return std::unexpected(fmt::format("\"{}\" must be a number", key));
  }
  if (std::max(info.model.size(), info.user.size()) > kMaxModelOrUserBytes) {
    return std::unexpected("the request's model or user is longer than 512 bytes");
  }
  return {};
}

std::pair<std::string, std::int64_t> Request::truncate_tool_results(std::size_t max_bytes) const {
  JsonEditor editor;
  std::int64_t truncated_count = 0;
  const bool is_object_result = get_format(state_->api).get_traits().has_object_tool_results;
  for (const json::Value content : state_->layout.tool_results) {
    if (content.get_raw().size() > max_bytes && truncate_tool_result(content, is_object_result, max_bytes, editor))
      ++truncated_count;
  }
  return {truncated_count == 0 ? "" : editor.apply(state_->body), truncated_count};
}

std::string Request::get_context_text(std::size_t first_message_index) const {
  const RequestLayout& layout = state_->layout;
  return first_message_index == 0 ? extract_request_text(layout.root)
                                  : extract_message_text(std::span(layout.messages).subspan(first_message_index));
}

std::span<const std::string_view> Request::apply_edits(const RequestInfo& info, const RequestEdits& edits,
                                                       const ProviderProfile& profile) {
  state_->editor.clear();
  get_format(state_->api).edit_request({state_->layout, info, edits, profile, state_->editor});
  if (state_->editor.empty()) return {};
  return state_->segments = state_->editor.build_segments(state_->body);
}

}  // namespace loopcurb::wire
