#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/enum_names.hpp"
#include "loopcurb/core/headers.hpp"
#include "loopcurb/core/time.hpp"

/// A simulated provider and simulated agents, for the demo, the tests and the benchmark. They share no parsing code
/// with the proxy, so each implementation checks the other.
namespace loopcurb::sim {

enum class Format : std::uint8_t { chat, responses, anthropic, gemini };

constexpr auto get_enum_names(Format /*unused*/) {
  return std::to_array<std::string_view>({"chat", "responses", "anthropic", "gemini"});
}

inline constexpr std::array kFormats{Format::chat, Format::responses, Format::anthropic, Format::gemini};

/// Returns the name of the built-in upstream that serves `format`.
constexpr std::string_view get_upstream_name(Format format) {
  return format == Format::chat || format == Format::responses ? "openai" : get_enum_name(format);
}

/// One element of a prompt. Four bytes count as one token.
struct Block {
  enum class Kind : std::uint8_t { tool, system, user, thinking, assistant, tool_call, tool_result };

  Kind kind = Kind::user;
  std::string text{};  // also holds a tool's definition or a tool call's arguments
  std::string name{};  // the tool's name
  std::string call_id{};
  std::optional<Duration> cache_ttl{};  // set by a cache marker
};

/// A request in format-independent form: the input to a `Script`.
struct Request {
  Format format = Format::chat;
  std::string target{};
  Headers headers{};
  std::string body{};

  std::string model{};
  bool stream = false;
  /// The tools, the system prompt and the history, in that order. Includes history stored at the provider.
  std::vector<Block> prompt{};
  bool tools_forbidden = false;  // by `tool_choice` or its equivalent
  std::string json_schema{};     // `{}` for any JSON; empty for plain text
  bool thinking = false;
  std::optional<std::int64_t> max_output_tokens{};

  std::vector<std::string> get_tool_names() const;
  /// Returns the last human message. Skips program-generated text: a wrap-up request, or text that starts with `<` or
  /// `[`.
  std::string_view get_user_text() const;
  /// Counts the model responses with tool calls since the last human message.
  int count_steps() const;
  /// Returns whether the text after the last model output contains "answer now".
  bool has_wrap_up_request() const;
  bool contains_text(std::string_view text) const;
};

/// On Responses, `arguments` that are a single JSON string make this a custom tool call.
struct ToolCall {
  std::string name{};
  std::string arguments = "{}";  // sent verbatim where the format allows, so may be malformed
  std::string id{};              // assigned by the provider
};

inline constexpr std::int64_t kFullOutputCap = std::numeric_limits<std::int64_t>::max();

/// The content of a response, and the timing and faults of its transmission.
struct ResponsePlan {
  std::string thinking{};
  std::string text{};
  std::vector<ToolCall> tool_calls{};
  /// Overrides the billed size of the content. If it exceeds the output cap, the response stops for length and has no
  /// tool calls.
  std::optional<std::int64_t> output_tokens{};
  std::int64_t added_input_tokens = 0;  // billed in addition to the prompt, as for a hosted tool

  int text_event_count = 3;
  bool interleave = false;    // OpenAI: alternates the calls' argument deltas. Gemini: one chunk per call
  Duration delay{};           // before the head; for a background response, until completion
  Duration event_interval{};  // if zero, the stream is sent in one write

  int status = 200;  // any other status returns the format's error body and is not billed
  std::string error_code{};
  Headers headers{};

  /// Event counts at which to inject a fault; 0 is before the head. For a buffered response, 1 is half of the body.
  std::optional<int> disconnect_after{};  // closes the connection
  std::optional<int> stall_after{};       // sends nothing until `Provider::resume_stalled`
};

/// Runs on the provider's thread, one request at a time.
using Script = std::function<ResponsePlan(const Request&)>;

/// The default script. Reads directives from the `X-Sim` header, or else from the last human message. With no
/// directives it responds "Done after 0 steps.". It adds thinking if the request enables it, and follows the request's
/// JSON schema if there is one.
///
///     steps=N         call a tool in N consecutive steps, then respond "Done after N steps."
///     forever         call tools until a wrap-up request or until tools are forbidden: "Stopped after N steps."
///     stubborn        call tools even after that
///     call=NAME:JSON  the tool call, for one step by default; several are made in parallel. `:JSON` is optional, and
///                     `$step` in it counts from 1. The default is the first tool offered, with {"key":"k$step"}
///     same            fix `$step` at 1, so that each step makes an identical call
///     talk, think     emit text, or thinking, before the tool calls
///     tokens=N        bill N output tokens; `tokens=max` bills the full output cap
///     added=N         bill N input tokens that are not in the request
///     events=N        respond with N words, one per event
///     interleave, delay=MS, status=N    set the `ResponsePlan` member of that name
///     pace=MS, cut=N, stall=N           set `event_interval`, `disconnect_after` and `stall_after`
ResponsePlan follow_directives(const Request& request);

}  // namespace loopcurb::sim
