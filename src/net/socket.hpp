#pragma once

#include <sys/epoll.h>

#include <span>
#include <string>
#include <string_view>

#include "address.hpp"
#include "event_loop.hpp"
#include "tls.hpp"

namespace loopcurb::net {

enum class IoStatus : std::uint8_t {
  ok,
  blocked,  // await `Socket::wait` and retry
  closed,   // orderly shutdown by the peer
  failed,
};

struct IoResult {
  IoStatus status = IoStatus::ok;
  std::size_t size = 0;
};

/// A non-blocking TCP connection on the current event loop, with optional TLS. It caches epoll readiness to avoid
/// system calls that would fail with EAGAIN.
class Socket final : private IoEventHandler {
 public:
  Socket() = default;
  ~Socket() override { close(); }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  void adopt(FileDescriptor fd);
  void start_connect(const SocketAddress& address);
  IoStatus finish_connect();
  void start_tls(TlsSession session);
  IoStatus continue_handshake();

  IoResult read(std::span<char> buffer);
  /// Removes the written bytes from `chunks`. Returns `ok` when none remain.
  IoStatus write(std::span<std::string_view>& chunks);

  /// Returns an awaitable that completes when a blocked operation can be retried, or at `deadline`.
  auto wait(Deadline deadline) { return waiter_.suspend_until(begin_wait() ? Deadline() : deadline); }
  bool has_timed_out() const { return waiter_.has_timed_out() && !yielding_; }
  void interrupt() { waiter_.wake(); }

  bool may_have_input() const { return (ready_events_ & EPOLLIN) != 0 || (tls_ && tls_.has_pending_bytes()); }
  /// Whether the peer has neither sent data nor closed the connection.
  bool is_idle();
  bool is_disconnected() const { return is_disconnected_; }
  void set_disconnect_callback(std::function<void()> callback);
  /// Whether the peer's TCP stack has not yet acknowledged some of the written bytes.
  bool has_unacknowledged_bytes() const;
  /// The cause of the last failed operation.
  const std::string& get_error() const { return error_; }

  /// Sends TLS close_notify, if TLS is in use, and a TCP FIN.
  void shutdown_write();
  /// Makes `close` send a TCP reset.
  void reset_on_close() const;
  /// Wakes the waiting coroutine. All later operations fail.
  void close();
  /// Closes the socket and reports a disconnection, as if the peer had closed it.
  void disconnect();

 private:
  friend class TlsSession;

  void handle_events(std::uint32_t events) override;
  void handle_disconnect();
  bool begin_wait();
  bool should_yield();
  IoStatus mark_blocked(std::uint32_t event);
  IoStatus fail(int error_number);
  IoStatus to_io_status(TlsStatus tls_status);

  IoResult receive(std::span<char> buffer);
  IoResult send(std::span<const std::string_view> chunks);
  IoResult read_tls(std::span<char> buffer);
  IoResult write_some(std::span<const std::string_view> chunks);

  FileDescriptor fd_;
  TlsSession tls_;
  Waiter waiter_;
  std::function<void()> disconnect_callback_;
  std::string error_;
  std::uint32_t ready_events_ = 0;    // epoll events that are ready
  std::uint32_t blocked_events_ = 0;  // events that blocked an operation since the last wait
  std::uint32_t awaited_events_ = 0;
  int operation_count_ = 0;  // since the last wait
  IoStatus input_status_ = IoStatus::ok;
  bool is_disconnected_ = false;
  bool yielding_ = false;
};

}  // namespace loopcurb::net
