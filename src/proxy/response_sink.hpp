#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/net/loop.hpp"

namespace loopcurb::proxy {

/// The destination of one call's response, which is all that the pipeline knows of the client's transport. The
/// operations that return a bool return false once the client has disconnected.
class ResponseSink {
 public:
  virtual ~ResponseSink() = default;

  virtual net::Task<bool> send_response(int status, const Headers& headers, std::string_view body) = 0;

  /// Starts a response in chunks. The head is sent with the first chunk, which may be empty.
  virtual void begin_response(int status, const Headers& headers, std::optional<std::uint64_t> content_length) = 0;
  virtual net::Task<bool> write_chunk(std::string_view chunk) = 0;
  /// A response that is begun and never finished reaches the client as truncated.
  virtual net::Task<bool> finish_response(std::string_view last_chunk) = 0;
};

}  // namespace loopcurb::proxy
