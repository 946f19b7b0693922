#include "context_text.hpp"

#include <algorithm>
#include <array>

#include "loopcurb/wire/context.hpp"

namespace loopcurb::wire {
namespace {

constexpr std::array kPromptKeys = std::to_array<std::string_view>(
    {"system", "instructions", "systemInstruction", "system_instruction", "messages", "input", "contents", "prompt"});

/// Metadata members, which are skipped because they could match a fact by coincidence.
constexpr std::array kFormatKeys = std::to_array<std::string_view>(
    {"id", "call_id", "tool_call_id", "tool_use_id", "type", "role", "status", "signature", "thoughtSignature",
     "thought_signature", "encrypted_content", "cache_control", "image_url", "file_data", "inlineData", "inline_data",
     "input_audio", "tools", "media_type"});

/// Members whose object values are tool data, so that all their keys and numbers are included in the text.
constexpr std::array kToolDataKeys = std::to_array<std::string_view>({"input", "args", "response", "arguments"});

bool contains_key(json::Value key, const auto& keys) {
  return std::ranges::find(keys, key.get_raw_string()) != keys.end();
}

void collect_text(json::Value value, std::string& text) {
  if (value.is_string()) {
    value.append_text(text);
    text += '\n';
  }
  if (value["type"].equals("base64") || value["type"].equals("redacted_thinking")) return;
  for (const json::Value child : value) {
    if (child.is_object() && contains_key(child.get_key(), kToolDataKeys)) {
      text.append(child.get_raw()).append("\n");
    } else if (!contains_key(child.get_key(), kFormatKeys)) {
      collect_text(child, text);
    }
  }
}

}  // namespace

std::string extract_request_text(json::Value root) {
  std::string text;
  text.reserve(root.get_raw().size());
  for (const json::Value member : root) {
    if (root.is_array() || contains_key(member.get_key(), kPromptKeys)) collect_text(member, text);
  }
  return text;
}

std::string extract_message_text(std::span<const json::Value> messages) {
  std::string text;
  for (const json::Value message : messages) collect_text(message, text);
  return text;
}

Result<std::string> extract_context_text(std::string_view body) {
  json::Document document;
  const auto root = document.parse(body);
  if (!root) return std::unexpected("invalid JSON: " + root.error());
  return extract_request_text(*root);
}

}  // namespace loopcurb::wire
