#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <spdlog/spdlog.h>

#include <condition_variable>
#include <system_error>

#include "address.hpp"
#include "server_connection.hpp"

namespace loopcurb::net {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxAcceptsPerIteration = 64;
/// When file descriptors are exhausted, clients wait in the backlog for this long before they are rejected.
constexpr Duration kFdExhaustionTimeout = 2s;
constexpr Duration kFdExhaustionRetryDelay = 100ms;
constexpr std::string_view kFdExhaustionResponse =
    "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nRetry-After: 1\r\nConnection: close\r\n"
    "Content-Length: 61\r\n\r\n"
    R"({"error":{"message":"loopcurb has no file descriptor left."}})";

FileDescriptor open_reserve_fd() { return FileDescriptor(::open("/dev/null", O_RDONLY | O_CLOEXEC)); }

Result<FileDescriptor> bind_listener(const SocketAddress& address) {
  FileDescriptor fd(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int enabled = 1;
  // Accepted sockets inherit these options.
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof(enabled)) != 0 ||
      setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof(enabled)) != 0 ||
      ::bind(fd.get(), address.get(), address.size) != 0 || ::listen(fd.get(), SOMAXCONN) != 0) {
    return std::unexpected(std::generic_category().message(errno));
  }
  return fd;
}

Result<FileDescriptor> bind_listener(const ServerOptions& options) {
  auto addresses = resolve_host(std::string(strip_brackets(options.host)), options.port);
  if (!addresses) return std::unexpected(addresses.error());
  // For a name such as localhost, clients are most likely to try the IPv4 address.
  const auto ipv4 =
      std::ranges::find(*addresses, AF_INET, [](const SocketAddress& a) { return int{a.storage.ss_family}; });
  return bind_listener(ipv4 != addresses->end() ? *ipv4 : addresses->front());
}

/// Accepts connections on the first event loop. Its coroutines and posted callbacks share ownership of it.
class Listener final : public std::enable_shared_from_this<Listener>, public IoEventHandler {
 public:
  Listener(const ServerOptions& options, Handler handler, std::span<EventLoop* const> loops)
      : server_state(options, std::move(handler)), shards_(loops.size()) {
    for (std::size_t i = 0; i < loops.size(); ++i) shards_[i].loop = loops[i];
  }

  void start(FileDescriptor fd) {
    fd_ = std::move(fd);
    shards_.front().loop->spawn(run_accept_loop(acquire_task_guard()));
  }

  void drain() {
    server_state.draining = true;
    shards_.front().loop->post([self = shared_from_this()] { self->waiter_.wake(); });
    for_each_connection(&ServerConnection::close_if_idle);
  }

  void disconnect() {
    disconnecting_ = true;
    drain();
    for_each_connection(&ServerConnection::disconnect);
  }

  void wait_until_idle(Duration timeout) {
    std::unique_lock lock(mutex_);
    idle_condition_.wait_until(lock, compute_deadline(timeout), [this] { return active_task_count_ == 0; });
  }

  ServerState server_state;

 private:
  struct Shard {
    EventLoop* loop = nullptr;
    boost::intrusive::list<ServerConnection, boost::intrusive::constant_time_size<false>> connections;
  };

  struct TaskGuardDeleter {
    std::shared_ptr<Listener> owner;
    void operator()(Listener* listener) const {
      const std::scoped_lock lock(listener->mutex_);
      if (--listener->active_task_count_ == 0) listener->idle_condition_.notify_all();
    }
  };
  /// Held by each coroutine that `wait_until_idle` waits for.
  using TaskGuard = std::unique_ptr<Listener, TaskGuardDeleter>;

  TaskGuard acquire_task_guard() {
    const std::scoped_lock lock(mutex_);
    ++active_task_count_;
    return {this, TaskGuardDeleter{shared_from_this()}};
  }

  void handle_events(std::uint32_t /*events*/) override { waiter_.wake(); }

  void for_each_connection(void (ServerConnection::*action)()) {
    for (Shard& shard : shards_) {
      shard.loop->post([self = shared_from_this(), &shard, action] {
        for (ServerConnection& connection : shard.connections) (connection.*action)();
      });
    }
  }

  Task<> run_accept_loop(TaskGuard /*guard*/) {
    EventLoop::Impl& loop = EventLoop::get_current().get_impl();
    loop.register_handler(fd_.get(), *this);
    while (!server_state.draining) {
      const int error = accept_connections(kMaxAcceptsPerIteration);
      if (error == EAGAIN) {
        exhausted_since_.reset();
        co_await waiter_.suspend_until(Deadline::max());
      } else {
        const bool is_exhausted = error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
        if (is_exhausted) handle_fd_exhaustion(error);
        const Duration delay = is_exhausted ? kFdExhaustionRetryDelay : Duration::zero();
        co_await sleep_for(delay);
      }
    }
    accept_connections(SOMAXCONN);  // clients in the backlog may already have sent their requests
    loop.unregister_handler(fd_.get());
    fd_ = FileDescriptor();
  }

  FileDescriptor accept_connection() const {
    return FileDescriptor(accept4(fd_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  }

  /// Returns the `errno` of the first failed accept, or 0 after `max_count` connections.
  int accept_connections(int max_count) {
    for (int i = 0; i < max_count; ++i) {
      FileDescriptor client = accept_connection();
      if (!client) return errno;
      Shard& shard = shards_[next_shard_++ % shards_.size()];
      shard.loop->spawn(serve_connection(acquire_task_guard(), shard, std::move(client)));
    }
    return 0;
  }

  Task<> serve_connection(TaskGuard /*guard*/, Shard& shard, FileDescriptor client) {
    if (disconnecting_) co_return;
    ServerConnection connection(server_state, std::move(client));
    shard.connections.push_back(connection);
    co_await connection.serve();
  }

  void handle_fd_exhaustion(int error) {
    if (!exhausted_since_) {
      exhausted_since_ = get_steady_time();
      spdlog::warn("cannot accept connections: {}; closing idle connections", std::generic_category().message(error));
    }
    for_each_connection(&ServerConnection::close_if_idle);
    if (get_steady_time() < *exhausted_since_ + kFdExhaustionTimeout) return;
    reserve_fd_ = FileDescriptor();
    for (int i = 0; i < SOMAXCONN; ++i) {
      const FileDescriptor client = accept_connection();
      if (!client) break;
      if (server_state.tls_context) continue;
      ::send(client.get(), kFdExhaustionResponse.data(), kFdExhaustionResponse.size(), MSG_NOSIGNAL);
      ::recv(client.get(), nullptr, std::size_t{1} << 30U, MSG_TRUNC);  // unread input would reset the connection
    }
    reserve_fd_ = open_reserve_fd();
  }

  std::vector<Shard> shards_;
  std::size_t next_shard_ = 0;
  FileDescriptor fd_;
  FileDescriptor reserve_fd_ = open_reserve_fd();  // closed temporarily to accept and reject clients
  Waiter waiter_;
  std::optional<Deadline> exhausted_since_;
  std::atomic<bool> disconnecting_ = false;

  std::mutex mutex_;
  std::condition_variable idle_condition_;
  int active_task_count_ = 0;
};

class RunningServer final : public Server {
 public:
  RunningServer(std::shared_ptr<Listener> listener, FileDescriptor fd)
      : listener_(std::move(listener)), port_(get_local_port(fd.get())) {
    listener_->start(std::move(fd));
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): a shared_ptr always owns the listener
  ~RunningServer() override {
    listener_->disconnect();
    listener_->wait_until_idle(Duration::max());
    listener_->server_state.handler = nullptr;  // destroys its captures here, not later on an event loop
  }
  RunningServer(const RunningServer&) = delete;
  RunningServer& operator=(const RunningServer&) = delete;

  std::uint16_t get_port() const override { return port_; }

  void drain(Duration grace) override {
    listener_->drain();
    listener_->wait_until_idle(grace);
  }

 private:
  std::shared_ptr<Listener> listener_;
  std::uint16_t port_;
};

}  // namespace

Result<std::unique_ptr<Server>> Server::listen(const ServerOptions& options, std::span<EventLoop* const> loops,
                                               Handler handler) {
  auto listener = std::make_shared<Listener>(options, std::move(handler), loops);
  if (!options.cert_file.empty() || !options.key_file.empty()) {
    auto tls_context = TlsServerContext::load(options.cert_file, options.key_file);
    if (!tls_context) return std::unexpected(tls_context.error());
    listener->server_state.tls_context = std::move(*tls_context);
  }
  auto fd = bind_listener(options);
  if (!fd) return std::unexpected(fmt::format("cannot listen on {}:{}: {}", options.host, options.port, fd.error()));
  return std::make_unique<RunningServer>(std::move(listener), std::move(*fd));
}

}  // namespace loopcurb::net
