#pragma once

#include <poll.h>

#include <atomic>
#include <thread>

#include "loopcurb/core/file_descriptor.hpp"
#include "support/redis_server.hpp"

namespace loopcurb::store {

/// A TCP proxy to a loopback port that can drop responses and simulate a network partition.
class FaultyProxy {
 public:
  explicit FaultyProxy(std::uint16_t target_port) : target_port_(target_port), port_(bind_free_port(listener_.get())) {
    ::listen(listener_.get(), 16);
    thread_ = std::jthread([this](const std::stop_token& stop_token) {
      while (!stop_token.stop_requested()) poll_once();
    });
  }

  std::string get_url() const { return "redis://127.0.0.1:" + std::to_string(port_); }

  /// Forwards the next request that contains `text`, then closes its connection instead of forwarding the response. If
  /// `then_partition`, also closes every connection until `end_partition`.
  void drop_response_to(std::string text, bool then_partition = false) {
    const std::scoped_lock lock(mutex_);
    trigger_ = std::move(text);
    then_partition_ = then_partition;
  }

  void start_partition() { is_partitioned_ = true; }
  void end_partition() { is_partitioned_ = false; }
  int get_dropped_response_count() const { return dropped_response_count_; }

 private:
  struct ConnectionPair {
    FileDescriptor client;
    FileDescriptor server;
    bool drops_response = false;
  };

  void poll_once() {
    std::vector<pollfd> sockets{{listener_.get(), POLLIN}};
    for (const ConnectionPair& connection : connections_)
      sockets.insert(sockets.end(), {{connection.client.get(), POLLIN}, {connection.server.get(), POLLIN}});
    ::poll(sockets.data(), sockets.size(), 5);
    if (sockets[0].revents != 0) accept_connection();
    std::erase_if(connections_, [this](ConnectionPair& connection) {
      return is_partitioned_ || !forward_bytes(connection, true) || !forward_bytes(connection, false);
    });
  }

  void accept_connection() {
    ConnectionPair connection{FileDescriptor(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                              FileDescriptor(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))};
    const sockaddr_in address = make_loopback_address(target_port_);
    if (::connect(connection.server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
      connections_.push_back(std::move(connection));
    }
  }

  /// Returns false when the connection is closed.
  bool forward_bytes(ConnectionPair& connection, bool to_server) {
    std::array<char, 65536> buffer;
    const ssize_t size =
        ::recv((to_server ? connection.client : connection.server).get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    const std::string_view bytes(buffer.data(), static_cast<std::size_t>(size));
    const std::scoped_lock lock(mutex_);
    if (!to_server && connection.drops_response) {
      ++dropped_response_count_;
      is_partitioned_ = then_partition_;
      return false;
    }
    if (to_server && !trigger_.empty() && bytes.contains(trigger_)) {
      trigger_.clear();
      connection.drops_response = true;
    }
    return ::send((to_server ? connection.server : connection.client).get(), bytes.data(), bytes.size(),
                  MSG_NOSIGNAL) == size;
  }

  FileDescriptor listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::uint16_t target_port_;
  std::uint16_t port_;
  std::vector<ConnectionPair> connections_;
  std::mutex mutex_;
  std::string trigger_;
  bool then_partition_ = false;
  std::atomic<bool> is_partitioned_ = false;
  std::atomic<int> dropped_response_count_ = 0;
  std::jthread thread_;
};

}  // namespace loopcurb::store
