#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "json.hpp"
#include "provider/call.hpp"

namespace loopcurb::sim {

using Events = std::vector<std::string>;

/// The capacity in bytes of each store of history for later calls to continue from.
inline constexpr std::size_t kMaxStoredBytes = std::size_t{32} << 20U;

/// The server side of one API format.
class ProviderFormat {
 public:
  virtual ~ProviderFormat() = default;

  /// Populates `call` from `body`, and sets `call.error` if a real provider would reject it. Throws on a mistyped
  /// field.
  virtual void parse_request(const Json& body, Call& call) = 0;
  virtual Json make_response_body(const Call& call, const Completion& completion) const = 0;
  virtual Events make_events(const Call& call, const Completion& completion) const = 0;
  virtual Json make_error_body(const ApiError& error) const = 0;

  /// Stores the request and its completion, so that a later call can continue from them.
  virtual void store_completion(const Call& /*call*/, const Completion& /*completion*/) {}
  /// Handles a request for a stored object. Returns a body or events, or `nullopt` if the object does not exist.
  virtual std::optional<Events> handle_storage_request(std::string_view /*method*/, std::string_view /*path*/,
                                                       bool /*stream*/, Time /*now*/) {
    return std::nullopt;
  }
};

std::unique_ptr<ProviderFormat> make_chat_format();
std::unique_ptr<ProviderFormat> make_responses_format();
std::unique_ptr<ProviderFormat> make_anthropic_format();
std::unique_ptr<ProviderFormat> make_gemini_format();

/// Formats an SSE event whose name is the `type` field of `data`.
inline std::string format_typed_event(const Json& data) {
  return "event: " + get_string(data, "type") + "\ndata: " + dump_json(data) + "\n\n";
}

inline std::optional<std::int64_t> get_integer(const Json& object, auto... keys) {
  const Json& value = get_field(object, keys...);
  return value.is_null() ? std::nullopt : std::optional(value.get<std::int64_t>());
}

// Shared by the two OpenAI formats.

Json make_openai_error(const ApiError& error);
/// Appends a message's `content`, a string or an array of parts, to `call.prompt`.
void read_openai_content(const Json& content, const Block& block, Call& call);
/// Reads the tools, `tool_choice` and the cache options.
void read_openai_settings(const Json& body, Call& call);
Kind parse_role(const std::string& role, Call& call);

}  // namespace loopcurb::sim
