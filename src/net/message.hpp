#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "read_buffer.hpp"

namespace loopcurb::net {

inline constexpr std::size_t kMaxHeadBytes = std::size_t{64} << 10U;

struct MessageHead {
  std::string method;
  std::string target;
  int status = 0;
  Headers headers;
  std::optional<std::uint64_t> content_length;
  bool http_1_1 = true;
  bool keep_alive = false;
  bool expects_continue = false;
};

/// Parses the consecutive HTTP/1 messages of one connection.
class MessageReader {
 public:
  enum class State : std::uint8_t { head, body, done, head_too_large, malformed };

  static std::unique_ptr<MessageReader> make_request_reader();
  static std::unique_ptr<MessageReader> make_response_reader();
  virtual ~MessageReader() = default;

  /// Resets the parser for a new message. Set `skip_body` for responses to HEAD and CONNECT.
  virtual void start(bool skip_body) = 0;
  virtual void read_head(ReadBuffer& read_buffer) = 0;
  /// Consumes the body bytes in `read_buffer`, removes chunk framing in place, and returns them.
  virtual std::string_view read_body(ReadBuffer& read_buffer) = 0;

  /// The unread size of a body of known length. The caller may read those bytes itself and report them with `advance`.
  std::optional<std::uint64_t> get_remaining_bytes() const { return remaining_bytes_; }
  void advance(std::uint64_t size) {
    *remaining_bytes_ -= size;
    if (*remaining_bytes_ == 0) state_ = State::done;
  }
  /// Reports that the peer closed the connection, which completes a body that has no other framing.
  void handle_eof() {
    if (state_ == State::body && ends_at_eof_) state_ = State::done;
  }

  State get_state() const { return state_; }
  /// For a malformed message, contains the part that was parsed.
  const MessageHead& get_head() const { return head_; }

 protected:
  State state_ = State::head;
  MessageHead head_;
  std::optional<std::uint64_t> remaining_bytes_;
  bool ends_at_eof_ = false;
};

void append_status_line(std::string& out, int status);
/// Appends `headers`, except the framing and connection headers, which each hop writes itself.
void append_request_fields(std::string& out, const Headers& headers);
void append_response_fields(std::string& out, const Headers& headers);
void append_content_length(std::string& out, std::uint64_t length);

}  // namespace loopcurb::net
