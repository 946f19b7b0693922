#include "loopcurb/policy/tool_rules.hpp"

#include <algorithm>

#include "loopcurb/core/text.hpp"
#include "strict_json.hpp"
#include "tool_arguments.hpp"

namespace loopcurb::policy {
namespace {

constexpr std::size_t kMaxEvaluatedBytes = std::size_t{1} << 20U;
constexpr std::size_t kMaxAuditedBytes = 2048;

/// Ordered so that the conjunction of several results is their minimum.
enum class ConditionResult : std::uint8_t { no_match, unknown, match };

ConditionResult to_condition_result(bool matches) {
  return matches ? ConditionResult::match : ConditionResult::no_match;
}

std::optional<StrictJson> parse_arguments(const ToolCall& call) {
  if (call.oversized || call.arguments.size() > kMaxEvaluatedBytes) return std::nullopt;
  if (call.type.starts_with("custom")) return StrictJson{.value = call.arguments};
  auto document = parse_strict_json(call.arguments.empty() ? std::string_view("{}") : call.arguments);
  if (!document) return std::nullopt;
  return std::move(*document);
}

std::string unescape_pointer_token(std::string_view token) {
  std::string key(token);
  for (std::size_t index = key.find('~'); index != std::string::npos; index = key.find('~', index + 1)) {
    key.replace(index, 2, key.compare(index, 2, "~1") == 0 ? "/" : "~");
  }
  return key;
}

/// Returns null if `key` is absent. Returns nullopt if the type of `parent` cannot have `key`, or if `parent` has it in
/// another letter case, which some parsers treat as the same key.
std::optional<const nlohmann::json*> find_child(const nlohmann::json& parent, const std::string& key) {
  if (parent.is_array()) {
    const auto index = parse_integer(key);
    if (!index || *index < 0) return std::nullopt;
    return std::cmp_less(*index, parent.size()) ? &parent[static_cast<std::size_t>(*index)] : nullptr;
  }
  if (!parent.is_object()) return std::nullopt;
  const nlohmann::json* child = nullptr;
  for (const auto& [name, value] : parent.get_ref<const nlohmann::json::object_t&>()) {
    if (!equals_ignoring_case(name, key)) continue;
    if (name != key) return std::nullopt;
    child = &value;
  }
  return child;
}

std::optional<const nlohmann::json*> resolve_pointer(const nlohmann::json& root, std::string_view pointer) {
  std::optional<const nlohmann::json*> value = &root;
  while (!pointer.empty() && value && *value != nullptr) {
    const std::string_view token = pointer.substr(1, pointer.find('/', 1) - 1);
    pointer.remove_prefix(1 + token.size());
    value = find_child(**value, unescape_pointer_token(token));
  }
  return value;
}

ConditionResult compare_number(const nlohmann::json& value, bool exact, double bound, auto&& compare) {
  if (!value.is_number()) return ConditionResult::unknown;
  // Unlike double, long double represents every 64-bit integer.
  const auto number = value.get<long double>();
  return number == bound && !exact ? ConditionResult::unknown : to_condition_result(compare(number, bound));
}

ConditionResult compare_equal(const nlohmann::json& value, bool exact, std::string_view expected_json) {
  const auto expected = parse_strict_json(expected_json);
  if (!expected || std::string_view(value.type_name()) != expected->value.type_name()) return ConditionResult::unknown;
  if (value.is_string() || value.is_boolean()) return to_condition_result(value == expected->value);
  // nlohmann's own comparison rounds large numbers.
  return exact ? to_condition_result(value.dump() == expected->value.dump()) : ConditionResult::unknown;
}

ConditionResult compare_pattern(const nlohmann::json& value, bool is_root, std::string_view pattern) {
  if (value.is_string()) return to_condition_result(matches_pattern(pattern, value.get_ref<const std::string&>()));
  return is_root ? to_condition_result(matches_pattern(pattern, value.dump())) : ConditionResult::unknown;
}

ConditionResult evaluate_condition(const ArgumentCondition& condition, ToolAction action, const StrictJson& arguments) {
  const auto found = resolve_pointer(arguments.value, condition.pointer);
  if (!found) return ConditionResult::unknown;
  if (*found == nullptr) {
    // A tool may treat a missing amount as unlimited, so omitting it must not bypass a limit.
    const bool is_numeric_limit = action != ToolAction::allow && (condition.above || condition.below);
    return is_numeric_limit ? ConditionResult::unknown : ConditionResult::no_match;
  }

  const nlohmann::json& value = **found;
  ConditionResult result = ConditionResult::match;
  const auto add_test = [&result](ConditionResult test_result) { result = std::min(result, test_result); };
  if (condition.above) add_test(compare_number(value, arguments.exact, *condition.above, std::greater{}));
  if (condition.below) add_test(compare_number(value, arguments.exact, *condition.below, std::less{}));
  if (condition.equals) add_test(compare_equal(value, arguments.exact, *condition.equals));
  if (condition.matches) add_test(compare_pattern(value, condition.pointer.empty(), *condition.matches));
  return result;
}

/// Parses a call's arguments at most once, and only if a rule has conditions on them.
class LazyArguments {
 public:
  explicit LazyArguments(const ToolCall& call) : call_(call) {}

  ConditionResult evaluate_rule(const ToolRule& rule) {
    if (rule.args.empty()) return ConditionResult::match;
    if (!std::exchange(is_parsed_, true)) arguments_ = parse_arguments(call_);
    if (!arguments_) return ConditionResult::unknown;
    ConditionResult result = ConditionResult::match;
    for (const ArgumentCondition& condition : rule.args) {
      result = std::min(result, evaluate_condition(condition, rule.action, *arguments_));
    }
    return result;
  }

 private:
  const ToolCall& call_;
  bool is_parsed_ = false;
  std::optional<StrictJson> arguments_;
};

bool applies_to_user(const ToolRule& rule, std::string_view user) {
  if (rule.users.empty()) return true;
  if (user.empty()) return rule.action != ToolAction::allow;
  return std::ranges::any_of(rule.users, [&](const std::string& pattern) { return matches_pattern(pattern, user); });
}

bool applies_to_call(const ToolRule& rule, std::string_view user, const ToolCall& call) {
  const bool matches_name = matches_pattern(rule.match, call.name) ||
                            (!call.group.empty() && matches_pattern(rule.match, call.group + '.' + call.name));
  return matches_name && applies_to_user(rule, user);
}

}  // namespace

bool is_allowed_by_name(const ToolPolicy& tools, std::string_view user, const ToolCall& call) {
  for (const ToolRule& rule : tools.rules) {
    if (applies_to_call(rule, user, call)) return rule.args.empty() && rule.action == ToolAction::allow;
  }
  return tools.default_action == ToolAction::allow;
}

ToolDecision evaluate_tool_rules(const ToolPolicy& tools, std::string_view user, const ToolCall& call) {
  const auto make_decision = [&](const ToolRule* rule, ToolAction action) {
    return ToolDecision{action, rule != nullptr ? "rule " + std::to_string(rule - tools.rules.data() + 1) : "default"};
  };

  LazyArguments arguments(call);
  const ToolRule* deciding_rule = nullptr;
  const ToolRule* indeterminate_rule = nullptr;  // the first rule that could not be evaluated
  for (const ToolRule& rule : tools.rules) {
    const ConditionResult result =
        applies_to_call(rule, user, call) ? arguments.evaluate_rule(rule) : ConditionResult::no_match;
    if (result == ConditionResult::no_match) continue;
    if (result == ConditionResult::match || rule.action == ToolAction::deny) {
      deciding_rule = &rule;
      break;
    }
    if (indeterminate_rule == nullptr) indeterminate_rule = &rule;
  }

  // After an indeterminate rule, later rules and the default may result in `deny` or `ask`, but not in `allow`.
  const ToolAction action = deciding_rule != nullptr ? deciding_rule->action : tools.default_action;
  if (indeterminate_rule == nullptr || action != ToolAction::allow) return make_decision(deciding_rule, action);
  return make_decision(indeterminate_rule,
                       indeterminate_rule->action == ToolAction::ask ? ToolAction::ask : ToolAction::deny);
}

std::string format_audit_arguments(const ToolPolicy& tools, std::string_view arguments) {
  return tools.audit_arguments ? mask_credentials(arguments, kMaxAuditedBytes) : std::string();
}

std::string canonicalize_arguments(const ToolCall& call) {
  const auto arguments = parse_arguments(call);
  const bool is_structured = arguments && arguments->exact && arguments->value.is_structured();
  return is_structured ? arguments->value.dump() : call.arguments;
}

}  // namespace loopcurb::policy
