#include "json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace loopcurb::wire::json {
namespace {

/// Above any count that a provider reports, and small enough that a count times a price does not overflow.
constexpr double kMaxCount = 1e11;

char32_t parse_hex4(std::string_view digits) {
  unsigned code = 0;
  std::from_chars(digits.begin(), digits.begin() + 4, code, 16);
  return code;
}

void append_utf8(char32_t code, std::string& out) {
  const unsigned continuation_bytes = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned lead = continuation_bytes == 0 ? 0 : 0xFF80U >> continuation_bytes;
  out += static_cast<char>(lead | (code >> (6 * continuation_bytes)));
  for (unsigned i = continuation_bytes; i-- > 0;) out += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

/// Consumes the digits of one `\u` escape or surrogate pair from `remaining`. A lone surrogate, which JavaScript
/// clients can send, becomes U+FFFD.
char32_t consume_code_point(std::string_view& remaining) {
  const char32_t code = parse_hex4(remaining);
  remaining.remove_prefix(4);
  if (code < 0xD800 || code > 0xDFFF) return code;
  const char32_t low = code < 0xDC00 && remaining.starts_with("\\u") ? parse_hex4(remaining.substr(2)) : 0;
  if (low < 0xDC00 || low > 0xDFFF) return 0xFFFD;
  remaining.remove_prefix(6);
  return 0x10000 + ((code - 0xD800) << 10U) + (low - 0xDC00);
}

}  // namespace

bool Document::has_key(std::string_view key, std::string_view other_key) const {
  for (std::size_t i = 0; i < node_count_; ++i) {
    const Node& node = nodes_[i];
    if (!node.is_key) continue;
    const std::string_view node_key(text_ + node.begin + 1, node.end - node.begin - 2);
    if (node_key == key || node_key == other_key) return true;
  }
  return false;
}

void Value::append_text(std::string& out) const {
  std::string_view remaining = get_raw_string();
  for (std::size_t escape = remaining.find('\\'); escape != std::string_view::npos; escape = remaining.find('\\')) {
    out += remaining.substr(0, escape);
    const char kind = remaining[escape + 1];
    remaining.remove_prefix(escape + 2);
    switch (kind) {
      case 'n': out += '\n'; break;
      case 't': out += '\t'; break;
      case 'r': out += '\r'; break;
      case 'b': out += '\b'; break;
      case 'f': out += '\f'; break;
      case 'u': append_utf8(consume_code_point(remaining), out); break;
      default: out += kind;
    }
  }
  out += remaining;
}

std::string Value::get_text() const {
  std::string out;
  append_text(out);
  return out;
}

bool Value::equals_unescaped(std::string_view expected) const { return get_text() == expected; }

std::optional<double> Value::get_number() const {
  if (!is_present()) return std::nullopt;
  const std::string_view digits = get_raw();
  double value = 0;
  if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc{}) return std::nullopt;
  return value;
}

std::optional<std::int64_t> Value::get_count() const {
  const std::string_view digits = get_raw();
  if (digits.empty() || digits[0] < '0' || digits[0] > '9') return std::nullopt;
  std::uint32_t small_count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), small_count);
  if (error == std::errc{} && end == digits.end()) return small_count;
  return static_cast<std::int64_t>(std::ceil(std::min(get_number().value_or(kMaxCount), kMaxCount)));
}

Value Value::find_escaped(std::string_view key) const {
  Value found;
  for (const Value member : *this) {
    if (!member.get_key().equals(key)) continue;
    if (found.is_present()) mark_ambiguous(key);
    found = member;
  }
  return found;
}

Value Value::find_either_key(std::string_view key, std::string_view other_key) const {
  const Value value = (*this)[key];
  const Value other_value = (*this)[other_key];
  if (value.is_present() && other_value.is_present()) mark_ambiguous(key);
  return value.is_present() ? value : other_value;
}

std::size_t Value::size() const {
  std::size_t count = 0;
  for (auto it = begin(); it != end(); ++it) ++count;
  return count;
}

Value Value::back() const {
  Value last;
  for (const Value child : *this) last = child;
  return last;
}

std::string quote_string(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      out.append(1, '\\').append(1, c);
    } else if (c == '\n') {
      out += "\\n";
    } else if (static_cast<unsigned char>(c) < 0x20) {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out += '"';
}

}  // namespace loopcurb::wire::json
