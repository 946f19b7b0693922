#pragma once

#include "message.hpp"
#include "origin.hpp"

namespace loopcurb::net {

/// A connection to an origin.
class ClientConnection {
 public:
  /// Returns the current event loop's most recently used open connection to `origin`, or null.
  static std::unique_ptr<ClientConnection> acquire_idle(const OriginImpl& origin);
  /// Pools `connection`, whose last exchange must be complete, for `kPoolIdleTimeout`.
  static void release_to_pool(const OriginImpl& origin, std::unique_ptr<ClientConnection> connection);

  Task<NetworkResult<>> connect(const OriginImpl& origin);
  /// Aborts the pending operation and closes the socket.
  void cancel();

  /// Reads until the head of a final (non-1xx) response is complete or malformed.
  IoStatus read_head(bool skip_body);

  Socket socket;
  ReadBuffer read_buffer;
  std::unique_ptr<MessageReader> reader = MessageReader::make_response_reader();
  bool has_response_bytes = false;  // for the current request
  std::string request_head;
  std::vector<std::string_view> request_chunks;

 private:
  Task<Result<>> connect_tcp(const OriginImpl& origin, Deadline deadline);
  Task<Result<>> open_tunnel(const OriginImpl& origin, Deadline deadline);
  Task<Result<>> run_until_complete(std::function<IoStatus()> step, Deadline deadline);

  std::optional<AsyncEvent> resolved_event_;
  bool cancelled_ = false;
};

}  // namespace loopcurb::net
