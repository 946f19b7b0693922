#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace loopcurb {

/// Parses a date such as `2027-01-02`, ignoring surrounding whitespace. The year is clamped to ±32000.
std::optional<std::chrono::year_month_day> parse_date(std::string_view text);

/// Parses an RFC 3339 timestamp such as `2027-01-02T17:00:00.5+01:00`, and discards its fraction of a second. The date
/// is as for `parse_date`. The UTC offset is required, and may also be written `+01` or `+0100`.
std::optional<std::chrono::sys_seconds> parse_timestamp(std::string_view text);

}  // namespace loopcurb
