#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/core/result.hpp"
#include "loopcurb/net/loop.hpp"

namespace loopcurb::net {

struct OriginOptions {
  std::string url{};
  std::string ca_file{};  // trusted in addition to the system's CA certificates
  Duration connect_timeout = std::chrono::seconds(10);
  Duration idle_timeout = std::chrono::minutes(15);  // maximum time without progress while sending or reading
  Duration total_timeout = std::chrono::hours(6);    // bounds a slow or endless response
};

/// A remote server and its connection settings: TLS, `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. Immutable and
/// thread-safe. Origins made from equal options share pooled connections.
class Origin {
 public:
  static Result<std::shared_ptr<const Origin>> make(const OriginOptions& options);
  virtual ~Origin() = default;

  /// The host, with the port unless it is the scheme's default.
  virtual std::string_view get_authority() const = 0;
  /// The URL's path and query, not decoded.
  virtual std::string_view get_target() const = 0;
};

struct NetworkError {
  enum class Kind : std::uint8_t { unreachable, aborted, timed_out, cancelled };

  Kind kind = Kind::aborted;
  /// The entire request was sent, so the server may have processed it.
  bool delivered = false;
  std::string cause{};  // human-readable; never contains the target or a header
};

template <class T = void>
using NetworkResult = std::expected<T, NetworkError>;

struct ClientRequest {
  std::string_view method;
  std::string_view target;
  /// Host, Content-Length, Transfer-Encoding, Connection, Keep-Alive and Expect are ignored; the client writes its own
  /// framing.
  const Headers& headers;
  std::span<const std::string_view> body{};
};

/// One request to an origin, on the current event loop. On destruction, the connection returns to the pool if the
/// response was read completely, and is closed otherwise. A request is never resent if the server may have read it.
class ClientExchange {
 public:
  explicit ClientExchange(std::shared_ptr<const Origin> origin);
  ~ClientExchange();
  ClientExchange(const ClientExchange&) = delete;
  ClientExchange& operator=(const ClientExchange&) = delete;

  /// Connects or reuses a pooled connection, sends `request`, and reads the response head. Succeeds also if the server
  /// responds before it has read the entire request.
  Task<NetworkResult<>> send(const ClientRequest& request);

  int get_status() const;
  const Headers& get_headers() const;
  std::optional<std::uint64_t> get_content_length() const;

  /// Returns the body bytes of one socket read, without chunk framing, valid until the next call. The result may be
  /// empty when `is_done`. A truncated body is an error.
  /// Also returns empty if nothing arrives within `timeout`; that time still counts toward `idle_timeout`.
  Task<NetworkResult<std::string_view>> read_some(Duration timeout = Duration::max());
  /// Whether `read_some` would return without waiting.
  bool is_ready() const;
  bool is_done() const;

  /// Closes the connection. The pending operation and all later ones fail with `Kind::cancelled`.
  void cancel();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

struct Response {
  int status = 0;
  Headers headers{};
  std::string body{};
};

inline constexpr std::size_t kDefaultMaxResponseBytes = std::size_t{64} << 20U;

/// Sends a request and buffers a response of at most `max_bytes`. Not for the hot path.
Task<NetworkResult<Response>> fetch(std::shared_ptr<const Origin> origin, std::string method, std::string target,
                                    Headers headers, std::string body,
                                    std::size_t max_bytes = kDefaultMaxResponseBytes);

/// `fetch` for callers without an event loop, such as the command line and tests.
NetworkResult<Response> fetch_blocking(std::shared_ptr<const Origin> origin, std::string method, std::string target,
                                       Headers headers = {}, std::string body = {},
                                       std::size_t max_bytes = kDefaultMaxResponseBytes);

}  // namespace loopcurb::net
