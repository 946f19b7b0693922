#include "loopcurb/core/timestamp.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <spanstream>
#include <string>

namespace loopcurb {
namespace {

/// A leap year within the range of `std::chrono::year`, so that clamping keeps every day of the year valid.
constexpr std::int64_t kMaxYear = 32'000;

std::string_view strip_whitespace(std::string_view text) {
  constexpr std::string_view kWhitespace = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kWhitespace)));
  return text.substr(0, text.find_last_not_of(kWhitespace) + 1);
}

/// Returns nullopt unless `format` matches all of `text`.
template <class T>
std::optional<T> parse_with_format(std::string_view text, const char* format) {
  std::ispanstream stream(text);
  T value{};
  const bool is_match = stream >> std::chrono::parse(format, value) && stream.rdbuf()->in_avail() <= 0;
  return is_match ? std::optional(value) : std::nullopt;
}

std::optional<std::chrono::year_month_day> parse_date_part(std::string_view text) {
  // `%Y` would reject a year above 32767, which clients send to mean "no end".
  std::int64_t year = 0;
  const auto [year_end, error] = std::from_chars(text.begin(), text.end(), year);
  const auto month_day = parse_with_format<std::chrono::month_day>({year_end, text.end()}, "-%m-%d");
  if (error != std::errc{} || !month_day) return std::nullopt;
  const auto date = std::chrono::year(static_cast<int>(std::clamp(year, -kMaxYear, kMaxYear))) / *month_day;
  return date.ok() ? std::optional(date) : std::nullopt;
}

std::optional<std::chrono::seconds> parse_time_part(std::string_view text) {
  if (const std::size_t point = text.find('.'); point != std::string_view::npos) {
    const std::string_view fraction = text.substr(point + 1);
    if (fraction.empty() || fraction.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
    text = text.substr(0, point);
  }
  // `%S` rejects a leap second, which counts as the start of the next minute.
  if (const auto minute = parse_with_format<std::chrono::seconds>(text, "%H:%M:60")) {
    return *minute + std::chrono::minutes(1);
  }
  return parse_with_format<std::chrono::seconds>(text, "%H:%M:%S");
}

/// Accepts `Z` and `±hh[[:]mm[[:]ss]]`; `%Ez` accepts only `±hh[:mm]`. `text` starts with Z or a sign.
std::optional<std::chrono::seconds> parse_utc_offset(std::string_view text) {
  if (text.starts_with('Z')) return text.size() == 1 ? std::optional(std::chrono::seconds::zero()) : std::nullopt;
  std::string digits(text.substr(1));
  for (const std::size_t index : {2U, 4U}) {
    if (index + 1 < digits.size() && digits[index] == ':') digits.erase(index, 1);
  }
  if (digits.empty() || digits.size() % 2 != 0 || digits.size() > 6) return std::nullopt;
  digits.resize(6, '0');
  const auto offset = parse_with_format<std::chrono::seconds>(digits, "%H%M%S");
  return offset && text.starts_with('-') ? -*offset : offset;
}

}  // namespace

std::optional<std::chrono::year_month_day> parse_date(std::string_view text) {
  return parse_date_part(strip_whitespace(text));
}

std::optional<std::chrono::sys_seconds> parse_timestamp(std::string_view text) {
  text = strip_whitespace(text);
  const std::size_t separator = text.find('T');
  const std::size_t offset_start = text.find_first_of("Z+-", separator);
  if (offset_start == std::string_view::npos) return std::nullopt;
  const auto date = parse_date_part(text.substr(0, separator));
  const auto time = parse_time_part(text.substr(separator + 1, offset_start - separator - 1));
  const auto offset = parse_utc_offset(text.substr(offset_start));
  if (!date || !time || !offset) return std::nullopt;
  return std::chrono::sys_days(*date) + *time - *offset;
}

}  // namespace loopcurb
