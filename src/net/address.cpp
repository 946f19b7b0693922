#include "address.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <cstring>
#include <system_error>
#include <utility>

#include "loopcurb/core/text.hpp"
#include "loopcurb/net/server.hpp"

namespace loopcurb::net {
namespace {

/// Returns the 4 or 16 bytes of the IP address in `text`, or an empty string if it is not one.
std::string parse_ip_address(std::string_view text) {
  const std::string null_terminated(strip_brackets(text));
  std::array<char, 16> bytes{};
  if (inet_pton(AF_INET, null_terminated.c_str(), bytes.data()) == 1) return {bytes.data(), 4};
  if (inet_pton(AF_INET6, null_terminated.c_str(), bytes.data()) == 1) return {bytes.data(), 16};
  return {};
}

}  // namespace

Result<std::vector<SocketAddress>> resolve_host(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* address_list = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &address_list);
  if (error != 0) {
    return std::unexpected(error == EAI_SYSTEM ? std::generic_category().message(errno) : gai_strerror(error));
  }
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = address_list; entry != nullptr; entry = entry->ai_next) {
    SocketAddress& address = addresses.emplace_back();
    address.size = entry->ai_addrlen;
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(address_list);
  return addresses;
}

std::uint16_t get_local_port(int socket) {
  sockaddr_in6 address{};  // the port has the same offset in both address families
  socklen_t size = sizeof(address);
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

std::string_view strip_brackets(std::string_view host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

bool is_in_network(std::string_view host, std::string_view network) {
  const std::size_t slash = network.find('/');
  const std::string address = parse_ip_address(host);
  const std::string network_address = parse_ip_address(network.substr(0, slash));
  const std::int64_t address_bits = std::ssize(network_address) * 8;
  const auto prefix_bits =
      slash == std::string_view::npos ? address_bits : parse_integer(network.substr(slash + 1)).value_or(-1);
  if (address.empty() || address.size() != network_address.size() || prefix_bits < 0 || prefix_bits > address_bits)
    return false;
  for (std::size_t bit = 0; std::cmp_less(bit, prefix_bits); ++bit) {
    if ((static_cast<unsigned char>(address[bit / 8] ^ network_address[bit / 8]) & (0x80U >> (bit % 8))) != 0)
      return false;
  }
  return true;
}

bool is_loopback(std::string_view host) {
  return host == "127.0.0.1" || equals_ignoring_case(host, "localhost") || is_in_network(host, "127.0.0.0/8") ||
         is_in_network(host, "::1") || is_in_network(host, "::ffff:127.0.0.0/104");
}

}  // namespace loopcurb::net
