#include "loopcurb/core/timestamp.hpp"

#include <gtest/gtest.h>

namespace loopcurb {
namespace {

using namespace std::chrono_literals;

TEST(Timestamp, ParsesEquivalentForms) {
  constexpr std::chrono::sys_seconds kExpected = std::chrono::sys_days(2027y / 1 / 2) + 17h;
  for (const char* text : {"2027-01-02T17:00:00Z", "2027-01-02T17:00:00.999999999999Z", "2027-01-03T02:30:00+09:30",
                           "2027-01-02T09:00:00-0800", "2027-01-02T18:00:00+01", "2027-01-02T18:02:03+01:02:03",
                           "2027-01-02T16:59:60Z", " 2027-1-2T17:0:0Z\n"}) {
    EXPECT_EQ(parse_timestamp(text), kExpected) << text;
  }
}

TEST(Timestamp, RejectsInvalidInput) {
  for (const char* text :
       {"", "T", "TZ", "2027-01-02", "2027-01-02T17:00:00", "2027-01-02T17:00Z", "2027-01-02 17:00:00Z",
        "2027-02-29T17:00:00Z", "2027-01-02T24:00:00Z", "2027-01-02T17:00:61Z", "2027-01-02T17:00:00.Z",
        "2027-01-02T17:00:00Z1", "2027-01-02T17:00:00+", "2027-01-02T17:00:00+130", "2027-01-02T17:00:00+24:00"}) {
    EXPECT_FALSE(parse_timestamp(text)) << text;
  }
}

TEST(Date, ParsesOnlyExistingDays) {
  EXPECT_EQ(parse_date("2028-02-29"), 2028y / 2 / 29);
  for (const char* text : {"", "2027", "2027-01", "2027-02-29", "2027-13-01", "2027-01-02x", "2027-01-02T17:00:00Z"}) {
    EXPECT_FALSE(parse_date(text)) << text;
  }
}

TEST(Date, ClampsYear) {
  EXPECT_EQ(parse_date("999999-01-01"), 32000y / 1 / 1);
  EXPECT_EQ(parse_date("-999999-01-01"), -32000y / 1 / 1);
}

}  // namespace
}  // namespace loopcurb
