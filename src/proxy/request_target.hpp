#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "loopcurb/core/result.hpp"

namespace loopcurb::proxy {

/// A request target: `/[t/TEAM/][a/AGENT/]UPSTREAM/PATH[?QUERY]`. The views point into the parsed text.
struct RequestTarget {
  std::string team{};
  std::string agent{};
  std::string upstream{};
  std::string_view raw_path{};  // percent-encoded, with its leading slash
  std::string path{};           // `raw_path`, decoded
  std::string_view query{};
};

std::optional<std::string> decode_percent_escapes(std::string_view text);

/// Rejects a path that the provider might normalise to a different endpoint than loopcurb classified.
Result<RequestTarget> parse_request_target(std::string_view target);

}  // namespace loopcurb::proxy
