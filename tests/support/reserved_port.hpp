#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <stdexcept>

namespace loopcurb {

inline sockaddr_in make_loopback_address(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/// Binds `socket` to a free loopback port and returns the port.
inline std::uint16_t bind_free_port(int socket) {
  sockaddr_in address = make_loopback_address(0);
  socklen_t size = sizeof address;
  auto* generic_address = reinterpret_cast<sockaddr*>(&address);
  if (::bind(socket, generic_address, size) != 0 || ::getsockname(socket, generic_address, &size) != 0) {
    throw std::runtime_error("cannot bind a free loopback port");
  }
  return ntohs(address.sin_port);
}

/// Reserves a port, so that a server that sets SO_REUSEADDR can restart on it without another process taking it.
class ReservedPort {
 public:
  ReservedPort() {
    const int enabled = 1;
    ::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof enabled);
    number_ = bind_free_port(socket_);
  }
  ~ReservedPort() { ::close(socket_); }
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;

  std::uint16_t get_number() const { return number_; }

 private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::uint16_t number_ = 0;
};

}  // namespace loopcurb
