#include <algorithm>
#include <array>

#include "loopcurb/core/text.hpp"
#include "tool_arguments.hpp"

namespace loopcurb::policy {
namespace {

constexpr std::string_view kMask = "[masked]";

/// The bytes that are scanned beyond `max_bytes`, to detect a credential that the truncation splits.
constexpr std::size_t kMaskLookahead = 256;
constexpr std::size_t kMinKeyBytes = 16;

using ByteSet = std::array<bool, 256>;

constexpr ByteSet make_alphanumeric_set(std::string_view extra_bytes) {
  ByteSet set{};
  for (std::size_t c = 0; c < set.size(); ++c) {
    const char lower = to_lower(static_cast<char>(c));
    set[c] = (lower >= 'a' && lower <= 'z') || (lower >= '0' && lower <= '9') || extra_bytes.contains(lower);
  }
  return set;
}

constexpr ByteSet kWordBytes = make_alphanumeric_set("_-");
/// Excludes shell control characters, so that a mask cannot hide a command from the approver.
constexpr ByteSet kSecretBytes = make_alphanumeric_set("_-.+/=~%!#*^@:?$");

std::size_t count_leading_bytes(const ByteSet& set, std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && set[static_cast<unsigned char>(text[size])]) ++size;
  return size;
}

bool is_secret_name(std::string_view word) {
  static constexpr auto kSecretSuffixes = std::to_array<std::string_view>(
      {"password", "passwd", "passphrase", "secret", "secrets", "token", "apikey", "apikeys", "accesskey", "secretkey",
       "privatekey", "signingkey", "accountkey", "authorization", "credential", "credentials", "cookie"});
  static constexpr ByteSet kSuffixLastBytes = [] {
    ByteSet set{};
    for (const std::string_view suffix : kSecretSuffixes) set[static_cast<unsigned char>(suffix.back())] = true;
    return set;
  }();
  if (!kSuffixLastBytes[static_cast<unsigned char>(to_lower(word.back()))]) return false;

  std::array<char, 16> letters{};
  std::size_t size = 0;
  for (const char c : word.substr(word.size() - std::min(word.size(), letters.size()))) {
    if (c != '_' && c != '-') letters[size++] = to_lower(c);
  }
  const std::string_view name(letters.data(), size);
  return name == "pass" || name == "pwd" ||
         std::ranges::any_of(kSecretSuffixes, [name](std::string_view suffix) { return name.ends_with(suffix); });
}

bool has_api_key_format(std::string_view word) {
  static constexpr auto kPrefixes =
      std::to_array<std::string_view>({"sk-",         "sk_",    "rk_live_", "whsec_", "ghp_",  "gho_", "ghs_", "ghu_",
                                       "github_pat_", "glpat-", "xoxb-",    "xoxp-",  "xapp-", "xai-", "gsk_", "hf_",
                                       "npm_",        "pypi-",  "AKIA",     "ASIA",   "AIza",  "eyJ",  "lck_"});
  return word.size() >= kMinKeyBytes &&
         std::ranges::any_of(kPrefixes, [word](std::string_view prefix) { return word.starts_with(prefix); });
}

/// Returns the number of bytes before the closing quote of a JSON string.
std::size_t measure_string_body(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && text[size] != '"') size += text[size] == '\\' ? 2U : 1U;
  return std::min(size, text.size());
}

std::size_t measure_container(std::string_view text) {
  int depth = 0;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '"')
      index += measure_string_body(text.substr(index + 1)) + 1;
    else if (text[index] == '{' || text[index] == '[')
      ++depth;
    else if ((text[index] == '}' || text[index] == ']') && --depth == 0)
      return index + 1;
  }
  return text.size();
}

/// The location of a credential, relative to the end of the word that precedes it.
struct SecretSpan {
  std::size_t offset = 0;
  std::size_t size = 0;
  bool needs_quotes = false;  // the mask must be quoted for the text to remain valid JSON
};

std::size_t skip_any(std::string_view text, std::size_t start_index, std::string_view bytes) {
  return std::min(text.find_first_not_of(bytes, start_index), text.size());
}

SecretSpan find_json_member_value(std::string_view remaining, std::size_t index) {
  const std::string_view value = remaining.substr(index);
  if (value.starts_with('"')) return {index + 1, measure_string_body(value.substr(1))};
  if (value.starts_with('{') || value.starts_with('[')) return {index, measure_container(value), true};
  return {index, skip_any(value, 0, "0123456789-."), true};
}

SecretSpan find_unquoted_value(std::string_view remaining, std::size_t index) {
  index = skip_any(remaining, index, " \\\"'");
  for (const std::string_view scheme : {"Bearer ", "Basic ", "Token "}) {
    if (starts_with_ignoring_case(remaining.substr(index), scheme)) index += scheme.size();
  }
  const std::string_view value = remaining.substr(index, count_leading_bytes(kSecretBytes, remaining.substr(index)));
  return {index, value.starts_with('$') ? 0 : value.size()};
}

/// Matches `"password": …`, `password=…`, `Password: …` and `--password …`, also in JSON nested in a string.
SecretSpan find_named_secret(std::string_view word, std::string_view remaining) {
  std::size_t index = 0;
  while (index < remaining.size() &&
         (remaining[index] == '"' || remaining[index] == ' ' || remaining[index] == '\\' || remaining[index] == '\''))
    ++index;
  const bool is_assignment = index < remaining.size() && (remaining[index] == ':' || remaining[index] == '=');
  const bool is_option = word.starts_with("--") && remaining.starts_with(' ');
  if (!(is_assignment || is_option) || !is_secret_name(word)) return {};
  if (!is_assignment) return find_unquoted_value(remaining, index);
  return remaining.starts_with('"') ? find_json_member_value(remaining, skip_any(remaining, index + 1, " \t\r\n"))
                                    : find_unquoted_value(remaining, index + 1);
}

SecretSpan find_url_password(std::string_view remaining) {
  const std::string_view url =
      remaining.substr(0, count_leading_bytes(kSecretBytes, remaining.substr(0, kMaskLookahead)));
  const std::string_view authority = url.substr(0, url.find('/', 3));
  const std::size_t colon_index = authority.find(':', 3);
  const std::size_t at_sign_index = authority.rfind('@');
  return at_sign_index != std::string_view::npos && colon_index < at_sign_index
             ? SecretSpan{colon_index + 1, at_sign_index - colon_index - 1}
             : SecretSpan{};
}

SecretSpan find_private_key_body(std::string_view remaining) {
  static constexpr ByteSet kPemBytes = make_alphanumeric_set("+/=\\\r\n");
  const std::size_t label_index = remaining.substr(0, 40).find("PRIVATE KEY-----");
  if (label_index == std::string_view::npos) return {};
  const std::size_t body_index = label_index + std::string_view("PRIVATE KEY-----").size();
  return {body_index, count_leading_bytes(kPemBytes, remaining.substr(body_index))};
}

SecretSpan find_secret_after_word(std::string_view word, std::string_view remaining) {
  if (remaining.starts_with("://")) return find_url_password(remaining);
  if (word == "-----BEGIN") return find_private_key_body(remaining);
  if (word == "Bearer" && remaining.starts_with(' ')) {
    const SecretSpan token = find_unquoted_value(remaining, 0);
    return token.size >= kMinKeyBytes ? token : SecretSpan{};
  }
  return find_named_secret(word, remaining);
}

}  // namespace

std::string mask_credentials(std::string_view text, std::size_t max_bytes) {
  const std::size_t visible_bytes = truncate_utf8(text, max_bytes).size();
  const std::string_view window = text.substr(0, visible_bytes + kMaskLookahead);
  std::string masked;
  std::size_t copied_bytes = 0;
  const auto mask_span = [&](std::size_t start_index, std::size_t size, bool needs_quotes) {
    const std::string_view quote = needs_quotes ? "\"" : "";
    masked.append(window.substr(copied_bytes, start_index - copied_bytes)).append(quote).append(kMask).append(quote);
    copied_bytes = start_index + size;
  };

  for (std::size_t index = 0; index < visible_bytes; index = std::max(index, copied_bytes)) {
    const std::string_view word = window.substr(index, count_leading_bytes(kWordBytes, window.substr(index)));
    if (word.empty()) {
      // Skips both bytes of an escape such as `\n`, so that the `n` does not join the next word.
      index += window[index] == '\\' ? 2U : 1U;
      continue;
    }
    if (has_api_key_format(word)) {
      mask_span(index, count_leading_bytes(kSecretBytes, window.substr(index)), false);
      continue;
    }
    index += word.size();
    const SecretSpan secret = find_secret_after_word(word, window.substr(index));
    if (secret.size > 0) mask_span(index + secret.offset, secret.size, secret.needs_quotes);
  }

  if (copied_bytes < visible_bytes) masked.append(window.substr(copied_bytes, visible_bytes - copied_bytes));
  if (visible_bytes < text.size()) masked.append("…");
  return masked;
}

}  // namespace loopcurb::policy
