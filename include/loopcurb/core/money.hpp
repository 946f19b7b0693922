#pragma once

#include <cstdint>
#include <string>

namespace loopcurb {

/// Money, in billionths of a US dollar.
using NanoUsd = std::int64_t;

inline constexpr NanoUsd kNanoUsdPerUsd = 1'000'000'000;

/// The maximum of one amount, in nano-dollars or tokens. Thousands of such amounts can be added without overflow.
inline constexpr std::int64_t kMaxAmount = 1'000'000 * kNanoUsdPerUsd;

/// Rounds to the nearest nano-dollar and clamps to [0, kMaxAmount].
NanoUsd from_usd(double usd);

inline double to_usd(NanoUsd amount) { return static_cast<double>(amount) / kNanoUsdPerUsd; }

/// Exact, without trailing zeros or a currency sign: `0.00026`.
std::string format_usd(NanoUsd amount);

}  // namespace loopcurb
