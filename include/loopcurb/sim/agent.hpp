#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/sim/model.hpp"

namespace loopcurb::sim {

struct Tool {
  std::string name{};
  std::function<std::string(const ToolCall&)> handler{};  // if empty, the result is "Result for " and the arguments
};

struct AgentOptions {
  /// Base URL without the API path, such as `provider.get_url()` or `proxy_url + "/t/support/openai"`.
  std::string url{};
  Format format = Format::chat;
  bool stream = false;
  /// Uses `previous_response_id` on Responses and threads on Anthropic. Other formats always send the full history.
  bool provider_history = false;
  std::string model{};  // default: gpt-6.2-sol, claude-sonnet-5-6 or gemini-3.8-flash
  std::string system{};
  std::vector<Tool> tools{{"lookup"}};
  std::optional<std::int64_t> max_output_tokens{};  // required by Anthropic, where the default is 4096
  bool thinking = false;
  bool json_output = false;  // requests output that matches a JSON schema
  std::string extra_body{};  // JSON merge patch applied to each request body
  std::string api_key = "sim-key";
  Headers headers{};
  int max_retries = 0;  // for status 429 or 5xx; honours Retry-After
  int max_calls = 200;  // per turn
  std::string ca_file{};
};

enum class StopReason : std::uint8_t {
  end,
  tools,    // tool calls were requested; on a `Turn`, `max_calls` was reached
  length,   // the output cap was reached
  refused,  // an error status, or an error event in the stream
  invalid,  // the response is missing, truncated or violates the format
};

constexpr auto get_enum_names(StopReason /*unused*/) {
  return std::to_array<std::string_view>({"end", "tools", "length", "refused", "invalid"});
}

/// One request and its response.
struct Step {
  std::string request_body{};
  int status = 0;
  Headers headers{};
  std::string body{};

  StopReason stop_reason = StopReason::invalid;
  std::string error{};  // the server's message if `refused`; the violation if `invalid`
  std::string id{};
  std::string thinking{};
  std::string text{};
  std::vector<ToolCall> tool_calls{};
};

/// The steps that one user message caused. The inherited fields are those of the last step.
struct Turn : Step {
  std::vector<Step> steps{};
  std::vector<ToolCall> executed_tool_calls{};

  std::string_view get_header(std::string_view name) const { return headers.get(name); }
};

/// Formats the value for a test failure message.
std::ostream& operator<<(std::ostream& out, StopReason reason);
std::ostream& operator<<(std::ostream& out, const Turn& turn);

/// A client for one conversation. Like a real SDK, it echoes ids, thinking and signatures. A response with out-of-order
/// events, non-contiguous indexes or a stop reason that contradicts its content is `StopReason::invalid`.
///
///     sim::Provider provider;
///     sim::Agent agent({.url = provider.get_url(), .format = sim::Format::anthropic, .stream = true});
///     EXPECT_EQ(agent.run_turn("steps=3").text, "Done after 3 steps.");
class Agent {
 public:
  explicit Agent(AgentOptions options);
  ~Agent();
  Agent(Agent&& other) noexcept;
  Agent& operator=(Agent&& other) noexcept;

  /// Sends `text` as a user message and runs the tool loop until it ends. For concurrency, use one agent per thread or
  /// `run_turns_concurrently`.
  Turn run_turn(std::string_view text);

  /// Changes apply from the next call, and a tool handler may make them. `url` and `format` cannot change.
  AgentOptions& get_options();
  /// From the next call, `summary` replaces the history before the latest response. A tool handler may call this.
  void compact(std::string summary);

 private:
  friend std::vector<Turn> run_turns_concurrently(std::span<Agent> agents, std::string_view text);
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Runs one turn of each of `agents` concurrently, on one thread.
std::vector<Turn> run_turns_concurrently(std::span<Agent> agents, std::string_view text);

struct HttpRequest {
  std::string target{};  // the API path, to append to the path of `AgentOptions::url`
  Headers headers{};
  std::string body{};
};

/// Returns the request that a new agent would POST for the user message `text`.
HttpRequest make_first_request(const AgentOptions& options, std::string_view text);

/// Parses and validates the `body` of a status 200 response, as an agent does.
Step parse_response(Format format, bool stream, std::string_view body);

}  // namespace loopcurb::sim
