#pragma once

#include <string_view>

namespace loopcurb::wire {

/// The facts about a format that the shared code needs, so that it never compares an `Api`.
struct FormatTraits {
  /// Each event has a `type` member, which is also the name of its frame, and may have a `sequence_number`.
  bool has_typed_events = false;
  /// An event with a stop reason may also carry content, so it must be split instead of buffered as a unit.
  bool has_content_in_stop_event = false;
  /// A `[DONE]` event marks the response as complete, even if no stop reason preceded it.
  bool is_complete_at_done_event = true;
  /// A tool result is a JSON object, instead of a string or an array of parts.
  bool has_object_tool_results = false;
  /// Ends each server-sent event that loopcurb encodes.
  std::string_view sse_delimiter = "\n\n";
  /// Starts the ID by which a later call references a synthetic response.
  std::string_view response_id_prefix = "msg";
};

}  // namespace loopcurb::wire
