#pragma once

#include <string_view>

namespace loopcurb::store {

/// Returns the contents of transact.lua.
std::string_view get_transact_script();
/// Returns the contents of feed.lua.
std::string_view get_feed_script();

}  // namespace loopcurb::store
