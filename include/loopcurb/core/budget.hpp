#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "loopcurb/core/enum_names.hpp"
#include "loopcurb/core/time.hpp"

namespace loopcurb {

enum class Period : std::uint8_t { hour, day, week, month };
constexpr auto get_enum_names(Period /*tag*/) {
  return std::to_array<std::string_view>({"hour", "day", "week", "month"});
}

/// Amounts in `usd` are nano-dollars.
enum class Unit : std::uint8_t { usd, tokens };
constexpr auto get_enum_names(Unit /*tag*/) { return std::to_array<std::string_view>({"usd", "tokens"}); }

struct Interval {
  Time begin{};
  Time end{};  // exclusive
};

struct Budget {
  Unit unit = Unit::usd;
  std::int64_t limit = 0;
  Period per = Period::month;
  bool each_user = false;
};

/// The usage of one budget in its current period.
struct BudgetStatus {
  std::string team{};
  std::string agent{};  // empty for the team's own budget
  std::string user{};   // for an `each: user` budget; empty for calls without a user
  Budget budget{};
  Interval period{};
  std::int64_t spent = 0;
  std::int64_t held = 0;
  bool exhausted = false;  // it has refused a call in this period
};

}  // namespace loopcurb
