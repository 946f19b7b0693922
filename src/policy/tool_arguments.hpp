#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "loopcurb/core/tool_call.hpp"

namespace loopcurb::policy {

/// Returns the same text for arguments that are equal as JSON. Invalid or ambiguous JSON is returned unchanged.
std::string canonicalize_arguments(const ToolCall& call);

/// Returns `text` with each credential replaced by `[masked]`, truncated to about `max_bytes` and followed by `…` if
/// truncated.
std::string mask_credentials(std::string_view text, std::size_t max_bytes);

}  // namespace loopcurb::policy
