#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "loopcurb/core/refusal.hpp"
#include "loopcurb/core/response_info.hpp"
#include "loopcurb/wire/endpoint.hpp"

namespace loopcurb::wire {

/// Decides which tool calls of a response are forwarded to the client.
class ToolCallFilter {
 public:
  virtual ~ToolCallFilter() = default;

  /// Called before the arguments are complete. Returns true if `tool_call` can be forwarded without buffering.
  virtual bool is_allowed_by_name(const ToolCall& tool_call) = 0;
  /// Called when `tool_call` is complete. `ToolAction::ask` buffers it until `ResponseProcessor::finalize_response`.
  virtual ToolAction evaluate_call(const ToolCall& tool_call) = 0;
};

/// Returns the framing of a successful response whose `Content-Type` header is `content_type`.
Framing detect_framing(const Endpoint& endpoint, bool stream_requested, std::string_view content_type);

struct ResponseOptions {
  Api api = Api::chat;
  Framing framing = Framing::buffered;
  bool hide_usage = false;                // the client did not request the usage chunk
  ToolCallFilter* tool_filter = nullptr;  // must outlive the processor
  /// A note will be appended to the response, whose prompt contains a message that the client did not send.
  bool wrap_up = false;
};

/// Meters a successful response and buffers the parts that must not reach the client yet. It performs no I/O: it takes
/// the upstream bytes in chunks of any size, and appends the bytes for the client to `out`.
class ResponseProcessor {
 public:
  explicit ResponseProcessor(const ResponseOptions& options);
  ~ResponseProcessor();
  ResponseProcessor(const ResponseProcessor&) = delete;
  ResponseProcessor& operator=(const ResponseProcessor&) = delete;

  /// For streamed responses. Call `end_stream` when the upstream has ended the stream without an error.
  void process_chunk(std::string_view chunk, std::string& out);
  void end_stream(std::string& out);
  /// Appends bytes that carry no event, to keep the connection open while the upstream is silent.
  void write_idle_keep_alive(std::string& out);
  /// For buffered responses. `body` must outlive the processor, and is forwarded unchanged unless
  /// `has_buffered_output`.
  void process_buffered_body(std::string_view body);

  const ResponseInfo& get_response_info() const;
  /// Whether the final event of the stream has been parsed.
  bool is_finished() const;
  /// Whether the response cannot be filtered or an event exceeds the size limit. No further output is produced.
  bool has_parse_error() const;

  /// Returns the filter's decision for `ResponseInfo::tool_calls[call_index]`.
  ToolAction get_action(std::size_t call_index) const;
  /// Whether output was withheld. If so, the response must be ended with `finalize_response` or `write_stream_error`.
  bool has_buffered_output() const;
  /// Writes a no-op event to a stream that is waiting for `finalize_response`.
  void write_keep_alive(std::string& out);
  /// Forwards the buffered tool calls in `approved_calls`, discards the others, and ends the response. A non-empty
  /// `note` is appended to the text, and the stop reason becomes a normal stop.
  void finalize_response(std::span<const std::size_t> approved_calls, std::string_view note, std::string& out);
  /// Ends a stream with the format's error event for `refusal`.
  void write_stream_error(const Refusal& refusal, std::string& out);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace loopcurb::wire
