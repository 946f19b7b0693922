#include "loopcurb/policy/calendar.hpp"

#include <fmt/chrono.h>

#include <array>
#include <stdexcept>
#include <utility>

namespace loopcurb::policy {

std::optional<Calendar> Calendar::load_zone(std::string_view iana_name) {
  Calendar calendar;
  calendar.zone_name_ = iana_name;
  if (iana_name == "UTC" || iana_name == "Etc/UTC") return calendar;
  try {
    calendar.zone_ = std::chrono::locate_zone(iana_name);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  return calendar;
}

std::chrono::local_seconds Calendar::to_local_time(Time time) const {
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  return zone_ != nullptr ? zone_->to_local(second) : std::chrono::local_seconds(second.time_since_epoch());
}

Time Calendar::get_day_start(std::chrono::year_month_day date) const {
  const std::chrono::local_days day(date);
  return zone_ != nullptr ? zone_->to_sys(day, std::chrono::choose::earliest) : Time(day.time_since_epoch());
}

Interval Calendar::compute_period(Period period_type, Time time) const {
  namespace chrono = std::chrono;
  const chrono::local_seconds local = to_local_time(time);
  const chrono::local_days day = chrono::floor<chrono::days>(local);
  const chrono::year_month_day date(day);
  switch (period_type) {
    case Period::hour: {
      // Computed from the instant, since one local hour occurs twice when daylight saving time ends.
      const Time begin = chrono::floor<chrono::seconds>(time) - (local - chrono::floor<chrono::hours>(local));
      return {begin, begin + chrono::hours(1)};
    }
    case Period::day: return {get_day_start(date), get_day_start(chrono::year_month_day(day + chrono::days(1)))};
    case Period::week: {
      const chrono::local_days monday = day - (chrono::weekday(day) - chrono::Monday);
      return {get_day_start(chrono::year_month_day(monday)),
              get_day_start(chrono::year_month_day(monday + chrono::weeks(1)))};
    }
    case Period::month: {
      const chrono::year_month_day first_day = date.year() / date.month() / 1;
      return {get_day_start(first_day), get_day_start(first_day + chrono::months(1))};
    }
  }
  std::unreachable();
}

Interval Calendar::get_period(Period period_type, Time time) const {
  struct CachedPeriod {
    const std::chrono::time_zone* zone = nullptr;
    Interval period{};
  };
  static thread_local std::array<CachedPeriod, kEnumNames<Period>.size()> cached_periods;

  CachedPeriod& cached = cached_periods.at(std::to_underlying(period_type));
  if (time < cached.period.begin || time >= cached.period.end || cached.zone != zone_) {
    cached = {zone_, compute_period(period_type, time)};
  }
  return cached.period;
}

std::string Calendar::format_local_time(std::string_view format, Time time) const {
  return fmt::format(fmt::runtime(fmt::format("{{:{}}}", format)),
                     fmt::gmtime(to_local_time(time).time_since_epoch().count()));
}

}  // namespace loopcurb::policy
