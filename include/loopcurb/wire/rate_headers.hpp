#pragma once

#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/core/rate_limit_info.hpp"

namespace loopcurb::wire {

/// `error_body` is empty for a successful response. A 429 caused by the provider's spend limit does not set `limited`,
/// because a retry cannot succeed.
RateLimitInfo parse_rate_limit_info(int status, const Headers& headers, std::string_view error_body, Time now);

}  // namespace loopcurb::wire
