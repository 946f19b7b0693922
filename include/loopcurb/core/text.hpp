#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace loopcurb {

constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }

constexpr bool equals_ignoring_case(std::string_view a, std::string_view b) {
  return a.size() == b.size() && std::ranges::equal(a, b, {}, to_lower, to_lower);
}

constexpr bool starts_with_ignoring_case(std::string_view text, std::string_view prefix) {
  return equals_ignoring_case(text.substr(0, prefix.size()), prefix);
}

/// Matches a config glob: `*` matches any sequence of characters and `?` matches one.
bool matches_pattern(std::string_view pattern, std::string_view text);

/// Returns at most `max_bytes` of UTF-8 `text`, ending on a character boundary.
std::string_view truncate_utf8(std::string_view text, std::size_t max_bytes);

/// Escapes control characters, which makes untrusted text safe for a terminal, a header or a log line.
std::string escape_control_characters(std::string_view text);

/// Parses all of `text` as a decimal integer.
std::optional<std::int64_t> parse_integer(std::string_view text);

}  // namespace loopcurb
