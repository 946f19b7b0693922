#include <fmt/format.h>

#include <algorithm>

#include "config/sections.hpp"
#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::app::config {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxNameBytes = 64;

template <class Reader, class... Arguments>
auto read_optional(const ConfigNode& node, Reader reader, Arguments... arguments) {
  return node.is_none() ? std::nullopt : std::optional((node.*reader)(arguments...));
}

std::optional<std::int64_t> read_optional_integer(const ConfigNode& node, std::int64_t minimum = 1) {
  return read_optional(node, &ConfigNode::read_integer, minimum, kMaxAmount);
}

void read_run(const ConfigNode& node, policy::RunLimits& run) {
  const auto read_subagents = [&](const ConfigNode& subagents) {
    subagents.read_fields({
        {"max_steps", [&](const ConfigNode& child) { run.subagents.max_steps = child.read_integer(1); }},
        {"max_count", [&](const ConfigNode& child) { run.subagents.max_count = child.read_integer(0); }},
        {"max_depth", [&](const ConfigNode& child) { run.subagents.max_depth = child.read_integer(0); }},
    });
  };
  const auto read_loops = [&](const ConfigNode& loops) {
    loops.read_fields({
        {"repeats", [&](const ConfigNode& child) { run.loops.repeats = child.read_integer(2, 20); }},
        {"action",
         [&](const ConfigNode& child) { run.loops.action = child.read_enum<policy::LoopAction>({"report", "stop"}); }},
    });
  };
  node.read_fields({
      {"max_steps", [&](const ConfigNode& child) { run.max_steps = child.read_integer(1); }},
      {"max_tokens", [&](const ConfigNode& child) { run.max_tokens = read_optional_integer(child); }},
      {"max_usd", [&](const ConfigNode& child) { run.max_usd = read_optional(child, &ConfigNode::read_usd); }},
      {"max_duration",
       [&](const ConfigNode& child) { run.max_duration = read_optional(child, &ConfigNode::read_duration, 1ms); }},
      {"max_concurrent", [&](const ConfigNode& child) { run.max_concurrent = read_optional_integer(child); }},
      {"idle_timeout", [&](const ConfigNode& child) { run.idle_timeout = child.read_duration(1s); }},
      {"at_limit",
       [&](const ConfigNode& child) {
         run.at_limit = child.read_enum<policy::LimitAction>({"wrap_up", "message", "error"});
       }},
      {"closing_message", [&](const ConfigNode& child) { run.closing_message = child.read_string(); }},
      {"subagents", read_subagents},
      {"loops", read_loops},
  });
}

void read_call(const ConfigNode& node, policy::CallLimits& call) {
  node.read_fields({
      {"max_output_tokens", [&](const ConfigNode& child) { call.max_output_tokens = read_optional_integer(child); }},
      {"models", [&](const ConfigNode& child) { call.models = child.read_strings(); }},
      {"max_wait", [&](const ConfigNode& child) { call.max_wait = child.read_duration(0s); }},
  });
}

ToolAction read_action(const ConfigNode& node) {
  return static_cast<ToolAction>(node.read_choice_index(kEnumNames<ToolAction>));
}

policy::ArgumentCondition read_condition(const ConfigNode& node) {
  policy::ArgumentCondition condition{.pointer = node.get_key()};
  const std::string& pointer = condition.pointer;
  if (!pointer.empty() && !pointer.starts_with('/')) {
    node.report_error(fmt::format("expected a JSON pointer; did you mean \"/{}\"?", pointer));
  }
  for (auto tilde = pointer.find('~'); tilde != std::string::npos; tilde = pointer.find('~', tilde + 1)) {
    if (pointer[tilde + 1] != '0' && pointer[tilde + 1] != '1')
      node.report_error("in a JSON pointer, ~ must be escaped as ~0");
  }
  node.read_fields({
      {"above", [&](const ConfigNode& child) { condition.above = child.read_number(); }},
      {"below", [&](const ConfigNode& child) { condition.below = child.read_number(); }},
      {"equals", [&](const ConfigNode& child) { condition.equals = child.read_json(); }},
      {"matches", [&](const ConfigNode& child) { condition.matches = child.read_string(); }},
  });
  if (!condition.above && !condition.below && !condition.equals && !condition.matches) {
    node.report_error(R"(requires at least one of "above", "below", "equals" and "matches")");
  }
  if (condition.above && condition.below && *condition.above >= *condition.below) {
    node.report_error(fmt::format("no number is both above {} and below {}; use one rule for each bound",
                                  *condition.above, *condition.below));
  }
  return condition;
}

policy::ToolRule read_rule(const ConfigNode& node) {
  policy::ToolRule rule;
  const auto read_args = [&](const ConfigNode& args) {
    for (const ConfigNode& condition : args.get_members()) rule.args.push_back(read_condition(condition));
  };
  node.read_fields({
      {"match", [&](const ConfigNode& child) { rule.match = child.read_string(); }},
      {"users", [&](const ConfigNode& child) { rule.users = child.read_strings(); }},
      {"args", read_args},
      {"action", [&](const ConfigNode& child) { rule.action = read_action(child); }},
  });
  node.require_key("action");
  if (node.has_key("users") && rule.users.empty()) node.report_error("\"users\" is empty; omit it to match all users");
  return rule;
}

void read_tools(const ConfigNode& node, policy::ToolPolicy& tools) {
  const auto read_rules = [&](const ConfigNode& rules) {
    tools.rules.clear();
    for (const ConfigNode& rule : rules.get_items()) tools.rules.push_back(read_rule(rule));
  };
  const auto read_approval = [&approval = tools.approval](const ConfigNode& section) {
    section.read_fields({
        {"wait", [&](const ConfigNode& child) { approval.wait = child.read_duration(0s); }},
        {"expires", [&](const ConfigNode& child) { approval.expires = child.read_duration(1ms); }},
        {"webhook",
         [&](const ConfigNode& child) { approval.webhook = child.is_none() ? "" : child.read_url({"https", "http"}); }},
        {"secret", [&](const ConfigNode& child) { approval.secret = child.read_secret(); }},
    });
  };
  node.read_fields({
      {"default", [&](const ConfigNode& child) { tools.default_action = read_action(child); }},
      {"rules", read_rules},
      {"max_offered", [&](const ConfigNode& child) { tools.max_offered = read_optional_integer(child, 0); }},
      {"approval", read_approval},
      {"audit_arguments", [&](const ConfigNode& child) { tools.audit_arguments = child.read_boolean(); }},
  });
}

void read_context(const ConfigNode& node, policy::ContextPolicy& context) {
  const auto read_on_lost_state = [&](const ConfigNode& child) {
    context.on_lost_state = child.read_enum<policy::LostStateAction>({"report", "restore", "error"});
  };
  node.read_fields({
      {"max_tool_result_bytes",
       [&](const ConfigNode& child) {
         context.max_tool_result_bytes = read_optional(child, &ConfigNode::read_byte_size);
       }},
      {"on_lost_state", read_on_lost_state},
  });
}

Budget read_budget(const ConfigNode& node) {
  Budget budget{.unit = node.has_key("usd") ? Unit::usd : Unit::tokens};
  node.read_fields({
      {"usd", [&](const ConfigNode& child) { budget.limit = child.read_usd(); }},
      {"tokens", [&](const ConfigNode& child) { budget.limit = child.read_integer(0); }},
      {"per",
       [&](const ConfigNode& child) { budget.per = static_cast<Period>(child.read_choice_index(kEnumNames<Period>)); }},
      {"each", [&](const ConfigNode& child) { budget.each_user = child.read_enum<int>({"user"}) == 0; }},
  });
  if (node.has_key("usd") == node.has_key("tokens"))
    node.report_error(R"(a budget requires either "usd" or "tokens", but not both)");
  node.require_key("per");
  return budget;
}

std::vector<Budget> read_budgets(const ConfigNode& node) {
  std::vector<Budget> budgets;
  for (const ConfigNode& item : node.get_items()) {
    const Budget budget = read_budget(item);
    const auto has_same_counter = [&](const Budget& other) {
      return other.unit == budget.unit && other.per == budget.per && other.each_user == budget.each_user;
    };
    if (std::ranges::any_of(budgets, has_same_counter)) {
      item.report_error(
          fmt::format("duplicate budget in {} per {}", get_enum_name(budget.unit), get_enum_name(budget.per)));
    }
    budgets.push_back(budget);
  }
  return budgets;
}

std::string read_key_digest(const ConfigNode& node) {
  constexpr std::string_view kDigestPrefix = "sha256:";
  const std::string key = node.read_secret();
  if (!starts_with_ignoring_case(key, kDigestPrefix)) return compute_sha256_hex(key);
  std::string digest = key.substr(kDigestPrefix.size());
  std::ranges::transform(digest, digest.begin(), to_lower);
  if (digest.size() != 64 || digest.find_first_not_of("0123456789abcdef") != std::string::npos) {
    node.report_error("expected 64 hexadecimal digits after sha256:, as `loopcurb key` prints");
  }
  return digest;
}

void read_keys(const ConfigNode& node, const policy::KeyOwner& owner, policy::Config& config) {
  for (const ConfigNode& item : node.get_items()) {
    const std::string digest = read_key_digest(item);
    const policy::KeyOwner& existing_owner = config.keys.try_emplace(digest, owner).first->second;
    if (existing_owner.team != owner.team || existing_owner.agent != owner.agent) {
      item.report_error(fmt::format("the same key already belongs to teams.{}{}{}", existing_owner.team,
                                    existing_owner.agent.empty() ? "" : ".agents.", existing_owner.agent));
    }
    if (digest == compute_sha256_hex(config.admin.token)) {
      item.report_error("equals admin.token, which would let an agent approve its own tool calls");
    }
  }
}

std::vector<ConfigNode::Field> make_scope_fields(policy::Scope& scope, const policy::KeyOwner& owner,
                                                 policy::Config& config) {
  std::vector<ConfigNode::Field> fields = make_policy_fields(scope.policy);
  fields.push_back({"keys", [owner, &config](const ConfigNode& child) { read_keys(child, owner, config); }});
  fields.push_back({"budgets", [&scope](const ConfigNode& child) { scope.budgets = read_budgets(child); }});
  fields.push_back({"rate", [&scope](const ConfigNode& child) { scope.rate = read_rate(child); }});
  return fields;
}

const std::string& read_name(const ConfigNode& member) {
  const std::string& name = member.get_key();
  if (name.empty() || name.size() > kMaxNameBytes || name.contains('/') || escape_control_characters(name) != name) {
    member.report_error(
        fmt::format("a name must have 1 to {} bytes, and no slash or control character", kMaxNameBytes));
  }
  return name;
}

void read_team(const ConfigNode& node, policy::Config& config) {
  const std::string& team_name = read_name(node);
  policy::Team& team = (*config.teams)[team_name];
  team.policy = config.defaults;
  const auto read_agents = [&](const ConfigNode& agents) {
    for (const ConfigNode& member : agents.get_members()) {
      policy::Scope& agent = team.agents[read_name(member)];
      agent.policy = team.policy;
      member.read_fields(make_scope_fields(agent, {team_name, member.get_key()}, config));
    }
  };
  std::vector<ConfigNode::Field> fields = make_scope_fields(team, {team_name, ""}, config);
  fields.push_back({"agents", read_agents});  // last, so that agents inherit the team's complete policy
  node.read_fields(fields);
}

}  // namespace

std::vector<ConfigNode::Field> make_policy_fields(policy::Policy& policy) {
  return {
      {"mode",
       [&policy](const ConfigNode& child) { policy.mode = child.read_enum<policy::Mode>({"enforce", "observe"}); }},
      {"run", [&policy](const ConfigNode& child) { read_run(child, policy.run); }},
      {"call", [&policy](const ConfigNode& child) { read_call(child, policy.call); }},
      // Tools that rewrite YAML convert an unquoted `off` to `false`.
      {"cache",
       [&policy](const ConfigNode& child) {
         policy.cache_hints = child.read_enum<int>({"auto", "off", "false"}) == 0;
       }},
      {"tools", [&policy](const ConfigNode& child) { read_tools(child, policy.tools); }},
      {"context", [&policy](const ConfigNode& child) { read_context(child, policy.context); }},
  };
}

policy::RateLimits read_rate(const ConfigNode& node) {
  policy::RateLimits rate;
  node.read_fields({
      {"requests_per_minute",
       [&](const ConfigNode& child) { rate.requests_per_minute = read_optional_integer(child); }},
      {"tokens_per_minute", [&](const ConfigNode& child) { rate.tokens_per_minute = read_optional_integer(child); }},
      {"concurrent_calls", [&](const ConfigNode& child) { rate.concurrent_calls = read_optional_integer(child); }},
  });
  return rate;
}

void read_teams(const ConfigNode& node, policy::Config& config) {
  config.teams.emplace();
  for (const ConfigNode& team : node.get_members()) read_team(team, config);
}

}  // namespace loopcurb::app::config
