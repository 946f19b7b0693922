#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/core/result.hpp"
#include "loopcurb/net/loop.hpp"

namespace loopcurb::net {

/// Spare capacity after the end of each body that this module reads, so that a SIMD parser can read it in place.
inline constexpr std::size_t kBodyPadding = 64;

enum class BodyError : std::uint8_t {
  too_large,
  malformed,   // ambiguous or invalid framing
  timed_out,   // the client sends too slowly
  overloaded,  // timed out waiting for memory under `max_buffered_bytes`
  disconnected,
};

/// One HTTP/1.1 request and its response. The server writes its own framing: it ignores Content-Length,
/// Transfer-Encoding, Connection and Keep-Alive in the response headers, except that the response to a HEAD request
/// keeps the given Content-Length.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual std::string_view get_method() const = 0;
  virtual std::string_view get_target() const = 0;
  virtual const Headers& get_headers() const = 0;

  /// Reads the request body without chunk framing, and handles `Expect: 100-continue`. A handler may respond without
  /// calling it.
  virtual Task<std::expected<void, BodyError>> read_body(std::string& body, std::size_t max_bytes) = 0;
  /// Reports that the handler has freed the body before the end of the exchange, so other requests can use its share of
  /// `max_buffered_bytes`.
  virtual void release_body() = 0;

  /// Sends a complete response in one write. Like the other writes, returns false on disconnection or `write_timeout`.
  virtual Task<bool> send_response(int status, const Headers& headers, std::string_view body) = 0;

  /// Starts a streamed response, chunked unless `length` is given. The head is sent with the first write.
  virtual void begin_response(int status, const Headers& headers,
                              std::optional<std::uint64_t> length = std::nullopt) = 0;
  /// Completes when the socket has accepted all of `chunk`. An empty `chunk` sends only the head.
  virtual Task<bool> write(std::string_view chunk) = 0;
  /// Ends a streamed response. If the handler returns without calling it, the connection is closed, so that a truncated
  /// response never looks complete.
  virtual Task<bool> finish_response(std::string_view last_chunk = {}) = 0;

  /// Once the body is read, a disconnection is detected immediately. `callback` runs on the event loop, at most once,
  /// and is cleared when the handler returns.
  virtual bool is_disconnected() const = 0;
  virtual void set_disconnect_callback(std::function<void()> callback) = 0;
};

using Handler = std::function<Task<>(Exchange&)>;

struct ServerOptions {
  std::string host = "127.0.0.1";
  std::uint16_t port = 0;   // 0 selects a free port
  std::string cert_file{};  // with `key_file`, enables TLS
  std::string key_file{};
  /// Limit on the total size of buffered request bodies; further large bodies wait. A single body is always admitted.
  std::size_t max_buffered_bytes = std::size_t{512} << 20U;
  /// Bounds reading the request head, each pause in the body, and the body's wait for memory.
  Duration read_timeout = std::chrono::seconds(30);
  Duration write_timeout = std::chrono::seconds(60);  // while the client reads none of the response
  Duration idle_timeout = std::chrono::minutes(5);    // between requests
};

class Server {
 public:
  /// Binds immediately and distributes connections round-robin over `loops`, which must outlive the server.
  static Result<std::unique_ptr<Server>> listen(const ServerOptions& options, std::span<EventLoop* const> loops,
                                                Handler handler);
  /// Disconnects all clients and blocks until every handler has returned. Must not run on one of the server's loops.
  virtual ~Server() = default;

  virtual std::uint16_t get_port() const = 0;

  /// Stops accepting, closes idle connections, and blocks until all open exchanges have ended or `grace_period`
  /// expires.
  virtual void drain(Duration grace_period) = 0;
};

/// Whether `host`, a name or an IP address with or without brackets, always refers to the local machine.
bool is_loopback(std::string_view host);

}  // namespace loopcurb::net
