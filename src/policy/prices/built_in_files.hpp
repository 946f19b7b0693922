#pragma once

#include <string_view>

namespace loopcurb::policy::prices {

/// Returns the contents of genai-prices.json.
std::string_view get_genai_prices_json();
/// Returns the contents of additions.json.
std::string_view get_price_additions_json();

}  // namespace loopcurb::policy::prices
