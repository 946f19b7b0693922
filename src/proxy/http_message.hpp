#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "loopcurb/core/text.hpp"
#include "loopcurb/net/client.hpp"

/// Header and body handling that is common to requests and responses.
namespace loopcurb::proxy {

inline bool is_header_in(const Header& header, std::span<const std::string_view> names) {
  return std::ranges::any_of(names,
                             [&header](std::string_view name) { return equals_ignoring_case(header.name, name); });
}

/// True for a hop-by-hop header, one that `connection` names, an X-Loopcurb header, and, if `is_body_changed`, a
/// header that describes the body's bytes.
bool is_excluded_header(const Header& header, std::string_view connection, bool is_body_changed);

/// Copies the headers of `source` that are neither excluded nor matched by `should_strip`.
Headers copy_end_to_end_headers(const Headers& source, bool is_body_changed, auto&& should_strip) {
  const std::string_view connection = source.get("connection");
  Headers headers;
  headers.reserve_like(source);
  for (const Header header : source.get_fields()) {
    if (!is_excluded_header(header, connection, is_body_changed) && !should_strip(header)) {
      headers.add(header.name, header.value);
    }
  }
  return headers;
}

/// Reads the rest of the response's body, still encoded. The result points into `buffer`, which must be empty, or
/// into the connection's read buffer.
net::Task<net::NetworkResult<std::string_view>> read_response_body(net::ClientExchange& exchange, std::string& buffer);

/// Returns the Content-Encoding, or an empty view for `identity`.
std::string_view get_content_encoding(const Headers& headers);

/// Returns `body` without its Content-Encoding, decoding into `buffer` if necessary; nullopt if decoding fails.
std::optional<std::string_view> decode_response_body(const Headers& headers, std::string_view body,
                                                     std::string& buffer);

}  // namespace loopcurb::proxy
