#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "client_connection.hpp"

namespace loopcurb::net {

struct ClientExchange::Impl {
  using State = MessageReader::State;

  std::shared_ptr<const Origin> origin;
  std::unique_ptr<ClientConnection> connection{};
  std::span<std::string_view> unsent_chunks{};
  std::string_view pending_body{};  // parsed, but not yet returned by `read_some`
  bool write_failed = false;
  bool delivered = false;
  bool has_response_head = false;
  bool cancelled = false;
  Duration idle_time{};
  Deadline total_deadline{};

  const OriginImpl& get_origin() const { return static_cast<const OriginImpl&>(*origin); }
  State get_state() const { return connection->reader->get_state(); }

  void prepare_request(const ClientRequest& request) {
    std::string& head = connection->request_head;
    const bool uses_http_proxy = get_origin().proxy && !get_origin().tls_context;
    head.assign(request.method).append(" ");
    if (uses_http_proxy) head.append("http://").append(get_origin().host_header);
    if (!request.target.starts_with('/')) head += '/';
    head.append(request.target).append(" HTTP/1.1\r\nHost: ").append(get_origin().host_header).append("\r\n");
    if (uses_http_proxy) head += get_origin().proxy->authorization;
    append_request_fields(head, request.headers);
    std::size_t length = 0;
    for (const std::string_view chunk : request.body) length += chunk.size();
    if (length > 0 || request.method.starts_with('P')) append_content_length(head, length);  // POST, PUT, PATCH
    head += "\r\n";

    connection->request_chunks.assign(1, head);
    connection->request_chunks.insert(connection->request_chunks.end(), request.body.begin(), request.body.end());
    unsent_chunks = connection->request_chunks;
    connection->reader->start(request.method == "HEAD");
    connection->has_response_bytes = write_failed = delivered = false;
  }

  /// Writes and reads concurrently, since a server may respond before it has read the entire request.
  IoStatus advance_exchange(bool skip_body) {
    if (!delivered && !write_failed) {
      const IoStatus result = connection->socket.write(unsent_chunks);
      delivered = result == IoStatus::ok;
      write_failed = result == IoStatus::failed;
    }
    return connection->read_head(skip_body);
  }

  /// Called after the connection has ended. A closing server acknowledges all that it received, so unacknowledged bytes
  /// mean that the request was still in transit when it closed.
  void update_delivered(IoStatus result) {
    if (result == IoStatus::closed && !connection->has_response_bytes && connection->socket.has_unacknowledged_bytes())
      delivered = false;
  }

  NetworkResult<> validate_response_head() {
    if (get_state() == State::head_too_large)
      return fail(NetworkError::Kind::aborted, "sent response headers larger than 64 KB");
    if (get_state() == State::malformed || connection->reader->get_head().status < 200) {
      return fail(NetworkError::Kind::aborted, "sent a response that is not valid HTTP/1.1");
    }
    has_response_head = true;
    consume_body();
    return {};
  }

  void consume_body() {
    pending_body = connection->reader->read_body(connection->read_buffer);
    if (pending_body.empty()) connection->read_buffer.shrink();
  }

  std::unexpected<NetworkError> fail(NetworkError::Kind kind, std::string_view description) const {
    if (connection) connection->socket.close();
    if (cancelled)
      return std::unexpected(NetworkError{NetworkError::Kind::cancelled, delivered, "the request was cancelled"});
    return std::unexpected(NetworkError{kind, delivered, fmt::format("{} {}", get_origin().host_header, description)});
  }

  /// Returns an awaitable.
  auto wait_for_socket(Duration timeout) const {
    return connection->socket.wait(std::min(compute_deadline(timeout), total_deadline));
  }
  bool is_past_deadline() const { return get_steady_time() >= total_deadline; }

  /// `IoStatus::blocked` means that a wait timed out.
  std::unexpected<NetworkError> fail(IoStatus result) const {
    if (result == IoStatus::blocked && is_past_deadline()) {
      return fail(NetworkError::Kind::timed_out,
                  fmt::format("did not complete the response within the total timeout of {:g} s",
                              to_seconds(get_origin().options.total_timeout)));
    }
    if (result == IoStatus::blocked) {
      return fail(NetworkError::Kind::timed_out, fmt::format("was idle for longer than the idle timeout of {:g} s",
                                                             to_seconds(get_origin().options.idle_timeout)));
    }
    const std::string_view phase = has_response_head ? "in mid-response" : "without a response";
    if (result == IoStatus::closed)
      return fail(NetworkError::Kind::aborted, fmt::format("closed the connection {}", phase));
    return fail(NetworkError::Kind::aborted,
                fmt::format("dropped the connection {}: {}", phase, connection->socket.get_error()));
  }

  std::unexpected<NetworkError> fail_cancelled() const { return fail(NetworkError::Kind::cancelled, {}); }
};

ClientExchange::ClientExchange(std::shared_ptr<const Origin> origin)
    : impl_(std::make_unique<Impl>(Impl{std::move(origin)})) {}

// NOLINTNEXTLINE(bugprone-exception-escape): throws only on allocation failure
ClientExchange::~ClientExchange() {
  Impl& self = *impl_;
  if (self.has_response_head && self.delivered && !self.cancelled && self.get_state() == Impl::State::done &&
      self.connection->reader->get_head().keep_alive && self.connection->read_buffer.empty()) {
    ClientConnection::release_to_pool(self.get_origin(), std::move(self.connection));
  }
}

Task<NetworkResult<>> ClientExchange::send(const ClientRequest& request) {
  Impl& self = *impl_;
  if (self.cancelled) co_return self.fail_cancelled();
  self.has_response_head = false;
  self.total_deadline = compute_deadline(self.get_origin().options.total_timeout);
  self.connection = ClientConnection::acquire_idle(self.get_origin());
  while (true) {
    const bool is_reused = self.connection != nullptr;
    if (!is_reused) {
      self.connection = std::make_unique<ClientConnection>();
      NetworkResult<> connected = co_await self.connection->connect(self.get_origin());
      if (self.cancelled) co_return self.fail_cancelled();
      if (!connected) co_return connected;
    }
    self.prepare_request(request);
    const bool skip_body = request.method == "HEAD";
    IoStatus result = self.advance_exchange(skip_body);
    for (; result == IoStatus::blocked; result = self.advance_exchange(skip_body)) {
      co_await self.wait_for_socket(self.get_origin().options.idle_timeout);
      if (self.connection->socket.has_timed_out() || self.is_past_deadline()) break;
    }
    if (result == IoStatus::ok) co_return self.validate_response_head();
    self.update_delivered(result);
    const bool is_stale =
        is_reused && result != IoStatus::blocked && !self.delivered && !self.connection->has_response_bytes;
    if (!is_stale || self.cancelled) co_return self.fail(result);
    self.connection.reset();
  }
}

int ClientExchange::get_status() const {
  return impl_->has_response_head ? impl_->connection->reader->get_head().status : 0;
}

const Headers& ClientExchange::get_headers() const {
  static const Headers empty_headers;
  return impl_->has_response_head ? impl_->connection->reader->get_head().headers : empty_headers;
}

std::optional<std::uint64_t> ClientExchange::get_content_length() const {
  return impl_->has_response_head ? impl_->connection->reader->get_head().content_length : std::nullopt;
}

Task<NetworkResult<std::string_view>> ClientExchange::read_some(Duration timeout) {
  Impl& self = *impl_;
  while (!self.cancelled && !is_ready()) {
    ClientConnection& connection = *self.connection;
    const IoStatus result = connection.read_buffer.fill(connection.socket);
    if (result == IoStatus::ok) {
      self.idle_time = {};
      self.consume_body();
    } else if (result == IoStatus::blocked) {
      const Duration idle_time_left = self.get_origin().options.idle_timeout - self.idle_time;
      co_await self.wait_for_socket(std::min(idle_time_left, timeout));
      if (self.is_past_deadline()) co_return self.fail(result);
      if (!connection.socket.has_timed_out()) continue;
      if (idle_time_left <= timeout) co_return self.fail(result);
      self.idle_time += timeout;
      co_return std::string_view();
    } else {
      if (result == IoStatus::closed) connection.reader->handle_eof();
      if (!is_done()) co_return self.fail(result);
    }
  }
  if (self.cancelled) co_return self.fail_cancelled();
  if (self.pending_body.empty() && !is_done())
    co_return self.fail(NetworkError::Kind::aborted, "sent a malformed chunk");
  co_return std::exchange(self.pending_body, {});
}

bool ClientExchange::is_ready() const {
  return impl_->has_response_head && (!impl_->pending_body.empty() || impl_->get_state() != Impl::State::body);
}

bool ClientExchange::is_done() const {
  return impl_->has_response_head && impl_->pending_body.empty() && impl_->get_state() == Impl::State::done;
}

void ClientExchange::cancel() {
  impl_->cancelled = true;
  if (impl_->connection) impl_->connection->cancel();
}

Task<NetworkResult<Response>> fetch(std::shared_ptr<const Origin> origin, std::string method, std::string target,
                                    Headers headers, std::string body, std::size_t max_bytes) {
  NetworkError error{.cause = "the request target contains a space or a control character"};
  if (std::ranges::any_of(target, [](unsigned char c) { return c <= ' '; })) co_return std::unexpected(error);
  ClientExchange exchange(std::move(origin));
  const std::string_view chunk = body;
  const ClientRequest request{method, target, headers, {&chunk, 1}};
  const NetworkResult<> send_result = co_await exchange.send(request);
  if (!send_result) co_return std::unexpected(send_result.error());
  Response response{.status = exchange.get_status(), .headers = exchange.get_headers()};
  while (!exchange.is_done()) {
    const NetworkResult<std::string_view> body_chunk = co_await exchange.read_some();
    if (!body_chunk) co_return std::unexpected(body_chunk.error());
    if (body_chunk->size() > max_bytes - response.body.size()) {
      error.delivered = true;
      error.cause = fmt::format("the response is larger than {} bytes", max_bytes);
      co_return std::unexpected(error);
    }
    response.body += *body_chunk;
  }
  co_return response;
}

namespace {

Task<> fulfill_promise(std::promise<NetworkResult<Response>> promise, Task<NetworkResult<Response>> task) {
  promise.set_value(co_await std::move(task));
}

}  // namespace

NetworkResult<Response> fetch_blocking(std::shared_ptr<const Origin> origin, std::string method, std::string target,
                                       Headers headers, std::string body, std::size_t max_bytes) {
  std::promise<NetworkResult<Response>> promise;
  auto response = promise.get_future();
  EventLoop loop;
  loop.spawn(fulfill_promise(std::move(promise), fetch(std::move(origin), std::move(method), std::move(target),
                                                       std::move(headers), std::move(body), max_bytes)));
  return response.get();
}

}  // namespace loopcurb::net
