#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "json.hpp"
#include "loopcurb/core/request_info.hpp"
#include "media.hpp"

namespace loopcurb::wire {

/// The locations of the editable values of a request.
struct RequestLayout {
  json::Value root{};
  json::Value tools{};
  json::Value system{};   // absent if the system prompt is part of `history`
  json::Value history{};  // an array or a string
  std::vector<json::Value> messages{};
  std::vector<json::Value> tool_results{};  // the content of each tool result
  std::size_t leading_system_count = 0;     // the number of leading `messages` that form the system prompt
  bool has_synthetic_ids = false;
};

enum class Role : std::uint8_t { system, user, model };

/// Builds the format-independent `RequestInfo` from the elements that a format reports in request order.
class RequestInfoBuilder {
 public:
  RequestInfoBuilder(json::Value root, RequestInfo& info, RequestLayout& layout);

  RequestInfo& get_info() { return info_; }
  RequestLayout& get_layout() { return layout_; }

  void add_system_prompt(json::Value prompt);
  void add_tools(json::Value tools);
  /// Adds a parameter other than the prompt whose change invalidates the provider's prompt cache.
  void add_cache_setting(json::Value value);
  void add_hosted_tool(std::string name);

  void add_message(Role role, json::Value message);
  /// The following methods add content to the most recent message.
  void add_user_text(json::Value text);
  void add_tool_call(json::Value id, json::Value name, json::Value arguments);
  void add_tool_result(json::Value id, json::Value name, json::Value content, bool failed, std::string_view type = {});
  /// `data` is absent, a URL, a data URL or base64.
  void add_media(MediaType kind, json::Value data);
  /// Adds the signature of a tool call; see `TrailingMessages::signature_hash`.
  void add_signature(json::Value value);

  void finish();

 private:
  struct ToolCallRef {
    json::Value id;
    json::Value name;
    json::Value arguments;
  };
  struct ToolResultRef {
    json::Value id;
    json::Value name;
    json::Value content;
    bool failed;
    std::string_view type;
  };
  struct ToolResultSize {
    std::string_view tool;
    std::int64_t bytes;
  };

  Fingerprint fingerprint_value(json::Value value) const;
  json::Value find_call_name(json::Value id);

  RequestInfo& info_;
  RequestLayout& layout_;
  bool has_cache_markers_;
  bool requests_compaction_ = false;
  Role last_role_ = Role::system;
  std::size_t next_call_index_ = 0;
  std::vector<ToolCallRef> last_calls_;
  std::vector<ToolResultRef> last_results_;
  std::vector<ToolResultSize> result_sizes_;
};

}  // namespace loopcurb::wire
