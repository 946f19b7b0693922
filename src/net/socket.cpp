#include "socket.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <system_error>

namespace loopcurb::net {
namespace {

/// Without this limit, a peer that never blocks would starve the event loop's other tasks.
constexpr int kMaxOperationsBeforeYield = 32;
constexpr std::size_t kTlsRecordBytes = std::size_t{16} << 10U;
/// Up to this size, copying chunks into one buffer is cheaper than a vectored write.
constexpr std::size_t kMaxJoinBytes = 4096;
constexpr std::size_t kMaxChunksPerWrite = 64;

void set_option(int fd, int level, int name, int value) { setsockopt(fd, level, name, &value, sizeof(value)); }

std::size_t compute_total_size(std::span<const std::string_view> chunks) {
  std::size_t total = 0;
  for (const std::string_view chunk : chunks) total += chunk.size();
  return total;
}

/// Returns the longest prefix of the concatenated `chunks` that fits in `join_buffer`.
std::string_view join_chunks(std::span<const std::string_view> chunks, std::span<char> join_buffer) {
  if (chunks.front().size() >= join_buffer.size()) return chunks.front().substr(0, join_buffer.size());
  std::size_t size = 0;
  for (const std::string_view chunk : chunks) size += chunk.copy(join_buffer.data() + size, join_buffer.size() - size);
  return {join_buffer.data(), size};
}

void remove_written_bytes(std::span<std::string_view>& chunks, std::size_t written_size) {
  while (!chunks.empty() && chunks.front().size() <= written_size) {
    written_size -= chunks.front().size();
    chunks = chunks.subspan(1);
  }
  if (!chunks.empty()) chunks.front().remove_prefix(written_size);
}

ssize_t send_chunks(int fd, std::span<const std::string_view> chunks) {
  if (chunks.size() == 1) return ::send(fd, chunks.front().data(), chunks.front().size(), MSG_NOSIGNAL);
  std::array<iovec, kMaxChunksPerWrite> io_vectors;
  std::ranges::transform(chunks, io_vectors.begin(),
                         [](std::string_view chunk) { return iovec{const_cast<char*>(chunk.data()), chunk.size()}; });
  const msghdr message{.msg_iov = io_vectors.data(), .msg_iovlen = chunks.size()};
  return sendmsg(fd, &message, MSG_NOSIGNAL);
}

}  // namespace

void Socket::adopt(FileDescriptor fd) {
  close();
  fd_ = std::move(fd);
  ready_events_ = EPOLLOUT;
  input_status_ = IoStatus::ok;
  is_disconnected_ = false;
  if (EventLoop::get_current().get_impl().register_handler(fd_.get(), *this)) return;
  fail(errno);
  close();
}

void Socket::start_connect(const SocketAddress& address) {
  close();
  FileDescriptor fd(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd || (::connect(fd.get(), address.get(), address.size) != 0 && errno != EINPROGRESS)) {
    fail(errno);
    return;
  }
  adopt(std::move(fd));
  ready_events_ = 0;
  set_option(fd_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  // Keep-alive probes prevent a NAT timeout while a model produces no output, and detect a dead peer.
  set_option(fd_.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd_.get(), IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(fd_.get(), IPPROTO_TCP, TCP_KEEPINTVL, 10);
}

IoStatus Socket::finish_connect() {
  if (!fd_) return IoStatus::failed;
  if ((ready_events_ & EPOLLOUT) == 0) return mark_blocked(EPOLLOUT);
  int error_number = 0;
  socklen_t size = sizeof(error_number);
  getsockopt(fd_.get(), SOL_SOCKET, SO_ERROR, &error_number, &size);
  return error_number == 0 ? IoStatus::ok : fail(error_number);
}

void Socket::start_tls(TlsSession session) {
  tls_ = std::move(session);
  tls_.attach(*this);
}

IoStatus Socket::continue_handshake() { return fd_ ? to_io_status(tls_.continue_handshake()) : IoStatus::failed; }

IoResult Socket::read(std::span<char> buffer) {
  if (!fd_) return {IoStatus::failed};
  if (!may_have_input()) return {input_status_ == IoStatus::ok ? mark_blocked(EPOLLIN) : input_status_};
  if (should_yield()) return {IoStatus::blocked};
  return tls_ ? read_tls(buffer) : receive(buffer);
}

IoStatus Socket::write(std::span<std::string_view>& chunks) {
  if (!fd_) return IoStatus::failed;
  remove_written_bytes(chunks, 0);
  while (!chunks.empty()) {
    if (should_yield()) return IoStatus::blocked;
    const IoResult write_result = write_some(chunks);
    if (write_result.status != IoStatus::ok) return write_result.status;
    remove_written_bytes(chunks, write_result.size);
  }
  return IoStatus::ok;
}

bool Socket::is_idle() {
  operation_count_ = 0;
  char byte = 0;
  return !is_disconnected_ && read({&byte, 1}).status == IoStatus::blocked;
}

void Socket::set_disconnect_callback(std::function<void()> callback) {
  disconnect_callback_ = std::move(callback);
  if (is_disconnected_) handle_disconnect();
}

bool Socket::has_unacknowledged_bytes() const {
  int bytes = 0;
  return ioctl(fd_.get(), SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

void Socket::shutdown_write() {
  if (tls_) tls_.send_close_notify();
  ::shutdown(fd_.get(), SHUT_WR);
}

void Socket::reset_on_close() const {
  const linger zero_linger{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &zero_linger, sizeof(zero_linger));
}

void Socket::close() {
  if (!fd_) return;
  EventLoop::get_current().get_impl().unregister_handler(fd_.get());
  tls_ = {};
  fd_ = FileDescriptor();
  waiter_.wake();
}

void Socket::disconnect() {
  close();
  handle_disconnect();
}

void Socket::handle_events(std::uint32_t events) {
  if ((events & (EPOLLERR | EPOLLHUP)) != 0) events |= EPOLLIN | EPOLLOUT | EPOLLRDHUP;
  ready_events_ |= events;
  if ((events & awaited_events_) != 0) waiter_.wake();
  if ((events & EPOLLRDHUP) != 0) handle_disconnect();
}

void Socket::handle_disconnect() {
  is_disconnected_ = true;
  if (disconnect_callback_) std::exchange(disconnect_callback_, nullptr)();
}

/// Returns whether the wait only yields to other tasks.
bool Socket::begin_wait() {
  awaited_events_ = std::exchange(blocked_events_, 0);
  yielding_ = std::exchange(operation_count_, 0) > kMaxOperationsBeforeYield;
  return yielding_;
}

bool Socket::should_yield() { return ++operation_count_ > kMaxOperationsBeforeYield; }

IoStatus Socket::mark_blocked(std::uint32_t event) {
  ready_events_ &= ~event;
  blocked_events_ |= event;
  return IoStatus::blocked;
}

IoStatus Socket::fail(int error_number) {
  error_ = std::generic_category().message(error_number);
  ready_events_ |= EPOLLIN;  // data received before the error is still readable
  return IoStatus::failed;
}

IoStatus Socket::to_io_status(TlsStatus tls_status) {
  switch (tls_status) {
    case TlsStatus::done: return IoStatus::ok;
    case TlsStatus::blocked: return IoStatus::blocked;
    case TlsStatus::closed: return IoStatus::closed;
    case TlsStatus::failed: break;
  }
  std::string cause = tls_.get_error();
  // Many servers close without close_notify. HTTP framing distinguishes a truncated message from a complete one.
  if (input_status_ == IoStatus::closed) return IoStatus::closed;
  if (!cause.empty()) error_ = std::move(cause);
  return IoStatus::failed;
}

IoResult Socket::receive(std::span<char> buffer) {
  if (input_status_ != IoStatus::ok) return {input_status_};
  if ((ready_events_ & EPOLLIN) == 0) return {mark_blocked(EPOLLIN)};
  const ssize_t size = ::recv(fd_.get(), buffer.data(), buffer.size(), 0);
  if (size > 0) {
    // A short read drained the socket, so epoll will report new data. It does not report a disconnection twice.
    if (static_cast<std::size_t>(size) < buffer.size() && !is_disconnected_) ready_events_ &= ~std::uint32_t{EPOLLIN};
    return {IoStatus::ok, static_cast<std::size_t>(size)};
  }
  if (size < 0 && errno == EAGAIN) return {mark_blocked(EPOLLIN)};
  input_status_ = size == 0 ? IoStatus::closed : fail(errno);
  return {input_status_};
}

IoResult Socket::send(std::span<const std::string_view> chunks) {
  if ((ready_events_ & EPOLLOUT) == 0) return {mark_blocked(EPOLLOUT)};
  const ssize_t size = send_chunks(fd_.get(), chunks);
  if (size >= 0) return {IoStatus::ok, static_cast<std::size_t>(size)};
  return {errno == EAGAIN ? mark_blocked(EPOLLOUT) : fail(errno)};
}

IoResult Socket::read_tls(std::span<char> buffer) {
  std::size_t size = 0;
  IoStatus result = input_status_;
  while (result == IoStatus::ok && size < buffer.size() && may_have_input()) {
    result = to_io_status(tls_.read(buffer.subspan(size), size));
  }
  if (result == IoStatus::closed || result == IoStatus::failed) input_status_ = result;
  if (size > 0) return {IoStatus::ok, size};
  return {result == IoStatus::ok ? mark_blocked(EPOLLIN) : result};
}

IoResult Socket::write_some(std::span<const std::string_view> chunks) {
  chunks = chunks.first(std::min(chunks.size(), kMaxChunksPerWrite));
  if (!tls_ && (chunks.size() == 1 || compute_total_size(chunks) > kMaxJoinBytes)) return send(chunks);
  std::array<char, kTlsRecordBytes> join_buffer;
  const std::string_view joined = join_chunks(chunks, join_buffer);
  if (!tls_) return send({&joined, 1});
  const IoStatus result = to_io_status(tls_.write(joined));
  return {result == IoStatus::closed ? IoStatus::failed : result, joined.size()};
}

}  // namespace loopcurb::net
