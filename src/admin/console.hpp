#pragma once

#include <optional>
#include <string_view>

#include "loopcurb/net/client.hpp"

namespace loopcurb::admin {

/// Returns the console's page (`/`) or one of its files (`/console/...`). They contain no data and need no token.
std::optional<net::Response> find_console_file(std::string_view path);

}  // namespace loopcurb::admin
