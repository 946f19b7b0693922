#include "client_connection.hpp"

#include <fmt/core.h>

#include <unordered_map>

namespace loopcurb::net {
namespace {

using namespace std::chrono_literals;

/// Just under the 60 s idle timeout of many load balancers.
constexpr Duration kPoolIdleTimeout = 55s;
constexpr Duration kPoolSweepInterval = 1s;
constexpr std::size_t kMaxIdlePerOrigin = 256;

struct IdleConnection {
  std::unique_ptr<ClientConnection> connection;
  Deadline expires_at;
};

/// One for each event loop. Each origin's connections are ordered from least to most recently used.
struct ConnectionPool {
  std::unordered_map<std::string, std::vector<IdleConnection>> by_origin;
  bool sweeping = false;
};

thread_local ConnectionPool idle_pool;

Task<> sweep_pool() {
  while (!idle_pool.by_origin.empty()) {
    co_await sleep_for(kPoolSweepInterval);
    const Deadline now = get_steady_time();
    for (auto& [key, connections] : idle_pool.by_origin) {
      std::erase_if(connections,
                    [&](const auto& idle) { return idle.expires_at <= now || !idle.connection->socket.is_idle(); });
    }
    std::erase_if(idle_pool.by_origin, [](const auto& entry) { return entry.second.empty(); });
  }
  idle_pool.sweeping = false;
}

}  // namespace

std::unique_ptr<ClientConnection> ClientConnection::acquire_idle(const OriginImpl& origin) {
  const auto found = idle_pool.by_origin.find(origin.pool_key);
  while (found != idle_pool.by_origin.end() && !found->second.empty()) {
    auto connection = std::move(found->second.back().connection);
    found->second.pop_back();
    if (connection->socket.is_idle()) return connection;
  }
  return nullptr;
}

void ClientConnection::release_to_pool(const OriginImpl& origin, std::unique_ptr<ClientConnection> connection) {
  std::vector<IdleConnection>& connections = idle_pool.by_origin[origin.pool_key];
  if (connections.size() >= kMaxIdlePerOrigin) return;
  connection->read_buffer.shrink();
  connections.push_back({std::move(connection), compute_deadline(kPoolIdleTimeout)});
  if (!std::exchange(idle_pool.sweeping, true)) EventLoop::get_current().spawn(sweep_pool());
}

Task<NetworkResult<>> ClientConnection::connect(const OriginImpl& origin) {
  const Deadline deadline = compute_deadline(origin.options.connect_timeout);
  Result<> connected = co_await connect_tcp(origin, deadline);
  if (connected && origin.tls_context && origin.proxy) connected = co_await open_tunnel(origin, deadline);
  if (connected && origin.tls_context) {
    socket.start_tls(origin.tls_context->make_session(origin.endpoint.host));
    std::function<IoStatus()> step = [this] { return socket.continue_handshake(); };
    connected = co_await run_until_complete(std::move(step), deadline);
  }
  if (connected) co_return NetworkResult<>();
  const std::string proxy_description =
      origin.proxy ? " through the proxy at " + origin.proxy->endpoint.to_string() : "";
  NetworkError error{
      .kind = get_steady_time() < deadline ? NetworkError::Kind::unreachable : NetworkError::Kind::timed_out,
      .cause =
          fmt::format("cannot connect to {}{}: {}", origin.endpoint.to_string(), proxy_description, connected.error())};
  co_return std::unexpected(std::move(error));
}

void ClientConnection::cancel() {
  cancelled_ = true;
  socket.close();
  if (resolved_event_) resolved_event_->notify();
}

IoStatus ClientConnection::read_head(bool skip_body) {
  while (true) {
    reader->read_head(read_buffer);
    const int status = reader->get_head().status;
    if (reader->get_state() == MessageReader::State::done && status / 100 == 1 && status != 101) {
      reader->start(skip_body);
    } else if (reader->get_state() != MessageReader::State::head) {
      return IoStatus::ok;
    } else if (const IoStatus result = read_buffer.fill(socket); result != IoStatus::ok) {
      return result;
    }
    has_response_bytes = true;
  }
}

Task<Result<>> ClientConnection::connect_tcp(const OriginImpl& origin, Deadline deadline) {
  origin.resolver->request_resolution(resolved_event_.emplace());
  const bool resolved = co_await resolved_event_->wait(origin.options.connect_timeout);
  resolved_event_.reset();
  if (!resolved || cancelled_) co_return std::unexpected("DNS resolution timed out");
  const Resolver::ResolveResult addresses = origin.resolver->get_result();
  if (!addresses) co_return std::unexpected(addresses.error());

  Result<> connected;
  auto untried_count = std::ssize(*addresses);
  for (const SocketAddress& address : *addresses) {
    // Each address gets a share of the remaining time, so that an unresponsive one leaves time for the others.
    const Deadline now = get_steady_time();
    const Deadline share_deadline = now + (deadline - now) / std::min<std::ptrdiff_t>(untried_count--, 3);
    socket.start_connect(address);
    std::function<IoStatus()> step = [this] { return socket.finish_connect(); };
    const Deadline attempt_deadline = untried_count == 0 ? deadline : share_deadline;
    connected = co_await run_until_complete(std::move(step), attempt_deadline);
    if (connected || cancelled_) break;
  }
  co_return connected;
}

Task<Result<>> ClientConnection::open_tunnel(const OriginImpl& origin, Deadline deadline) {
  request_head = fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", origin.endpoint.to_string(),
                             origin.proxy->authorization);
  request_chunks.assign(1, request_head);
  std::span<std::string_view> unsent_chunks = request_chunks;
  reader->start(true);
  std::function<IoStatus()> step = [&] {
    const IoStatus result = socket.write(unsent_chunks);
    return result == IoStatus::ok ? read_head(true) : result;
  };
  Result<> exchange_result = co_await run_until_complete(std::move(step), deadline);
  if (!exchange_result) co_return exchange_result;
  const int status = reader->get_head().status;
  if (status / 100 != 2 && status != 0)
    co_return std::unexpected(fmt::format("the proxy responded to CONNECT with status {}", status));
  if (reader->get_state() != MessageReader::State::done || !read_buffer.empty()) {
    co_return std::unexpected("the proxy's response to CONNECT is not valid HTTP");
  }
  read_buffer.shrink();
  co_return exchange_result;
}

/// Repeats `step` while it returns `IoStatus::blocked`, until `deadline`.
Task<Result<>> ClientConnection::run_until_complete(std::function<IoStatus()> step, Deadline deadline) {
  IoStatus result = step();
  for (; result == IoStatus::blocked; result = step()) {
    co_await socket.wait(deadline);
    if (socket.has_timed_out()) co_return std::unexpected("the connection attempt timed out");
  }
  if (result == IoStatus::ok) co_return Result<>();
  co_return std::unexpected(result == IoStatus::closed ? "the peer closed the connection" : socket.get_error());
}

}  // namespace loopcurb::net
