#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "json.hpp"
#include "loopcurb/core/response_info.hpp"

namespace loopcurb::wire {

/// A part of an event or of a buffered response that may have to be withheld or renumbered.
struct ResponsePart {
  enum class Kind : std::uint8_t {
    other,
    text_end,  // ends a text block, to which a note can still be appended
    thinking,  // its signature covers all preceding content
    tool,
    embedded_tool_call,  // a complete tool call that cannot be removed from its event
  };

  Kind kind = Kind::other;
  std::size_t call_index = 0;  // for tool calls: the index in `ResponseInfo::tool_calls`
  bool completes_call = false;
  std::int64_t choice_index = 0;
  json::Value index{};  // the part's index field, if the format has one
  /// The part's location in the event; absent if the part is the entire event.
  json::Value container{};
  json::Value element{};
  json::Value signature{};  // a member that the first tool call of a turn must carry
};

/// The format-independent description of one event or of a buffered response.
struct ParsedEvent {
  std::vector<ResponsePart> parts{};
  bool has_stop_reason = false;  // contains the stop reason of the response or of one choice
  bool is_trailer = false;       // must follow the stop reason
  bool is_last = false;          // ends the stream
  bool is_usage_only = false;
  std::int64_t choice_index = -1;  // the choice that stops, or -1 for all
};

/// The state that a format accumulates while it parses one response.
class ResponseParseState {
 public:
  /// An indexed content block or tool call, which later events reference by `index`.
  struct Slot {
    std::int64_t choice_index = 0;
    std::int64_t index = 0;
    ResponsePart::Kind kind = ResponsePart::Kind::other;
    std::size_t call_index = 0;
    bool is_text = false;
    bool is_done = false;
  };

  static constexpr std::size_t kMaxSlots = 4096;

  explicit ResponseParseState(std::size_t max_argument_bytes) : max_argument_bytes_(max_argument_bytes) {}

  ResponseInfo response;
  bool has_text = false;
  bool overflowed = false;  // the number of slots or tool calls exceeds `kMaxSlots`

  /// Stores the first non-empty `id` and `model`.
  void set_id_and_model(json::Value id, json::Value model);
  /// Counts generated output: text, thinking or tool arguments.
  void count_output(json::Value text);
  void count_text(json::Value text);

  std::size_t add_call(ToolCall tool_call);
  void add_arguments(std::size_t call_index, std::string_view fragment);
  /// Appends the decoded text of a string `fragment`, or the raw JSON of any other value.
  void add_arguments(std::size_t call_index, json::Value fragment);

  Slot* find_slot(std::int64_t choice_index, std::int64_t index);
  Slot& add_slot(const Slot& slot);

 private:
  std::size_t max_argument_bytes_;
  std::vector<Slot> slots_;
};

/// Sets `count` if `value` is a valid count: the latest reported value of each field replaces the earlier ones.
inline void update_count(std::int64_t& count, json::Value value) { count = value.get_count().value_or(count); }

void update_service_tier(json::Value name, ResponseInfo& response);
ServiceTier parse_service_tier(json::Value name);

/// Reads the cost of the call, if the provider states it in `usage`.
void parse_stated_cost(json::Value usage, ResponseInfo& response);

}  // namespace loopcurb::wire
