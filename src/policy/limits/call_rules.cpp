#include "call_rules.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "claims.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/policy/admission.hpp"

namespace loopcurb::policy {
namespace {

constexpr std::size_t kMaxOtherModels = 16;

bool matches_any(const std::vector<std::string>& patterns, std::string_view text) {
  return std::ranges::any_of(patterns, [text](const std::string& pattern) { return matches_pattern(pattern, text); });
}

std::optional<Refusal> check_model(const AdmissionRequest& request, std::string_view name, const Model& model) {
  const auto& allowed = request.get_policy().call.models;
  if (allowed && !matches_any(*allowed, name)) {
    return Refusal{Reason::model_not_allowed,
                   fmt::format("the model \"{}\" is not allowed {}", truncate_utf8(name, 256),
                               format_rule_source(request, "call.models"))};
  }
  if (!model.is_priced() && has_spend_limit(request, false)) {
    return Refusal{Reason::unpriced_model,
                   fmt::format("the model \"{}\" has no known price, and there is a dollar limit {}",
                               truncate_utf8(name, 256), format_rule_source(request, "prices"))};
  }
  return std::nullopt;
}

/// The provider executes hosted tools, so the proxy can neither request approval nor inspect the arguments.
std::optional<Refusal> check_hosted_tool(const AdmissionRequest& request, const std::string& name) {
  const ToolPolicy& tools = request.get_policy().tools;
  const ToolCall hosted_call{.name = name, .oversized = true};
  if (is_allowed_by_name(tools, request.caller.user, hosted_call)) return std::nullopt;
  if (evaluate_tool_rules(tools, request.caller.user, hosted_call).action == ToolAction::ask) {
    return Refusal{Reason::needs_human,
                   fmt::format("the provider would execute the hosted tool \"{}\", but it requires approval {}", name,
                               format_rule_source(request, "tools"))};
  }
  return Refusal{Reason::tool_denied,
                 fmt::format("the hosted tool \"{}\" is not allowed {}", name, format_rule_source(request, "tools"))};
}

}  // namespace

std::string format_rule_source(const AdmissionRequest& request, std::string_view config_key) {
  return fmt::format("for {} (config key: {})", format_scope_name(request.caller.team, request.caller.agent),
                     config_key);
}

std::optional<Refusal> check_request(const AdmissionRequest& request) {
  const RequestInfo& call = request.info;
  const ToolPolicy& tools = request.get_policy().tools;
  if (call.other_models.size() > kMaxOtherModels)
    return Refusal{Reason::bad_request, "the request names more than 16 other models"};
  if (auto refusal = check_model(request, call.model, *request.model)) return refusal;
  for (const OtherModel& other : call.other_models) {
    const auto model = request.config->prices->find_model(request.upstream->provider, other.model);
    if (auto refusal = check_model(request, other.model, *model)) return refusal;
  }
  if (tools.max_offered && call.tools_offered > *tools.max_offered) {
    return Refusal{Reason::too_many_tools,
                   "the call offers more tools than are allowed " + format_rule_source(request, "tools.max_offered"),
                   std::to_string(*tools.max_offered), std::to_string(call.tools_offered)};
  }
  for (const std::string& name : call.hosted_tools) {
    if (auto refusal = check_hosted_tool(request, name)) return refusal;
  }
  return std::nullopt;
}

std::optional<Refusal> check_unmetered_endpoint(const AdmissionRequest& request, std::string_view path) {
  const Policy& policy = request.get_policy();
  if (!has_spend_limit(request, true) && !policy.call.models && !policy.tools.has_rules()) return std::nullopt;
  if (matches_any(request.upstream->allow_unmetered, path)) return std::nullopt;
  return Refusal{
      Reason::unmetered_endpoint,
      fmt::format("{} may cost money and is not metered, so it would bypass the limits {}",
                  escape_control_characters(truncate_utf8(path, 256)),
                  format_rule_source(request, fmt::format("upstreams.{}.allow_unmetered", request.upstream->name)))};
}

}  // namespace loopcurb::policy
