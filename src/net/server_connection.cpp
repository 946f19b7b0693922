#include "server_connection.hpp"

#include <spdlog/spdlog.h>
#include <sys/mman.h>

#include <charconv>

namespace loopcurb::net {
namespace {

using namespace std::chrono_literals;
using ReaderState = MessageReader::State;

/// A body acquires memory from the limiter only after this many bytes have arrived, so small bodies never wait and a
/// Content-Length alone reserves nothing.
constexpr std::size_t kSmallBodyBytes = std::size_t{256} << 10U;
constexpr std::size_t kHugePageBytes = std::size_t{2} << 20U;
/// Time allowed for each received body byte, in addition to `read_timeout`: a minimum rate of 16 KB/s.
constexpr Duration kTimePerBodyByte = 61us;
/// The next request on a recently used connection may already be in transit.
constexpr Duration kIdleCloseGracePeriod = 500ms;
constexpr Duration kLingerIdleTimeout = 2s;

void reserve_padded(std::string& body, std::size_t size) {
  if (body.capacity() >= size + kBodyPadding) return;
  body.reserve(size + kBodyPadding);
  // Without huge pages, the page faults of a very large body cost as much as the rest of its call.
  void* start = body.data();
  std::size_t size_left = size;
  if (std::align(kHugePageBytes, kHugePageBytes, start, size_left) != nullptr) {
    ::madvise(start, size_left - size_left % kHugePageBytes, MADV_HUGEPAGE);
  }
}

}  // namespace

ServerConnection::ServerConnection(ServerState& server_state, FileDescriptor fd) : server_state_(server_state) {
  socket_.adopt(std::move(fd));
}

Task<> ServerConnection::serve() {
  if (server_state_.tls_context) {
    if (!co_await perform_handshake()) co_return;
  }
  do {
    if (!co_await read_head()) break;
    if (reader_->get_state() == ReaderState::head) {
      co_await send_error_response(408, "Timed out reading the request headers.");
    } else if (reader_->get_state() == ReaderState::head_too_large) {
      co_await send_error_response(431, "The request headers are larger than 64 KB.");
    } else if (get_target().empty()) {
      co_await send_error_response(400, "The request is not valid HTTP/1.1.");
    } else {
      bool failed = false;
      try {
        co_await server_state_.handler(*this);
      } catch (const std::exception& error) {
        spdlog::error("uncaught exception in a request handler: {}", error.what());
        failed = true;
      }
      socket_.set_disconnect_callback(nullptr);
      if (failed && response_state_ == ResponseState::not_started) co_await send_error_response(500, "Internal error.");
    }
  } while (end_exchange());
  co_await close_with_linger();
}

void ServerConnection::close_if_idle() {
  if (!idle_) return;
  close_requested_ = true;
  socket_.interrupt();
}

Task<bool> ServerConnection::perform_handshake() {
  socket_.start_tls(server_state_.tls_context->make_session());
  const Deadline deadline = compute_deadline(server_state_.options.read_timeout);
  IoStatus result = socket_.continue_handshake();
  for (; result == IoStatus::blocked; result = socket_.continue_handshake()) {
    co_await socket_.wait(deadline);
    if (socket_.has_timed_out()) co_return false;
  }
  co_return result == IoStatus::ok;
}

/// Returns false if the connection ended without a request to respond to.
Task<bool> ServerConnection::read_head() {
  reader_->start(false);
  response_state_ = ResponseState::not_started;
  const Deadline idle_since = get_steady_time();
  std::optional<Deadline> deadline;
  while (true) {
    reader_->read_head(read_buffer_);
    if (reader_->get_state() != ReaderState::head) break;
    const IoStatus result = read_buffer_.fill(socket_);
    if (result == IoStatus::ok) continue;
    if (result != IoStatus::blocked) co_return false;
    idle_ = read_buffer_.empty() && get_target().empty();
    if (!idle_ && !deadline) deadline = compute_deadline(server_state_.options.read_timeout);
    const Deadline wait_deadline = idle_ ? compute_idle_deadline(idle_since) : *deadline;
    co_await socket_.wait(wait_deadline);
    if (socket_.has_timed_out()) co_return !idle_;
  }
  idle_ = close_requested_ = false;
  if (read_buffer_.empty()) read_buffer_.shrink();
  co_return true;
}

Deadline ServerConnection::compute_idle_deadline(Deadline idle_since) const {
  return idle_since +
         (close_requested_ || server_state_.draining ? kIdleCloseGracePeriod : server_state_.options.idle_timeout);
}

Task<> ServerConnection::send_error_response(int status, std::string_view message) {
  Headers error_headers;
  error_headers.add("Content-Type", "application/json");
  const std::string body = fmt::format(R"({{"error":{{"message":"{}"}}}})", message);
  co_await send_response(status, error_headers, body);
}

/// Returns whether the connection can be reused for another request.
bool ServerConnection::end_exchange() {
  release_memory(0);
  if (response_state_ != ResponseState::finished || !keep_alive_) return false;
  reader_->read_body(read_buffer_);
  return reader_->get_state() == ReaderState::done;
}

// Closing with unread input sends a TCP reset, and the client would lose the error response.
Task<> ServerConnection::close_with_linger() {
  const bool is_truncated = response_state_ == ResponseState::started || response_state_ == ResponseState::aborted;
  if (is_truncated && framing_ == Framing::until_close) socket_.reset_on_close();
  if (is_truncated) co_return;
  socket_.shutdown_write();
  const bool has_unread_input =
      reader_->get_state() != ReaderState::done || !read_buffer_.empty() || socket_.may_have_input();
  if (response_state_ == ResponseState::not_started || !has_unread_input) co_return;
  const Deadline deadline = compute_deadline(server_state_.options.read_timeout);
  while (get_steady_time() < deadline) {
    read_buffer_.clear();
    const IoStatus result = read_buffer_.fill(socket_);
    if (result == IoStatus::ok) continue;
    if (result != IoStatus::blocked) break;
    co_await socket_.wait(compute_deadline(kLingerIdleTimeout));
    if (socket_.has_timed_out()) break;
  }
}

Task<std::expected<void, BodyError>> ServerConnection::read_body(std::string& body, std::size_t max_bytes) {
  body.clear();
  const std::optional<std::uint64_t> length = reader_->get_remaining_bytes();
  if (length.value_or(0) > max_bytes) co_return std::unexpected(BodyError::too_large);
  const std::size_t max_size = length.value_or(max_bytes);
  std::size_t allowed_size = std::min(max_size, kSmallBodyBytes);
  reserve_padded(body, length ? allowed_size : 0);

  const MessageHead& head = reader_->get_head();
  if (head.expects_continue && head.http_1_1 && reader_->get_state() == ReaderState::body && read_buffer_.empty()) {
    prefix_ = "HTTP/1.1 100 Continue\r\n\r\n";
    if (!co_await write(std::string_view())) co_return std::unexpected(BodyError::disconnected);
  }

  Deadline base_deadline = compute_deadline(server_state_.options.read_timeout);
  while (reader_->get_state() == ReaderState::body) {
    if (body.size() >= allowed_size && allowed_size < max_size) {
      if (!co_await acquire_memory(max_size))
        co_return std::unexpected(is_disconnected() ? BodyError::disconnected : BodyError::overloaded);
      allowed_size = max_size;
      reserve_padded(body, length.value_or(0));
      base_deadline = compute_deadline(server_state_.options.read_timeout);
    }
    const IoStatus result = read_body_chunk(body, allowed_size);
    if (body.size() > max_bytes) co_return std::unexpected(BodyError::too_large);
    if (result == IoStatus::ok) continue;
    if (result != IoStatus::blocked) co_return std::unexpected(BodyError::disconnected);
    const Deadline min_rate_deadline = base_deadline + kTimePerBodyByte * static_cast<std::int64_t>(body.size());
    co_await socket_.wait(std::min(min_rate_deadline, compute_deadline(server_state_.options.read_timeout)));
    if (socket_.has_timed_out()) co_return std::unexpected(BodyError::timed_out);
  }
  if (reader_->get_state() != ReaderState::done) co_return std::unexpected(BodyError::malformed);
  reserve_padded(body, body.size());
  release_memory(body.size());
  read_buffer_.shrink();
  co_return std::expected<void, BodyError>();
}

Task<bool> ServerConnection::acquire_memory(std::size_t bytes) {
  read_buffer_.shrink();
  AsyncEvent memory_released;
  const Deadline deadline = compute_deadline(server_state_.options.read_timeout);
  bool is_registered = false;
  while (is_registered || !server_state_.memory_limiter.try_acquire(bytes, memory_released)) {
    if (get_steady_time() >= deadline || is_disconnected()) co_return false;
    const bool notified = co_await memory_released.wait(100ms);
    is_registered = !notified;
  }
  acquired_bytes_ = bytes;
  co_return true;
}

void ServerConnection::release_memory(std::size_t retained_bytes) {
  if (acquired_bytes_ > retained_bytes)
    server_state_.memory_limiter.release(std::exchange(acquired_bytes_, retained_bytes) - retained_bytes);
}

/// Reads a body of known length directly into `body`, up to a size of `limit`.
IoStatus ServerConnection::read_body_chunk(std::string& body, std::size_t limit) {
  if (!reader_->get_remaining_bytes() || !read_buffer_.empty()) {
    const std::string_view chunk = reader_->read_body(read_buffer_);
    body += chunk;
    return chunk.empty() && reader_->get_state() == ReaderState::body ? read_buffer_.fill(socket_) : IoStatus::ok;
  }
  read_buffer_.shrink();
  IoResult read_result;
  const std::size_t size = body.size();
  body.resize_and_overwrite(limit, [&](char* data, std::size_t /*capacity*/) {
    read_result = socket_.read({data + size, limit - size});
    return size + read_result.size;
  });
  reader_->advance(read_result.size);
  return read_result.status;
}

Task<bool> ServerConnection::send_response(int status, const Headers& headers, std::string_view body) {
  begin_response(status, headers, body.size());
  return send_chunk(body, true);
}

void ServerConnection::begin_response(int status, const Headers& headers, std::optional<std::uint64_t> length) {
  prefix_.clear();
  append_status_line(prefix_, status);
  append_response_fields(prefix_, headers);
  append_framing(status, headers, length);
  keep_alive_ = framing_ != Framing::until_close && can_read_next_request();
  if (!keep_alive_) prefix_ += "Connection: close\r\n";
  if (keep_alive_ && !reader_->get_head().http_1_1) prefix_ += "Connection: keep-alive\r\n";
  prefix_ += "\r\n";
  response_state_ = ResponseState::started;
}

bool ServerConnection::can_read_next_request() const {
  const std::uint64_t buffered_bytes = read_buffer_.get_bytes().size();
  const std::optional<std::uint64_t> unread_bytes =
      reader_->get_state() == ReaderState::done ? 0 : reader_->get_remaining_bytes();
  if (!reader_->get_head().keep_alive || !unread_bytes || *unread_bytes > buffered_bytes) return false;
  return !server_state_.draining || buffered_bytes > *unread_bytes || socket_.may_have_input();
}

void ServerConnection::append_framing(int status, const Headers& headers, std::optional<std::uint64_t> length) {
  if (status == 204 || status == 304) {
    framing_ = Framing::no_body;
  } else if (get_method() == "HEAD") {
    framing_ = Framing::no_body;
    const std::string_view declared_length = headers.get("content-length");
    if (!declared_length.empty()) prefix_.append("Content-Length: ").append(declared_length).append("\r\n");
    if (declared_length.empty() && length) append_content_length(prefix_, *length);
  } else if (length) {
    framing_ = Framing::length;
    unsent_bytes_ = *length;
    append_content_length(prefix_, *length);
  } else if (reader_->get_head().http_1_1) {
    framing_ = Framing::chunked;
    prefix_ += "Transfer-Encoding: chunked\r\n";
  } else {
    framing_ = Framing::until_close;
  }
}

/// Fills `chunks_` for the next write. Returns false if `chunk` contradicts the declared Content-Length.
bool ServerConnection::frame_chunk(std::string_view chunk, bool is_last) {
  std::string_view suffix;
  if (framing_ == Framing::no_body) chunk = {};
  if (framing_ == Framing::length && response_state_ == ResponseState::started) {
    if (chunk.size() > unsent_bytes_ || (is_last && chunk.size() < unsent_bytes_)) return false;
    unsent_bytes_ -= chunk.size();
  }
  if (framing_ == Framing::chunked && !chunk.empty()) {
    std::array<char, 16> size;
    prefix_.append(size.data(), std::to_chars(size.data(), size.data() + size.size(), chunk.size(), 16).ptr);
    prefix_ += "\r\n";
    suffix = is_last ? "\r\n0\r\n\r\n" : "\r\n";
  } else if (framing_ == Framing::chunked && is_last) {
    suffix = "0\r\n\r\n";
  }
  chunks_ = {prefix_, chunk, suffix};
  return true;
}

Task<bool> ServerConnection::send_chunk(std::string_view chunk, bool is_last) {
  if (response_state_ == ResponseState::finished || response_state_ == ResponseState::aborted) co_return false;
  std::span<std::string_view> unsent_chunks = chunks_;
  IoStatus result = frame_chunk(chunk, is_last) ? socket_.write(unsent_chunks) : IoStatus::failed;
  while (result == IoStatus::blocked) {
    co_await socket_.wait(compute_deadline(server_state_.options.write_timeout));
    if (socket_.has_timed_out()) socket_.reset_on_close();  // frees the kernel's send buffer
    result = socket_.has_timed_out() ? IoStatus::failed : socket_.write(unsent_chunks);
  }
  prefix_.clear();
  if (result != IoStatus::ok) response_state_ = ResponseState::aborted;
  if (result == IoStatus::ok && is_last) response_state_ = ResponseState::finished;
  co_return result == IoStatus::ok;
}

}  // namespace loopcurb::net
