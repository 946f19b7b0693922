#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "loopcurb/core/budget.hpp"

namespace loopcurb::policy {

/// Computes budget periods in one time zone, by default UTC. Weeks start on Monday. Thread-safe.
class Calendar {
 public:
  /// Returns nullopt for an unknown `iana_name`. Any zone other than UTC loads the time zone database, which then stays
  /// in memory.
  static std::optional<Calendar> load_zone(std::string_view iana_name);

  std::string_view get_zone_name() const { return zone_name_; }

  /// Returns the period that contains `time`. On the hot path: the last result is cached, and a hit takes a few
  /// nanoseconds.
  Interval get_period(Period period_type, Time time) const;

  /// Returns the first instant of `date`, also if a clock change skips or repeats its midnight.
  Time get_day_start(std::chrono::year_month_day date) const;

  /// Formats `time` in this zone with the strftime pattern `format`, which must not contain `%z` or `%Z`.
  std::string format_local_time(std::string_view format, Time time) const;

 private:
  std::chrono::local_seconds to_local_time(Time time) const;
  Interval compute_period(Period period_type, Time time) const;

  const std::chrono::time_zone* zone_ = nullptr;  // null for UTC
  std::string zone_name_ = "UTC";
};

}  // namespace loopcurb::policy
