#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "format.hpp"
#include "loopcurb/wire/response_processor.hpp"

namespace loopcurb::wire {

/// Buffers or removes parts of a response and keeps the remaining output well-formed. Implements both the tool gate and
/// the wrap-up, for every format.
class ResponseFilter {
 public:
  ResponseFilter(const ResponseOptions& options, ResponseParseState& parse_state, FrameWriter& writer);

  /// Filters one stream event; `event` is the result of `Format::parse_response` for `root`.
  void filter_event(const Frame& frame, json::Value root, const ParsedEvent& event);
  /// Filters a buffered response; `event` is the result of `Format::parse_response`.
  void filter_buffered_response(const ParsedEvent& event);

  ToolAction get_action(std::size_t call_index) const {
    return call_index < calls_.size() ? calls_[call_index].action : ToolAction::deny;
  }
  bool has_buffered_output() const;
  /// Whether a part that must not be forwarded could not be removed, or a buffer limit was exceeded.
  bool has_failed() const { return failed_; }

  void write_keep_alive();
  void finalize_stream(std::span<const std::size_t> approved_calls, std::string_view note);
  std::string finalize_buffered_response(std::string_view body, std::span<const std::size_t> approved_calls,
                                         std::string_view note);
  void write_stream_error(const Refusal& refusal);

 private:
  struct ToolCallState {
    bool decided = false;
    bool evaluated = false;               // the decision included the arguments
    ToolAction action = ToolAction::ask;  // a call is buffered until it is decided
    std::int64_t choice_index = 0;
    std::size_t name_bytes = 0;  // length of the name when it was last checked
    std::vector<std::string> buffered_events{};
  };

  /// Maps the provider's part indexes to the client's, for one choice.
  struct IndexMapping {
    std::map<std::int64_t, std::int64_t> client_indexes{};
    std::int64_t next_index = 0;
    bool shifted = false;
  };

  void check_event(const ParsedEvent& event);
  void check_tool_call(const ResponsePart& part);
  void evaluate_call(std::size_t call_index);
  void release_call(std::size_t call_index);
  bool is_withheld(const ResponsePart& part) const;
  void withhold_part(json::Value root, const ResponsePart& part);
  void adjust_forwarded_part(const ResponsePart& part, JsonEditor& editor);
  void save_orphaned_signature(const ResponsePart& part);
  void flush_text_end_events();
  void buffer_event(std::vector<std::string>& buffer, std::string json);
  void resolve_tool_calls(std::span<const std::size_t> approved_calls, std::string_view note);

  ResponseOptions options_;
  const Format& format_;
  ResponseParseState& parse_state_;
  FrameWriter& writer_;
  std::vector<ToolCallState> calls_;
  std::map<std::int64_t, IndexMapping> index_mappings_;
  std::map<std::int64_t, bool> thinking_dropped_;
  std::string orphaned_signature_;  // from a withheld call; moved to the first forwarded call
  bool has_forwarded_call_ = false;
  bool reordered_ = false;
  ResponseEpilogue epilogue_;
  std::size_t buffered_bytes_ = 0;
  bool failed_ = false;
};

}  // namespace loopcurb::wire
