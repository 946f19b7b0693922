#include "request_target.hpp"

#include <algorithm>
#include <boost/url/decode_view.hpp>
#include <boost/url/pct_string_view.hpp>
#include <optional>

namespace loopcurb::proxy {
namespace {

constexpr std::size_t kMaxTargetBytes = 16384;

std::string_view consume_segment(std::string_view& path) {
  if (path.empty()) return {};
  const std::string_view segment = path.substr(1, path.find('/', 1) - 1);
  path.remove_prefix(segment.size() + 1);
  return segment;
}

bool is_ambiguous(std::string_view path) {
  const auto is_forbidden = [](char c) {
    return static_cast<unsigned char>(c) < ' ' || c == '\\' || c == ';' || c == '#' || c == '?';
  };
  if (std::ranges::any_of(path, is_forbidden)) return true;
  while (!path.empty()) {
    if (const std::string_view segment = consume_segment(path); segment == "." || segment == "..") return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> decode_percent_escapes(std::string_view text) {
  if (!text.contains('%')) return std::string(text);
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) return std::nullopt;
  return encoded->decode(boost::urls::encoding_opts(false));
}

Result<RequestTarget> parse_request_target(std::string_view target) {
  if (!target.starts_with('/') || target.size() > kMaxTargetBytes || target.contains('#')) {
    return std::unexpected(
        "the request target must be a path of at most 16 KB; loopcurb is a base URL, not an HTTP proxy");
  }
  std::string_view remaining = target.substr(0, target.find('?'));
  RequestTarget request_target{.query = target.substr(std::min(target.size(), remaining.size() + 1))};
  bool is_decodable = true;
  const auto decode = [&is_decodable](std::string_view text) {
    std::optional<std::string> decoded = decode_percent_escapes(text);
    is_decodable = is_decodable && decoded;
    return std::move(decoded).value_or("");
  };
  const auto consume_name = [&](std::string_view prefix) {
    if (!remaining.starts_with(prefix)) return std::string();
    consume_segment(remaining);
    return decode(consume_segment(remaining));
  };
  request_target.team = consume_name("/t/");
  request_target.agent = consume_name("/a/");
  request_target.upstream = decode(consume_segment(remaining));
  // A base URL that ends in a slash makes some clients send two.
  while (remaining.starts_with("//")) remaining.remove_prefix(1);
  request_target.raw_path = remaining;
  request_target.path = decode(remaining);
  if (!is_decodable) return std::unexpected("the path contains an invalid percent escape");
  if (is_ambiguous(request_target.path))
    return std::unexpected("the path must not contain . or .. segments, control characters, or any of \\ ; # ?");
  return request_target;
}

}  // namespace loopcurb::proxy
