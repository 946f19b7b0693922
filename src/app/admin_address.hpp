#pragma once

#include <fmt/format.h>

#include <string>

#include "files.hpp"
#include "loopcurb/policy/config.hpp"

namespace loopcurb::app {

/// Returns the URL at which a local client reaches `listener`, which is bound to `port`.
inline std::string make_local_url(const policy::Listener& listener, std::uint16_t port) {
  std::string host = listener.host == "0.0.0.0" ? "127.0.0.1" : listener.host == "::" ? "::1" : listener.host;
  if (host.contains(':')) host = "[" + host + "]";
  return fmt::format("{}://{}:{}", listener.cert_file.empty() ? "http" : "https", host, port);
}

/// Reads a file such as the admin URL or token, without trailing whitespace. Returns an empty string on failure.
inline std::string read_single_line_file(const std::filesystem::path& file) {
  std::string line = read_file(file).value_or("");
  line.erase(line.find_last_not_of(" \r\n") + 1);
  return line;
}

}  // namespace loopcurb::app
