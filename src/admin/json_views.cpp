#include "json_views.hpp"

#include <fmt/format.h>

#include <cmath>

#include "loopcurb/core/json_dump.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::admin {
namespace {

Json cache_break_to_json(const CacheBreak& cache_break) {
  if (cache_break.cause == CacheCause::none) return nullptr;
  return {{"cause", get_enum_name(cache_break.cause)},
          {"message", cache_break.message_index < 0 ? Json() : Json(cache_break.message_index)},
          {"usd", to_usd(cache_break.cost)}};
}

Json context_stats_to_json(const ContextStats& context) {
  return {{"system_bytes", context.system_bytes},
          {"tools_bytes", context.tools_bytes},
          {"history_bytes", context.history_bytes},
          {"tool_result_bytes", context.tool_result_bytes},
          {"growth_bytes", context.growth_bytes},
          {"heaviest_tool", context.largest_tool},
          {"heaviest_tool_bytes", context.largest_tool_bytes},
          {"shortened_results", context.truncated_result_count},
          {"compacted", context.compacted}};
}

std::string escape_csv_text(std::string_view raw) {
  std::string text = escape_control_characters(raw);
  const std::size_t first_non_space = text.find_first_not_of(' ');
  if (first_non_space != std::string::npos && std::string_view("=+-@").contains(text[first_non_space]))
    text.insert(0, 1, '\'');
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string format_csv_cell(const Json& cell) {
  if (cell.is_null()) return {};
  if (cell.is_string()) return escape_csv_text(cell.get_ref<const std::string&>());
  if (cell.is_structured()) return escape_csv_text(format_json(cell));
  // Use fixed notation: the JSON serialiser writes a small cost with an exponent.
  if (cell.is_number_float()) return format_usd(std::llround(cell.get<double>() * kNanoUsdPerUsd));
  return cell.dump();
}

}  // namespace

Json to_json(const CallRecord& call) {
  return {{"id", std::to_string(call.id)},
          {"time", format_time(call.time)},
          {"team", call.team},
          {"agent", call.agent},
          {"user", call.user},
          {"session", call.session},
          {"run", call.run},
          {"subagent", call.subagent},
          {"step", call.step},
          {"kind", get_enum_name(call.kind)},
          {"upstream", call.upstream},
          {"model", call.model},
          {"streamed", call.streamed},
          {"status", call.status},
          {"outcome", get_enum_name(call.outcome)},
          {"reason", get_enum_name(call.reason)},
          {"observed", get_enum_name(call.observed)},
          {"loop", call.loop},
          {"input_tokens", call.usage.input},
          {"cache_read_tokens", call.usage.cache_read},
          {"cache_write_tokens", call.usage.cache_write},
          {"output_tokens", call.usage.output},
          {"reasoning_tokens", call.usage.reasoning},
          {"usd", to_usd(call.cost)},
          {"estimated", call.estimated},
          {"unpriced", call.unpriced},
          {"cache_savings_usd", to_usd(call.cache_savings)},
          {"cache_hinted", call.cache_hinted},
          {"cache_break", cache_break_to_json(call.cache_break)},
          {"context", context_stats_to_json(call.context)},
          {"lost_facts", call.lost_facts},
          {"tools_offered", call.tools_offered},
          {"tool_calls", to_json_array(call.tool_calls)},
          {"duration_seconds", to_seconds(call.duration)},
          {"first_token_seconds", to_seconds(call.time_to_first_token)},
          {"queued_seconds", to_seconds(call.queue_time)},
          {"retries", call.retries}};
}

Json to_json(const RunSummary& run) {
  return {{"id", run.id},
          {"team", run.team},
          {"agent", run.agent},
          {"user", run.user},
          {"session", run.session},
          {"started_at", format_time(run.started)},
          {"last_seen_at", format_time(run.last_seen)},
          {"steps", run.steps},
          {"subagent_steps", run.subagent_steps},
          {"tool_calls", run.tool_calls},
          {"tokens", run.tokens},
          {"usd", to_usd(run.cost)},
          {"outcome", get_outcome_name(run.outcome)},
          {"last_tool", run.last_tool}};
}

Json to_json(const ToolAudit& call) {
  return {{"id", call.id},
          {"tool", call.tool},
          {"arguments", call.arguments},
          {"action", get_enum_name(call.action)},
          {"outcome", get_enum_name(call.outcome)},
          {"decided_by", call.decided_by},
          {"approval", call.approval}};
}

Json to_json(const store::AuditEntry& entry) {
  Json json{{"time", format_time(entry.time)}, {"team", entry.team}, {"agent", entry.agent}, {"user", entry.user},
            {"session", entry.session},        {"run", entry.run},   {"step", entry.step}};
  json.update(to_json(entry.tool_call));
  return json;
}

Json to_json(const BudgetStatus& status) {
  const Budget& budget = status.budget;
  const auto amount_to_json = [&](std::int64_t value) {
    return budget.unit == Unit::usd ? Json(to_usd(value)) : Json(value);
  };
  return {{"team", status.team},
          {"agent", status.agent},
          {"each", budget.each_user ? "user" : ""},
          {"user", status.user},
          {"per", get_enum_name(budget.per)},
          {"unit", get_enum_name(budget.unit)},
          {"limit", amount_to_json(budget.limit)},
          {"spent", amount_to_json(status.spent)},
          {"held", amount_to_json(status.held)},
          {"exhausted", status.exhausted},
          {"started_at", format_time(status.period.begin)},
          {"resets_at", format_time(status.period.end)}};
}

Json to_json(const policy::Approval& approval) {
  return {{"id", approval.id},
          {"team", approval.team},
          {"agent", approval.agent},
          {"user", approval.user},
          {"session", approval.session},
          {"run", approval.run},
          {"tool", approval.tool},
          {"arguments", approval.arguments},
          {"created_at", format_time(approval.created_at)},
          {"expires_at", format_time(approval.expires_at)}};
}

Json to_json(const policy::Pause& pause) {
  return {{"team", pause.team}, {"agent", pause.agent}, {"since", format_time(pause.paused_at)}};
}

std::string format_json(const Json& value, int indent) {
  return dump_json(value, {.indent = indent, .ascii_only = true});
}

std::string format_csv_row(const Json& cells) {
  std::string line;
  for (const Json& cell : cells) line += format_csv_cell(cell) + ',';
  if (!line.empty()) line.pop_back();
  return line + '\n';
}

std::string format_csv_header(const Json& row) {
  Json keys = Json::array();
  for (const auto& member : row.items()) keys.push_back(member.key());
  return format_csv_row(keys);
}

std::string format_dollars(double usd) {
  const double magnitude = std::abs(usd);
  const int decimals = magnitude >= 0.1 || magnitude == 0 ? 2 : magnitude >= 0.0001 ? 4 : 6;
  return fmt::format("{}${:.{}f}", usd < 0 ? "-" : "", magnitude, decimals);
}

}  // namespace loopcurb::admin
