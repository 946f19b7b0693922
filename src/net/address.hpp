#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/result.hpp"

namespace loopcurb::net {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

/// Returns at least one address, in order of preference. Blocking.
Result<std::vector<SocketAddress>> resolve_host(const std::string& host, std::uint16_t port);

std::uint16_t get_local_port(int socket);

std::string_view strip_brackets(std::string_view host);

/// Whether `host` is an IP address in `network`, which is a single address or a CIDR range such as `10.0.0.0/8`.
bool is_in_network(std::string_view host, std::string_view network);

}  // namespace loopcurb::net
