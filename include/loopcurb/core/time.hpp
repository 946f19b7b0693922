#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace loopcurb {

using Duration = std::chrono::microseconds;
using Time = std::chrono::sys_time<Duration>;

/// Injected wherever time matters, so that periods and expiry can be tested without sleeping.
using Clock = std::function<Time()>;

inline Time get_system_time() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

/// RFC 3339 in UTC, to the second: `2027-01-02T17:00:00Z`.
std::string format_time(Time time);

/// Parses `500ms`, `1.5h`, `1h30m` or `7 days`, up to a hundred years.
std::optional<Duration> parse_duration(std::string_view text);

}  // namespace loopcurb
