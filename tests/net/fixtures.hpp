#pragma once

#include <gmock/gmock.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <atomic>
#include <future>
#include <stdexcept>

#include "address.hpp"
#include "event_loop.hpp"
#include "loopcurb/net/client.hpp"
#include "loopcurb/net/server.hpp"
#include "support/child_process.hpp"
#include "support/redis_server.hpp"

namespace loopcurb::net {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

/// Throws if `result` has a value, for which `error()` would be undefined behaviour.
template <class Value, class Error>
Error get_error(const std::expected<Value, Error>& result) {
  if (result) throw std::logic_error("expected an error, but the operation succeeded");
  return result.error();
}

inline FileDescriptor make_blocking_socket() {
  FileDescriptor fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval timeout{.tv_sec = 60};
  const int enabled = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof(enabled));
  return fd;
}

/// One end of a blocking TCP connection, for writing and reading exact bytes.
class RawConnection {
 public:
  explicit RawConnection(FileDescriptor fd = make_blocking_socket()) : fd_(std::move(fd)) {}
  explicit RawConnection(std::uint16_t port) : RawConnection() { EXPECT_TRUE(connect(port)); }

  bool connect(std::uint16_t port) {
    const sockaddr_in address = make_loopback_address(port);
    return ::connect(fd_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
  }

  bool send(std::string_view bytes) const {
    return ::send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  /// Reads up to and including `delimiter`, or until the connection ends.
  std::string read_until(std::string_view delimiter) {
    while (!unread_.contains(delimiter) && receive() > 0) {
    }
    const std::size_t size = unread_.contains(delimiter) ? unread_.find(delimiter) + delimiter.size() : unread_.size();
    std::string text = unread_.substr(0, size);
    unread_.erase(0, size);
    return text;
  }

  std::string read_head() { return read_until("\r\n\r\n"); }

  /// The result ends with "[reset]" or "[still open]" unless the peer closed the connection normally.
  std::string read_to_end() {
    ssize_t size = 1;
    while (size > 0) size = receive();
    if (size < 0) unread_ += errno == EAGAIN ? "[still open]" : "[reset]";
    return std::exchange(unread_, {});
  }

  void close() { fd_ = FileDescriptor(); }
  void shutdown_write() const { ::shutdown(fd_.get(), SHUT_WR); }

  /// Forwards received bytes to `other` until the connection ends.
  void relay_to(const RawConnection& other) {
    while (receive() > 0) other.send(std::exchange(unread_, {}));
    other.shutdown_write();
  }

 private:
  ssize_t receive() {
    std::array<char, 65536> buffer;
    const ssize_t size = ::recv(fd_.get(), buffer.data(), buffer.size(), 0);
    if (size > 0) unread_.append(buffer.data(), static_cast<std::size_t>(size));
    return size;
  }

  FileDescriptor fd_;
  std::string unread_;
};

/// A listening socket whose connections the test drives byte by byte.
class RawServer {
 public:
  RawServer() { ::listen(fd_.get(), 16); }

  RawConnection accept() const {
    return RawConnection(FileDescriptor(::accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  }
  bool has_pending_connection() const {
    pollfd poll_entry{.fd = fd_.get(), .events = POLLIN};
    return ::poll(&poll_entry, 1, 0) == 1;
  }
  std::uint16_t get_port() const { return port_; }
  std::string get_url() const { return "http://127.0.0.1:" + std::to_string(port_); }

 private:
  FileDescriptor fd_ = make_blocking_socket();
  std::uint16_t port_ = bind_free_port(fd_.get());
};

template <class T>
Task<> fulfill_promise(Task<T> task, std::promise<T> promise) {
  promise.set_value(co_await std::move(task));
}

template <class T>
std::future<T> start_task(EventLoop& loop, Task<T> task) {
  std::promise<T> promise;
  auto future = promise.get_future();
  loop.spawn(fulfill_promise(std::move(task), std::move(promise)));
  return future;
}

inline constexpr std::size_t kMaxEchoBytes = std::size_t{8} << 20U;

/// Responds with the request body in angle brackets, or with the name of the `BodyError`.
inline Task<> echo_body(Exchange& exchange) {
  static constexpr std::array kErrors{"too_large", "malformed", "timed_out", "overloaded", "disconnected"};
  std::string body;
  const auto read_result = co_await exchange.read_body(body, kMaxEchoBytes);
  EXPECT_TRUE(!read_result || body.capacity() >= body.size() + kBodyPadding);
  const std::string response_body =
      read_result ? '<' + body + '>' : kErrors.at(static_cast<std::size_t>(read_result.error()));
  const Headers no_headers;
  co_await exchange.send_response(read_result ? 200 : 400, no_headers, response_body);
}

/// A handler that blocks each request for `/block`, keeping its body in memory, until `is_released` is set.
class BlockingHandler {
 public:
  Handler make_handler() {
    return [this](Exchange& exchange) {
      return exchange.get_target() == "/block" ? block_request(exchange) : echo_body(exchange);
    };
  }

  std::atomic<int> blocked_count = 0;
  std::atomic<bool> is_released = false;

 private:
  Task<> block_request(Exchange& exchange) {
    std::string body;
    const auto read = co_await exchange.read_body(body, kMaxEchoBytes);
    if (!read) co_return;
    ++blocked_count;
    while (!is_released && !exchange.is_disconnected()) co_await sleep_for(1ms);
    const Headers no_headers;
    co_await exchange.send_response(200, no_headers, "<released>");
  }
};

/// A server on two event loops.
class TestServer {
 public:
  explicit TestServer(Handler handler = echo_body, const ServerOptions& options = {})
      : server(Server::listen(options, std::array{&first_, &second_}, std::move(handler)).value()) {}

  std::uint16_t get_port() const { return server->get_port(); }

 private:
  EventLoop first_;
  EventLoop second_;

 public:
  std::unique_ptr<Server> server;
};

inline std::string format_post_request(std::string_view body, std::string_view target = "/") {
  return "POST " + std::string(target) + " HTTP/1.1\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" +
         std::string(body);
}

/// Returns text with no repeating sequence, so that lost, duplicated or reordered bytes are detected.
inline std::string make_counting_text(std::size_t size) {
  std::string text;
  while (text.size() < size) text += std::to_string(text.size()) + ' ';
  text.resize(size);
  return text;
}

}  // namespace loopcurb::net
