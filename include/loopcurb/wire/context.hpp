#pragma once

#include <string>
#include <string_view>

#include "loopcurb/core/result.hpp"

namespace loopcurb::wire {

/// Returns the unescaped system prompt and message history of the request `body`, in any format.
Result<std::string> extract_context_text(std::string_view body);

}  // namespace loopcurb::wire
