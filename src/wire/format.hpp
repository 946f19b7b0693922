#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format_traits.hpp"
#include "json_editor.hpp"
#include "loopcurb/core/provider_profile.hpp"
#include "loopcurb/core/refusal.hpp"
#include "loopcurb/core/request_edits.hpp"
#include "request_info_builder.hpp"
#include "response_parse_state.hpp"
#include "stream/frame_writer.hpp"

namespace loopcurb::wire {

struct EditContext {
  const RequestLayout& layout;
  const RequestInfo& request_info;
  const RequestEdits& edits;
  const ProviderProfile& profile;
  JsonEditor& editor;
};

/// The data needed to end a response after output was withheld.
struct ResponseEpilogue {
  struct ToolCallDisposition {
    const ToolCall* call = nullptr;
    std::int64_t choice_index = 0;
    bool is_forwarded = false;
  };

  std::vector<ToolCallDisposition> calls{};
  bool wrap_up = false;
  std::string note{};  // if not empty, the stop reason becomes a normal stop
  /// For streams: the buffered events as JSON, and the first unused client-side index.
  std::vector<std::string> text_end_events{};
  std::vector<std::string> stop_events{};
  std::string first_event{};
  std::int64_t next_index = 0;
  std::map<std::int64_t, std::int64_t> client_indexes{};  // maps provider indexes to client indexes

  /// Whether the stop reason of choice `choice_index` must be replaced with a normal stop.
  bool needs_normal_stop(std::int64_t choice_index) const;
};

/// The fields of a final response that loopcurb generates.
struct SyntheticResponse {
  std::string_view unique_id;
  std::string model;  // `model` and `text` are JSON string literals
  std::string text;
  std::int64_t unix_time = 0;
};

/// Parses and serializes the requests and responses of one API; contains no policy. A format without tool calls or
/// message history implements only the pure virtual methods.
class Format {
 public:
  explicit Format(const FormatTraits& traits = {}) : traits_(traits) {}
  virtual ~Format() = default;

  const FormatTraits& get_traits() const { return traits_; }

  virtual void inspect_request(json::Value root, RequestInfoBuilder& builder) const = 0;
  virtual void edit_request(const EditContext& context) const = 0;
  /// Parses one stream event or, if `is_buffered`, a complete response body.
  virtual void parse_response(json::Value root, bool is_buffered, ResponseParseState& state,
                              ParsedEvent& event) const = 0;

  /// For formats whose events can contain several parts: returns a copy of the event `root` that contains only `part`.
  virtual std::string extract_part(json::Value root, const ResponsePart& part) const;
  /// Removes `removed_parts` and the stop reason from the event `root`. Returns false if no content remains.
  virtual bool remove_parts(json::Value root, std::span<const ResponsePart> removed_parts, JsonEditor& editor) const;

  /// Appends `epilogue.note` and corrects the stop reason in a buffered response whose withheld parts are already
  /// erased.
  virtual void patch_response(json::Value root, const ResponseEpilogue& epilogue, JsonEditor& editor) const;
  virtual void write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const;
  /// Writes a no-op event. The default implementation writes the codec's keep-alive bytes.
  virtual void write_keep_alive(const ResponseEpilogue& epilogue, FrameWriter& writer) const;

  virtual std::string build_synthetic_response(const SyntheticResponse& synthetic) const;
  virtual void write_synthetic_stream(const SyntheticResponse& synthetic, FrameWriter& writer) const;

  /// The default implementations of these two methods use OpenAI's error format.
  virtual std::string build_error_body(const Refusal& refusal) const;
  virtual void write_stream_error(const Refusal& refusal, const ResponseEpilogue& epilogue, FrameWriter& writer) const;

 private:
  FormatTraits traits_;
};

const Format& get_format(Api api);

/// A parsed JSON text with its editor, for text that loopcurb has already validated or has generated.
class EditableJson {
 public:
  explicit EditableJson(std::string_view text) : text_(text), root_(document_.parse(text).value_or(json::Value())) {}
  EditableJson(const EditableJson&) = delete;
  EditableJson& operator=(const EditableJson&) = delete;

  json::Value get_root() const { return root_; }
  json::Value operator[](std::string_view key) const { return root_[key]; }
  std::string apply_edits() { return editor.apply(text_); }

  JsonEditor editor;

 private:
  std::string_view text_;
  json::Document document_;
  json::Value root_;
};

/// Returns `"key":value,` for each of `keys` that is present in `object`.
std::string copy_members(json::Value object, std::initializer_list<std::string_view> keys);

/// Anthropic's cache marker, which OpenRouter also accepts in Chat requests.
inline constexpr std::string_view kCacheMarker = R"("cache_control":{"type":"ephemeral"})";

/// Adds `member` to the last non-empty text part of `content`. A string `content` is first converted to a `part_type`
/// part.
void mark_last_text(json::Value content, std::string_view part_type, std::string_view member, JsonEditor& editor);

/// Sets `root[key][member]` to `json`, creating the object `root[key]` if necessary.
void set_nested_member(json::Value root, std::string_view key, std::string_view member, std::string json,
                       JsonEditor& editor);

}  // namespace loopcurb::wire
