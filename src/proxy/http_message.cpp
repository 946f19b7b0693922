#include "http_message.hpp"

#include <array>
#include <ranges>

#include "loopcurb/net/decoder.hpp"

namespace loopcurb::proxy {
namespace {

/// About three times the largest batch of embeddings.
constexpr std::size_t kMaxBufferedResponseBytes = std::size_t{256} << 20U;

constexpr std::array kHopByHopHeaders = std::to_array<std::string_view>(
    {"te", "trailer", "upgrade", "proxy-authorization", "proxy-authenticate", "proxy-connection", "http2-settings"});
constexpr std::array kBodyHeaders =
    std::to_array<std::string_view>({"content-encoding", "content-md5", "content-digest", "digest", "etag"});

bool is_connection_option(std::string_view connection, std::string_view name) {
  if (connection.size() < name.size()) return false;
  return std::ranges::any_of(connection | std::views::split(','), [name](auto range) {
    std::string_view token(range);
    token.remove_prefix(std::min(token.size(), token.find_first_not_of(' ')));
    return equals_ignoring_case(token, name);
  });
}

}  // namespace

bool is_excluded_header(const Header& header, std::string_view connection, bool is_body_changed) {
  return is_header_in(header, kHopByHopHeaders) || starts_with_ignoring_case(header.name, "x-loopcurb-") ||
         is_connection_option(connection, header.name) || (is_body_changed && is_header_in(header, kBodyHeaders));
}

net::Task<net::NetworkResult<std::string_view>> read_response_body(net::ClientExchange& exchange, std::string& buffer) {
  while (!exchange.is_done()) {
    const net::NetworkResult<std::string_view> chunk = co_await exchange.read_some();
    if (!chunk || (exchange.is_done() && buffer.empty())) co_return chunk;
    const std::uint64_t expected_size =
        std::max<std::uint64_t>(exchange.get_content_length().value_or(0), buffer.size() + chunk->size());
    if (expected_size > kMaxBufferedResponseBytes) {
      co_return std::unexpected(
          net::NetworkError{net::NetworkError::Kind::aborted, true, "sent a response of more than 256 MiB"});
    }
    if (buffer.empty()) buffer.reserve(expected_size);
    buffer += *chunk;
  }
  co_return std::string_view(buffer);
}

std::string_view get_content_encoding(const Headers& headers) {
  const std::string_view encoding = headers.get("content-encoding");
  return equals_ignoring_case(encoding, "identity") ? "" : encoding;
}

std::optional<std::string_view> decode_response_body(const Headers& headers, std::string_view body,
                                                     std::string& buffer) {
  const std::string_view encoding = get_content_encoding(headers);
  if (encoding.empty()) return body;
  const std::unique_ptr<net::Decoder> decoder = net::Decoder::make(encoding);
  if (!decoder || !decoder->feed(body, buffer, kMaxBufferedResponseBytes)) return std::nullopt;
  return buffer;
}

}  // namespace loopcurb::proxy
