#include "raw_client.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <cerrno>
#include <utility>

#include "loopcurb/core/text.hpp"
#include "support/reserved_port.hpp"

namespace loopcurb {

RawClient::RawClient(const std::string& url) : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const auto port = static_cast<std::uint16_t>(parse_integer(url.substr(url.rfind(':') + 1)).value());
  const sockaddr_in address = make_loopback_address(port);
  const timeval timeout{.tv_sec = 60};
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  EXPECT_EQ(::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
}

void RawClient::write(std::string_view bytes) const {
  EXPECT_EQ(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

void RawClient::post(const std::string& target, const std::string& body, const std::string& extra_headers) const {
  write(fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\n{}Content-Length: {}\r\n\r\n{}", target, extra_headers,
                    body.size(), body));
}

bool RawClient::read_until(std::string_view text) {
  std::array<char, 16384> buffer{};
  while (!received.contains(text)) {
    const ssize_t size = ::recv(socket_, buffer.data(), buffer.size(), 0);
    EXPECT_FALSE(size < 0 && errno == EAGAIN) << "timed out waiting for \"" << text << "\"; received:\n" << received;
    if (size <= 0) return false;
    received.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return true;
}

void RawClient::close() {
  if (socket_ >= 0) ::close(std::exchange(socket_, -1));
}

}  // namespace loopcurb
