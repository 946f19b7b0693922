#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace loopcurb::telemetry {

/// Whether `text` needs no escaping between double quotes.
inline bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

/// Returns `text` as a quoted JSON string. Invalid UTF-8 is replaced with U+FFFD.
std::string quote_json_string(std::string_view text);

}  // namespace loopcurb::telemetry
