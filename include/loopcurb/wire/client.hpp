#pragma once

#include <cstdint>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/core/request_info.hpp"
#include "loopcurb/core/result.hpp"

namespace loopcurb::wire {

/// Clients that need a client-specific refusal response.
enum class ClientType : std::uint8_t { other, codex, opencode };

ClientType detect_client(const Headers& headers);

/// Parses the `X-Loopcurb-*` run headers and the equivalent headers of Claude Code, Codex and opencode.
Result<RunHeaders> parse_run_headers(const Headers& headers);

}  // namespace loopcurb::wire
