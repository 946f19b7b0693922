#include "loopcurb/core/money.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace loopcurb {

NanoUsd from_usd(double usd) {
  if (!(usd > 0)) return 0;
  return std::llround(std::min(usd * kNanoUsdPerUsd, static_cast<double>(kMaxAmount)));
}

std::string format_usd(NanoUsd amount) {
  const NanoUsd size = std::abs(amount);
  std::string text = amount < 0 ? "-" : "";
  text += fmt::format_int(size / kNanoUsdPerUsd).c_str();
  if (const NanoUsd fraction = size % kNanoUsdPerUsd; fraction != 0) {
    // Adding one dollar preserves the fraction's leading zeros.
    text.append(".").append(fmt::format_int(kNanoUsdPerUsd + fraction).c_str() + 1);
    text.erase(text.find_last_not_of('0') + 1);
  }
  return text;
}

}  // namespace loopcurb
