#include "format.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "chat/chat.hpp"
#include "completions/completions.hpp"
#include "embeddings/embeddings.hpp"
#include "gemini/gemini.hpp"
#include "messages/messages.hpp"
#include "responses/responses.hpp"

namespace loopcurb::wire {
namespace {

std::string_view get_openai_error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 402: return "limit_reached";
    case 429: return "rate_limit_error";
    default: return status < 500 ? "invalid_request_error" : "server_error";
  }
}

}  // namespace

bool ResponseEpilogue::needs_normal_stop(std::int64_t choice_index) const {
  const auto is_in_choice = [choice_index](const ToolCallDisposition& disposition) {
    return disposition.choice_index == choice_index;
  };
  const auto is_forwarded_in_choice = [choice_index](const ToolCallDisposition& disposition) {
    return disposition.choice_index == choice_index && disposition.is_forwarded;
  };
  return std::ranges::none_of(calls, is_forwarded_in_choice) &&
         (!note.empty() || std::ranges::any_of(calls, is_in_choice));
}

std::string Format::extract_part(json::Value root, const ResponsePart& /*part*/) const {
  return std::string(root.get_raw());
}
bool Format::remove_parts(json::Value /*root*/, std::span<const ResponsePart> removed_parts,
                          JsonEditor& /*editor*/) const {
  return removed_parts.empty();
}
void Format::patch_response(json::Value /*root*/, const ResponseEpilogue& /*epilogue*/, JsonEditor& /*editor*/) const {}
void Format::write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const {
  for (const std::string& event : epilogue.stop_events) writer.write_event(event);
}
void Format::write_keep_alive(const ResponseEpilogue& /*epilogue*/, FrameWriter& writer) const {
  writer.write_keep_alive();
}
std::string Format::build_synthetic_response(const SyntheticResponse& /*synthetic*/) const { return "{}"; }
void Format::write_synthetic_stream(const SyntheticResponse& synthetic, FrameWriter& writer) const {
  writer.write_event(build_synthetic_response(synthetic));
}

std::string Format::build_error_body(const Refusal& refusal) const {
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":null,"code":"{}"}}}})",
                     json::quote_string(refusal.message), get_openai_error_type(get_http_status(refusal.reason)),
                     get_enum_name(refusal.reason));
}

void Format::write_stream_error(const Refusal& refusal, const ResponseEpilogue& /*epilogue*/,
                                FrameWriter& writer) const {
  writer.write_event(build_error_body(refusal));
}

const Format& get_format(Api api) {
  static const ChatFormat kChat;
  static const ResponsesFormat kResponses;
  static const MessagesFormat kMessages;
  static const GeminiFormat kGemini;
  static const CompletionsFormat kCompletions;
  static const EmbeddingsFormat kEmbeddings;
  switch (api) {
    case Api::responses: return kResponses;
    case Api::messages: return kMessages;
    case Api::gemini: return kGemini;
    case Api::completions: return kCompletions;
    case Api::embeddings: return kEmbeddings;
    default: return kChat;
  }
}

std::string copy_members(json::Value object, std::initializer_list<std::string_view> keys) {
  std::string members;
  for (const std::string_view key : keys) {
    if (const json::Value value = object[key]; value.is_present())
      members += fmt::format(R"("{}":{},)", key, value.get_raw());
  }
  return members;
}

void mark_last_text(json::Value content, std::string_view part_type, std::string_view member, JsonEditor& editor) {
  if (!content.get_raw_string().empty()) {
    editor.surround(content, fmt::format(R"([{{"type":"{}","text":)", part_type), fmt::format(",{}}}]", member));
    return;
  }
  json::Value last_text_part;
  for (const json::Value part : content) {
    if (part["type"].equals(part_type) && !part["text"].get_raw_string().empty()) last_text_part = part;
  }
  editor.append(last_text_part, std::string(member));
}

void set_nested_member(json::Value root, std::string_view key, std::string_view member, std::string json,
                       JsonEditor& editor) {
  if (const json::Value object = root[key]; object.is_object()) {
    editor.set(object, member, std::move(json));
    return;
  }
  editor.set(root, key, fmt::format(R"({{"{}":{}}})", member, json));
}

}  // namespace loopcurb::wire
