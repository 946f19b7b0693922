#pragma once

#include <string_view>

#include "json.hpp"

/// Helpers for the items in the `input` of a Responses request and the `output` of a response.
namespace loopcurb::wire::items {

/// Whether `item` is a tool call that the client executes.
inline bool is_client_call(json::Value item) {
  const json::Value type = item["type"];
  if (type.equals("tool_search_call")) return item["execution"].equals("client");
  if (type.equals("shell_call")) return !item["environment"]["type"].get_raw_string().starts_with("container");
  return type.equals("function_call") || type.equals("custom_tool_call") || type.equals("computer_call") ||
         type.equals("local_shell_call") || type.equals("apply_patch_call");
}

inline json::Value find_arguments(json::Value call) {
  return call["arguments"] | call["input"] | call["action"] | call["actions"] | call["operation"];
}

}  // namespace loopcurb::wire::items
