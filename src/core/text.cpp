#include "loopcurb/core/text.hpp"

#include <fmt/format.h>

#include <charconv>

namespace loopcurb {

bool matches_pattern(std::string_view pattern, std::string_view text) {
  std::size_t pattern_index = 0;
  std::size_t text_index = 0;
  std::size_t last_star_index = std::string_view::npos;
  std::size_t star_match_end = 0;
  while (text_index < text.size()) {
    const bool has_more_pattern = pattern_index < pattern.size();
    if (has_more_pattern && pattern[pattern_index] == '*') {
      last_star_index = pattern_index++;
      star_match_end = text_index;
    } else if (has_more_pattern && (pattern[pattern_index] == '?' || pattern[pattern_index] == text[text_index])) {
      ++pattern_index;
      ++text_index;
    } else if (last_star_index != std::string_view::npos) {
      pattern_index = last_star_index + 1;
      text_index = ++star_match_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', pattern_index) == std::string_view::npos;
}

std::string_view truncate_utf8(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  while (max_bytes > 0 && (static_cast<unsigned char>(text[max_bytes]) & 0xC0U) == 0x80U) --max_bytes;
  return text.substr(0, max_bytes);
}

std::string escape_control_characters(std::string_view text) {
  const auto is_printable_ascii = [](char c) { return c >= ' ' && c <= '~'; };
  if (std::ranges::all_of(text, is_printable_ascii)) return std::string(text);

  // fmt's debug format escapes control characters, invisible characters and invalid UTF-8, but also quotes and
  // backslashes, which must stay unescaped.
  std::string escaped;
  while (!text.empty()) {
    const std::string_view segment = text.substr(0, text.find_first_of("\"\\"));
    const std::string quoted = fmt::format("{:?}", segment);
    escaped.append(quoted, 1, quoted.size() - 2).append(text.substr(segment.size(), 1));
    text.remove_prefix(std::min(text.size(), segment.size() + 1));
  }
  return escaped;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace loopcurb
