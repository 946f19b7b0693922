#include "prices/built_in_files.hpp"

namespace loopcurb::policy::prices {

// NOLINTBEGIN(modernize-avoid-c-arrays): the compiler deduces each size from its #embed
std::string_view get_genai_prices_json() {
  static constexpr unsigned char kBytes[] = {
#embed "genai-prices.json"
  };
  return {reinterpret_cast<const char*>(kBytes), sizeof kBytes};
}

std::string_view get_price_additions_json() {
  static constexpr unsigned char kBytes[] = {
#embed "additions.json"
  };
  return {reinterpret_cast<const char*>(kBytes), sizeof kBytes};
}
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace loopcurb::policy::prices
