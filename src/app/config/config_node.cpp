#include "config/config_node.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <boost/url/parse.hpp>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "data_dir.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::app::config {
namespace {

constexpr std::size_t kMaxDiagnostics = 20;
constexpr std::size_t kMaxChoicesShown = 20;
/// A longer value may be a secret pasted under the wrong key, so diagnostics do not quote it.
constexpr std::size_t kMaxQuotedBytes = 24;

std::size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  for (std::size_t i = 0; i < row.size(); ++i) row[i] = i;
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t substitution_cost = diagonal + (to_lower(letter) == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({substitution_cost, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view trim_whitespace(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::optional<double> parse_number(std::string_view text) {
  std::string digits(trim_whitespace(text));
  std::erase(digits, '_');
  const char* const end = digits.data() + digits.size();
  double number = 0;
  const auto [parse_end, error] = std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), end, number);
  if (error != std::errc{} || parse_end != end || !std::isfinite(number)) return std::nullopt;
  return number;
}

Result<std::string> expand_variables(std::string_view text) {
  std::string expanded;
  for (auto start = text.find("${"); start != std::string_view::npos; start = text.find("${")) {
    expanded += text.substr(0, start);
    text.remove_prefix(start + 2);
    if (start > 0 && expanded.ends_with('$')) {
      expanded += '{';
      continue;
    }
    const std::size_t end = text.find('}');
    if (end == std::string_view::npos) return std::unexpected("unterminated ${; write $${ for a literal ${");
    const std::string_view reference = text.substr(0, end);
    const std::size_t default_offset = reference.find(":-");
    const std::string variable(reference.substr(0, default_offset));
    if (const std::string_view variable_value = get_environment_variable(variable.c_str()); !variable_value.empty()) {
      expanded += variable_value;
    } else if (default_offset != std::string_view::npos) {
      expanded += reference.substr(default_offset + 2);
    } else if (variable.contains('-')) {
      return std::unexpected("${...} requires an environment variable name, as in ${NAME} or ${NAME:-default}");
    } else {
      return std::unexpected(fmt::format("the environment variable {} is not set, or is empty", variable));
    }
    text.remove_prefix(end + 1);
  }
  return expanded.append(text);
}

bool is_utf8(const std::string& text) {
  const nlohmann::json json = text;
  using Errors = nlohmann::json::error_handler_t;
  return json.dump(-1, ' ', false, Errors::ignore) == json.dump(-1, ' ', false, Errors::replace);
}

/// Removes a possible secret from `key`: without a space after the colon, YAML parses `api_key:sk-...` as one key.
std::string redact_key(std::string_view key) {
  const std::string_view prefix = key.substr(0, key.find_first_of(":= "));
  if (prefix.size() > kMaxQuotedBytes) return std::string(truncate_utf8(prefix, 6)) + "...";
  return std::string(prefix) + (prefix.size() < key.size() ? "..." : "");
}

}  // namespace

std::string format_suggestion(std::string_view input, std::span<const std::string_view> choices) {
  if (choices.empty()) return "";
  input = truncate_utf8(input, 64);
  const auto compute_distance = [input](std::string_view choice) { return compute_edit_distance(input, choice); };
  const std::string_view nearest = *std::ranges::min_element(choices, {}, compute_distance);
  if (compute_distance(nearest) <= std::max(input.size(), nearest.size()) / 2) {
    return fmt::format("; did you mean \"{}\"?", nearest);
  }
  return choices.size() > kMaxChoicesShown ? "" : fmt::format("; expected one of: {}", fmt::join(choices, ", "));
}

void ConfigNode::report_error(std::string_view message) const {
  const std::string prefix = path_.empty() ? "" : escape_control_characters(path_) + ": ";
  auto& diagnostics = context_->diagnostics;
  const bool is_duplicate =
      !diagnostics.empty() && diagnostics.back().line == yaml_->line && diagnostics.back().text.starts_with(prefix);
  if (!is_duplicate && diagnostics.size() < kMaxDiagnostics)
    diagnostics.push_back({yaml_->line, prefix + escape_control_characters(message)});
}

void ConfigNode::report_expected(std::string_view expectation) const {
  const bool can_quote = yaml_->kind == YamlNode::Kind::scalar && yaml_->text.size() <= kMaxQuotedBytes;
  report_error(fmt::format("expected {}{}", expectation, can_quote ? fmt::format(", not \"{}\"", yaml_->text) : ""));
}

void ConfigNode::report_unknown(std::string_view kind, std::string_view hint) const {
  report_error(fmt::format("unknown {} \"{}\"{}", kind, redact_key(yaml_->text), hint));
}

ConfigNode ConfigNode::make_member(const YamlNode& child) const {
  return {child, path_.empty() ? child.key : path_ + "." + child.key, *context_};
}

bool ConfigNode::is_none() const {
  return yaml_->kind == YamlNode::Kind::scalar && equals_ignoring_case(read_string(), "none");
}

bool ConfigNode::has_key(std::string_view key) const {
  return std::ranges::count(yaml_->children, key, &YamlNode::key) > 0;
}

void ConfigNode::require_key(std::string_view key) const {
  if (!has_key(key)) report_error(fmt::format("\"{}\" is missing", key));
}

std::vector<ConfigNode> ConfigNode::get_members() const {
  if (yaml_->kind != YamlNode::Kind::map) {
    report_error(yaml_->kind == YamlNode::Kind::null ? "has no value" : "expected a mapping, as in `key: value`");
    return {};
  }
  std::vector<ConfigNode> members;
  std::set<std::string_view> unique_keys;
  for (const YamlNode& child : yaml_->children) {
    if (!is_utf8(child.key)) {
      make_member(child).report_error("is not UTF-8; save the file in that encoding");
    } else if (unique_keys.insert(child.key).second) {
      members.push_back(make_member(child));
    } else {
      const YamlNode& first = *std::ranges::find(yaml_->children, child.key, &YamlNode::key);
      make_member(child).report_error(fmt::format("duplicate key; it is already set on line {}", first.line));
    }
  }
  return members;
}

void ConfigNode::read_fields(std::span<const Field> fields) const {
  if (yaml_->kind == YamlNode::Kind::null) return;
  const std::vector<ConfigNode> members = get_members();
  std::vector<std::string_view> keys;
  for (const Field& field : fields) keys.push_back(field.key);

  for (const ConfigNode& member : members) {
    const bool is_extension_key = path_.empty() && member.get_key().starts_with("x-");
    if (is_extension_key || std::ranges::count(keys, member.get_key()) > 0) continue;
    const YamlNode redacted{.line = member.yaml_->line, .key = redact_key(member.get_key())};
    make_member(redacted).report_error(member.get_key().contains(':')
                                           ? "unknown key; a space must follow the colon"
                                           : "unknown key" + format_suggestion(member.get_key(), keys));
  }
  for (const Field& field : fields) {
    if (const auto member = std::ranges::find(members, field.key, &ConfigNode::get_key); member != members.end())
      field.read(*member);
  }
}

std::vector<ConfigNode> ConfigNode::get_items() const {
  if (yaml_->kind == YamlNode::Kind::null) {
    report_error("has no value; write [] for an empty list");
    return {};
  }
  if (!is_list()) return {*this};
  std::vector<ConfigNode> items;
  items.reserve(yaml_->children.size());
  for (const YamlNode& child : yaml_->children)
    items.emplace_back(child, fmt::format("{}[{}]", path_, items.size()), *context_);
  return items;
}

std::string ConfigNode::read_string() const {
  if (yaml_->kind == YamlNode::Kind::list || yaml_->kind == YamlNode::Kind::map) {
    report_error("expected a scalar, not a list or mapping");
    return {};
  }
  Result<std::string> expanded = expand_variables(yaml_->text);
  if (expanded && trim_whitespace(*expanded).empty()) expanded = std::unexpected("has no value");
  if (expanded && !is_utf8(*expanded)) expanded = std::unexpected("is not UTF-8; save the file in that encoding");
  if (!expanded) report_error(expanded.error());
  return std::string(trim_whitespace(expanded.value_or("")));
}

std::vector<std::string> ConfigNode::read_strings() const {
  std::vector<std::string> strings;
  for (const ConfigNode& item : get_items()) strings.push_back(item.read_string());
  return strings;
}

std::string ConfigNode::read_secret() const {
  std::string secret = read_string();
  if (!std::ranges::all_of(secret, [](char c) { return c >= ' ' && c <= '~'; })) {
    report_error("contains a line break or another character that is invalid in an HTTP header");
  }
  return secret;
}

std::string ConfigNode::read_url(std::initializer_list<std::string_view> schemes) const {
  std::string input = read_string();
  const auto parsed = boost::urls::parse_absolute_uri(input);
  const bool has_known_scheme = std::ranges::any_of(
      schemes, [&](std::string_view scheme) { return input.starts_with(std::string(scheme) + "://"); });
  if (!has_known_scheme) {
    report_error(fmt::format("expected a URL that starts with {}://", fmt::join(schemes, ":// or ")));
  } else if (!parsed || parsed->encoded_host().empty()) {
    report_error("is not a valid URL; characters such as spaces, # and @ must be percent-encoded");
  } else if (parsed->has_port() && parsed->port_number() == 0) {
    report_error("has a port outside the range 1 to 65535");
  }
  return input;
}

std::string ConfigNode::read_file_path() const {
  const std::filesystem::path path = context_->file.parent_path() / read_string();
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error) || ::access(path.c_str(), R_OK) != 0) {
    // Do not quote a PEM key that was pasted instead of its file name.
    report_error(path.native().contains("-----") ? "expected a file name, not PEM data"
                                                 : "cannot read the file " + path.string());
  }
  return path.string();
}

std::string ConfigNode::read_json() const {
  std::vector<std::string> parts;
  switch (yaml_->kind) {
    case YamlNode::Kind::null: return "null";
    case YamlNode::Kind::list:
      for (const ConfigNode& item : get_items()) parts.push_back(item.read_json());
      return fmt::format("[{}]", fmt::join(parts, ","));
    case YamlNode::Kind::map:
      for (const ConfigNode& member : get_members())
        parts.push_back(nlohmann::json(member.get_key()).dump() + ":" + member.read_json());
      return fmt::format("{{{}}}", fmt::join(parts, ","));
    case YamlNode::Kind::scalar: break;
  }
  std::string scalar = yaml_->text.empty() ? "" : read_string();
  if (!yaml_->quoted) {
    if (equals_ignoring_case(scalar, "true")) return "true";
    if (equals_ignoring_case(scalar, "false")) return "false";
    if (parse_number(scalar) && nlohmann::json::accept(scalar)) return scalar;
  }
  return nlohmann::json(scalar).dump();
}

double ConfigNode::read_number() const {
  const std::optional<double> number = parse_number(read_string());
  if (!number) report_expected("a number such as 1500.25");
  return number.value_or(0);
}

std::int64_t ConfigNode::read_integer(std::int64_t minimum, std::int64_t maximum) const {
  const std::optional<double> number = parse_number(read_string());
  if (number && *number == std::floor(*number) && *number >= static_cast<double>(minimum) &&
      *number <= static_cast<double>(maximum)) {
    return static_cast<std::int64_t>(*number);
  }
  const bool is_bounded = maximum < kMaxAmount || number > static_cast<double>(maximum);
  report_expected(is_bounded ? fmt::format("an integer from {} to {}", minimum, maximum)
                             : fmt::format("an integer of at least {}", minimum));
  return minimum;
}

NanoUsd ConfigNode::read_usd() const {
  const std::string input = read_string();
  const std::optional<double> dollars = parse_number(input.substr(input.starts_with('$') ? 1 : 0));
  if (!dollars || *dollars < 0 || *dollars > to_usd(kMaxAmount)) {
    report_expected(fmt::format("dollars from 0 to {}, such as 1500.25", format_usd(kMaxAmount)));
  }
  return from_usd(dollars.value_or(0));
}

double ConfigNode::read_ratio() const {
  const std::string input = read_string();
  const bool is_percentage = input.ends_with('%');
  const double ratio =
      parse_number(input.substr(0, input.size() - (is_percentage ? 1 : 0))).value_or(0) / (is_percentage ? 100 : 1);
  if (ratio <= 0 || ratio > 2) report_expected("a ratio such as 0.8 or 80%");
  return ratio;
}

std::int64_t ConfigNode::read_byte_size() const {
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>({{"", 1},
                                                                              {"b", 1},
                                                                              {"kb", 1e3},
                                                                              {"mb", 1e6},
                                                                              {"gb", 1e9},
                                                                              {"kib", 0x1p10},
                                                                              {"mib", 0x1p20},
                                                                              {"gib", 0x1p30},
                                                                              {"ki", 0x1p10},
                                                                              {"mi", 0x1p20},
                                                                              {"gi", 0x1p30},
                                                                              {"k", 0x1p10},
                                                                              {"m", 0x1p20},
                                                                              {"g", 0x1p30}});
  const std::string input = read_string();
  const std::size_t unit_start = input.find_last_of("0123456789 ") + 1;
  const double number = parse_number(input.substr(0, unit_start)).value_or(0);
  for (const auto& [unit, size] : kUnits) {
    const double total = number * size;
    if (equals_ignoring_case(input.substr(unit_start), unit) && total >= 1 && total <= 0x1p31)
      return std::llround(total);
  }
  report_expected("a size such as 200000 or 64MiB, of at most 2GiB");
  return 1;
}

Duration ConfigNode::read_duration(Duration minimum) const {
  const std::string input = read_string();
  const std::optional<Duration> duration = input == "0" ? Duration::zero() : parse_duration(input);
  if (!duration) report_expected("a duration with its unit, such as 30s, 10m, 2h or 7d");
  if (duration && *duration < minimum) report_expected(fmt::format("at least {}s", to_seconds(minimum)));
  return duration.value_or(minimum);
}

bool ConfigNode::read_boolean() const {
  constexpr auto kFalseTruePairs = std::to_array<std::string_view>({"false", "true", "no", "yes", "off", "on"});
  return read_choice_index(kFalseTruePairs) % 2 == 1;
}

std::size_t ConfigNode::read_choice_index(std::span<const std::string_view> choices) const {
  const std::string input = read_string();
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (equals_ignoring_case(input, choices[i])) return i;
  }
  report_unknown("value", format_suggestion(input, choices));
  return 0;
}

}  // namespace loopcurb::app::config
