#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "json.hpp"
#include "loopcurb/sim/agent.hpp"

namespace loopcurb::sim {

/// The client-side history of one conversation, in one API format.
class Transcript {
 public:
  static std::unique_ptr<Transcript> make(Format format);
  virtual ~Transcript() = default;

  void add_user_message(std::string_view text) { items_.push_back(make_user_message(text)); }
  virtual void add_tool_results(std::span<const ToolCall> calls, std::span<const std::string> results) = 0;
  HttpRequest make_request(const AgentOptions& options) const;
  /// Parses `step.body`, a status 200 response, into `step`. Appends a valid response to the history.
  void read_response(bool stream, Step& step);
  void compact(std::string_view summary);

 protected:
  /// Adds the format's path and headers to `request`, and returns the request body.
  virtual Json build_request(const AgentOptions& options, HttpRequest& request) const = 0;
  /// Assembles `events` into the equivalent buffered response. Like `accept_response`, throws on a missing or mistyped
  /// field.
  virtual Json assemble_response(std::span<const Json> events) = 0;
  /// Populates `step` from `response`, and returns the items to append to the history.
  virtual Json accept_response(const Json& response, Step& step) = 0;
  virtual Json make_user_message(std::string_view text) const { return {{"role", "user"}, {"content", text}}; }

  /// Records `rule` as the violation if `condition` is false and none is recorded yet.
  void check_rule(bool condition, std::string_view rule) {
    if (!condition && violation_.empty()) violation_ = rule;
  }
  /// Returns the id of the stored response to continue from, or an empty string.
  std::string_view get_previous_id(const AgentOptions& options) const {
    return options.provider_history ? previous_id_ : std::string_view();
  }
  /// Returns all items, or only those after the stored response if there is one.
  Json get_history(const AgentOptions& options) const;

  static std::string get_model(const AgentOptions& options, const char* default_model) {
    return options.model.empty() ? default_model : options.model;
  }
  static Json make_tool_schema();
  static Json make_output_schema();

  std::vector<Json> items_;

 private:
  std::vector<Json> parse_events(std::string_view body);

  std::string violation_;
  std::string previous_id_;
  std::size_t response_start_ = 0;  // range of the latest response in `items_`
  std::size_t response_end_ = 0;
};

std::unique_ptr<Transcript> make_chat_transcript();
std::unique_ptr<Transcript> make_responses_transcript();
std::unique_ptr<Transcript> make_anthropic_transcript();
std::unique_ptr<Transcript> make_gemini_transcript();

/// Returns the error message in `body`, in any format's error schema, or else `body` itself.
std::string parse_error_message(std::string_view body);

}  // namespace loopcurb::sim
