#include "fleet/lua_scripts.hpp"

namespace loopcurb::store {

// NOLINTBEGIN(modernize-avoid-c-arrays): the compiler deduces each size from its #embed
std::string_view get_transact_script() {
  static constexpr unsigned char kBytes[] = {
#embed "transact.lua"
  };
  return {reinterpret_cast<const char*>(kBytes), sizeof kBytes};
}

std::string_view get_feed_script() {
  static constexpr unsigned char kBytes[] = {
#embed "feed.lua"
  };
  return {reinterpret_cast<const char*>(kBytes), sizeof kBytes};
}
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace loopcurb::store
