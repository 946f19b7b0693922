// Builds a Document from simdjson's stage 1, which finds the tokens and validates UTF-8 and string boundaries. Stage 2
// would copy every string and discard the source offsets, so the grammar is validated here instead.
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "json.hpp"

static_assert(simdjson::SIMDJSON_VERSION_MAJOR == 3 && simdjson::SIMDJSON_VERSION_MINOR == 0,
              "find_tokens depends on simdjson::internal as of simdjson 3.0; check that stage1 of this version still "
              "accepts unpadded input and ends structural_indexes with the input size");

namespace loopcurb::wire::json {
namespace {

constexpr std::size_t kMaxDepth = 256;
constexpr std::size_t kMaxRetainedTextBytes = std::size_t{1} << 20U;
constexpr std::size_t kMaxRetainedNodes = 1024;
constexpr std::size_t kEscapeBlockBytes = 32;

constexpr bool is_space(char c) {
  return static_cast<unsigned char>(c) <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t');
}
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
/// Branchless, because the sequence of digits and letters is unpredictable.
constexpr bool are_four_hex_digits(const char* text) {
  unsigned count = 0;
  for (const char c : std::string_view(text, 4)) {
    count += static_cast<unsigned>(static_cast<unsigned char>(c - '0') < 10) +
             static_cast<unsigned>(static_cast<unsigned char>((c | 0x20) - 'a') < 6);
  }
  return count == 4;
}

bool is_number(std::string_view token) {
  if (token.size() == 1) return is_digit(token[0]);
  const auto consume_char = [&token](char first, char second) {
    const bool matched = token.starts_with(first) || token.starts_with(second);
    token.remove_prefix(matched ? 1 : 0);
    return matched;
  };
  const auto consume_digits = [&token] {
    const auto count = static_cast<std::size_t>(std::ranges::find_if_not(token, is_digit) - token.begin());
    token.remove_prefix(count);
    return count > 0;
  };
  consume_char('-', '-');
  if (!consume_char('0', '0') && !consume_digits()) return false;
  if (consume_char('.', '.') && !consume_digits()) return false;
  if (consume_char('e', 'E')) {
    consume_char('+', '-');
    if (!consume_digits()) return false;
  }
  return token.empty();
}

struct EscapeScan {
  std::optional<std::size_t> invalid_offset{};
  bool has_escaped_letters = false;  // a `\u` escape encodes a character that can occur in a looked-up key
};

void check_backslash(std::string_view text, std::size_t offset, EscapeScan& scan) {
  const std::string_view escape = text.substr(offset + 1, 5);
  if (escape.size() == 5 && escape[0] == 'u' && are_four_hex_digits(&escape[1])) {
    const std::array<char, 3> high_digits{escape[1], escape[2], static_cast<char>(escape[3] & ~3)};
    scan.has_escaped_letters |= std::memcmp(high_digits.data(), "004", 3) == 0;  // 0040 to 007F
  } else if (offset < scan.invalid_offset.value_or(text.size()) && escape.find_first_of("\"\\/bfnrt") != 0) {
    // The escape is invalid unless this backslash is itself escaped by the preceding one.
    const std::size_t run_start = text.find_last_not_of('\\', offset) + 1;
    if ((offset - run_start) % 2 == 0) scan.invalid_offset = offset;
  }
}

/// Validates all escapes in `text`, skipping the common ones `kEscapeBlockBytes` at a time.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx2", "default")]]
#endif
void check_escapes(std::string_view text, EscapeScan& scan) {
  using Block [[gnu::vector_size(kEscapeBlockBytes)]] = char;
  using Words [[gnu::vector_size(kEscapeBlockBytes)]] = std::uint64_t;
  static_assert(std::endian::native == std::endian::little);
  std::size_t offset = 0;
  for (; offset + kEscapeBlockBytes < text.size(); offset += kEscapeBlockBytes) {
    Block current;
    Block next;
    std::memcpy(&current, &text[offset], sizeof current);
    std::memcpy(&next, &text[offset + 1], sizeof next);
    const auto is_common = (next == 'n') | (next == '"') | (next == '\\') | (next == 't') | (next == 'r');
    const auto uncommon = reinterpret_cast<Words>((current == '\\') & ~is_common);
    // Bit 8 * BYTE + WORD of `bits` corresponds to byte BYTE of word WORD.
    const Words masks = uncommon & (Words{1, 2, 4, 8} * 0x0101010101010101U);
    for (std::uint64_t bits = masks[0] | masks[1] | masks[2] | masks[3]; bits != 0; bits &= bits - 1) {
      const auto bit = static_cast<std::size_t>(std::countr_zero(bits));
      check_backslash(text, offset + 8 * (bit % 8) + bit / 8, scan);
    }
  }
  while ((offset = text.find('\\', offset)) != std::string_view::npos) check_backslash(text, offset++, scan);
}

/// Returns the token offsets, followed by the size of `text`. Valid until the next call on this thread.
Result<std::span<const std::uint32_t>> find_tokens(std::string_view text) {
  thread_local std::unique_ptr<simdjson::internal::dom_parser_implementation> parser;
  if (!parser || parser->capacity() < text.size() ||
      parser->capacity() > std::max(kMaxRetainedTextBytes, text.size())) {
    const auto error = simdjson::get_active_implementation()->create_dom_parser_implementation(
        std::max(kMaxRetainedTextBytes, text.size()), 1, parser);
    if (error != simdjson::SUCCESS) {
      parser.reset();
      return std::unexpected(simdjson::error_message(error));
    }
  }
  const auto error =
      parser->stage1(reinterpret_cast<const std::uint8_t*>(text.data()), text.size(), simdjson::stage1_mode::regular);
  if (error != simdjson::SUCCESS) return std::unexpected(simdjson::error_message(error));
  return std::span<const std::uint32_t>(parser->structural_indexes.get(), parser->n_structural_indexes + 1);
}

}  // namespace

class Document::Builder {
 public:
  Builder(std::string_view text, std::span<const std::uint32_t> tokens, Node* nodes)
      : text_(text), token_(tokens.data()), last_(&tokens.back()), nodes_(nodes) {}

  bool build() { return parse_value(0) && token_ == last_; }
  std::uint32_t get_node_count() const { return node_count_; }
  std::uint32_t get_offset() const { return *token_; }

 private:
  char peek() const { return token_ == last_ ? '\0' : text_[*token_]; }

  bool consume_token(char c) {
    if (peek() != c) return false;
    ++token_;
    return true;
  }

  std::string_view parse_scalar(bool is_key) {
    const std::uint32_t begin = token_[0];
    std::uint32_t end = token_[1];
    while (is_space(text_[end - 1])) --end;
    nodes_[node_count_] = {begin, end, node_count_ + 1, is_key ? 1U : 0U};
    ++node_count_;
    return {text_.data() + begin, end - begin};
  }

  [[gnu::always_inline]] bool parse_value(std::size_t depth) {
    const char first = peek();
    if (first == '{' || first == '[') return depth < kMaxDepth && parse_container(first == '{', depth + 1);
    if (token_ == last_) return false;
    const std::string_view token = parse_scalar(false);
    if (first != '"' && token != "null" && token != "true" && token != "false" && !is_number(token)) return false;
    ++token_;
    return true;
  }

  bool parse_container(bool is_object, std::size_t depth) {
    const std::uint32_t node_index = node_count_++;
    const std::uint32_t begin = *token_++;
    const char closing_bracket = is_object ? '}' : ']';
    for (bool has_more = peek() != closing_bracket; has_more; has_more = consume_token(',')) {
      if (is_object) {
        if (peek() != '"') return false;
        parse_scalar(true);
        ++token_;
        if (!consume_token(':')) return false;
      }
      if (!parse_value(depth)) return false;
    }
    nodes_[node_index] = {begin, *token_ + 1, node_count_, 0};
    return consume_token(closing_bracket);
  }

  std::string_view text_;
  const std::uint32_t* token_;
  const std::uint32_t* last_;
  Node* nodes_;
  std::uint32_t node_count_ = 0;
};

Result<Value> Document::parse(std::string_view text, std::size_t max_values) {
  node_count_ = 0;
  ambiguous_key_ = {};
  const auto tokens = find_tokens(text);
  if (!tokens) return std::unexpected(tokens.error());
  // Each node except the first uses two tokens, apart from containers that are unclosed at the end of a truncated text.
  const std::size_t max_nodes = tokens->size() / 2 + kMaxDepth + 2;
  if (tokens->size() / 2 > max_values)
    return std::unexpected(fmt::format("the document has more than {} values", max_values));

  EscapeScan scan;
  check_escapes(text, scan);
  if (scan.invalid_offset) return std::unexpected(fmt::format("invalid escape at byte {}", *scan.invalid_offset));
  has_escaped_keys_ = scan.has_escaped_letters;

  if (capacity_ < max_nodes) {
    nodes_ = std::make_unique_for_overwrite<Node[]>(max_nodes);  // NOLINT(modernize-avoid-c-arrays): see `nodes_`
    capacity_ = max_nodes;
  }
  Builder builder(text, *tokens, nodes_.get());
  if (!builder.build()) {
    return std::unexpected(
        fmt::format("unexpected token, or nesting depth above {}, at byte {}", kMaxDepth, builder.get_offset()));
  }
  text_ = text.data();
  node_count_ = builder.get_node_count();
  return Value(this, 0);
}

void Document::shrink() {
  if (capacity_ > kMaxRetainedNodes) *this = {};
}

}  // namespace loopcurb::wire::json
