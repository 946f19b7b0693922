#include "loopcurb/policy/calendar.hpp"

#include <gtest/gtest.h>

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;

Time make_utc_time(std::chrono::year_month_day day, Duration time_of_day = {}) {
  return std::chrono::sys_days(day) + time_of_day;
}

std::string format_period(const Calendar& calendar, Period period_type, Time time) {
  const Interval period = calendar.get_period(period_type, time);
  return format_time(period.begin) + " " + format_time(period.end);
}

TEST(Calendar, StartsWeekOnMonday) {
  EXPECT_EQ(format_period({}, Period::week, make_utc_time(2027y / 1 / 3, 23h)),
            "2026-12-28T00:00:00Z 2027-01-04T00:00:00Z");
  EXPECT_EQ(format_period({}, Period::week, make_utc_time(2027y / 1 / 4)), "2027-01-04T00:00:00Z 2027-01-11T00:00:00Z");
}

TEST(Calendar, IncludesLeapDayInFebruary) {
  EXPECT_EQ(format_period({}, Period::month, make_utc_time(2028y / 2 / 29, 5h)),
            "2028-02-01T00:00:00Z 2028-03-01T00:00:00Z");
}

TEST(Calendar, EndsDayAtLocalMidnight) {
  const Calendar tokyo = Calendar::load_zone("Asia/Tokyo").value();
  const Time midnight = make_utc_time(2027y / 1 / 2, 15h);
  EXPECT_EQ(tokyo.get_period(Period::day, midnight - 1us).end, midnight);
  EXPECT_EQ(tokyo.get_period(Period::day, midnight).begin, midnight);
  EXPECT_EQ(Calendar().get_period(Period::day, midnight).begin, make_utc_time(2027y / 1 / 2));
  EXPECT_EQ(tokyo.format_local_time("%F %R", midnight), "2027-01-03 00:00");
}

TEST(Calendar, AlignsHourToHalfHourOffset) {
  EXPECT_EQ(format_period(Calendar::load_zone("Asia/Kolkata").value(), Period::hour, make_utc_time(2027y / 1 / 2, 10h)),
            "2027-01-02T09:30:00Z 2027-01-02T10:30:00Z");
}

TEST(Calendar, SplitsRepeatedHourAtDstEnd) {
  const Calendar berlin = Calendar::load_zone("Europe/Berlin").value();
  const Time transition = make_utc_time(2026y / 10 / 25, 1h);
  EXPECT_EQ(berlin.get_period(Period::hour, transition - 30min).end, transition);
  EXPECT_EQ(berlin.get_period(Period::hour, transition + 30min).begin, transition);
  EXPECT_EQ(format_period(berlin, Period::day, transition), "2026-10-24T22:00:00Z 2026-10-25T23:00:00Z");
}

TEST(Calendar, StartsDayAtTransitionWhenMidnightIsSkipped) {
  EXPECT_EQ(
      format_period(Calendar::load_zone("America/Santiago").value(), Period::day, make_utc_time(2024y / 9 / 8, 12h)),
      "2024-09-08T04:00:00Z 2024-09-09T03:00:00Z");
}

TEST(Calendar, StartsDayAtFirstOfTwoMidnights) {
  EXPECT_EQ(
      format_period(Calendar::load_zone("America/Havana").value(), Period::day, make_utc_time(2024y / 11 / 3, 12h)),
      "2024-11-03T04:00:00Z 2024-11-04T05:00:00Z");
}

TEST(Calendar, ShortensWeekAndMonthAtDstStart) {
  const Calendar berlin = Calendar::load_zone("Europe/Berlin").value();
  const Time transition = make_utc_time(2026y / 3 / 29, 1h);
  EXPECT_EQ(format_period(berlin, Period::week, transition), "2026-03-22T23:00:00Z 2026-03-29T22:00:00Z");
  EXPECT_EQ(format_period(berlin, Period::month, transition), "2026-02-28T23:00:00Z 2026-03-31T22:00:00Z");
}

TEST(Calendar, KeepsConfiguredNameOfLinkedZone) {
  const Calendar japan = Calendar::load_zone("Japan").value();
  EXPECT_EQ(japan.get_zone_name(), "Japan");
  EXPECT_EQ(format_time(japan.get_day_start(2027y / 1 / 2)), "2027-01-01T15:00:00Z");
}

TEST(Calendar, RejectsUnknownZone) { EXPECT_FALSE(Calendar::load_zone("Europe/Atlantis")); }

}  // namespace
}  // namespace loopcurb::policy
