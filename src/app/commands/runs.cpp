#include <fmt/format.h>

#include "commands/output.hpp"

namespace loopcurb::app::commands {
namespace {

constexpr auto kRunColumns = std::to_array<Column>({{"RUN", "id"},
                                                    {"STARTED (UTC)", "started_at", Column::Kind::time},
                                                    {"TEAM", "team"},
                                                    {"AGENT", "agent"},
                                                    {"USER", "user", Column::Kind::truncated_text},
                                                    {"STEPS", "steps", Column::Kind::count},
                                                    {"SUB-AGENT STEPS", "subagent_steps", Column::Kind::nonzero_count},
                                                    {"TOKENS", "tokens", Column::Kind::count},
                                                    {"COST", "usd", Column::Kind::usd},
                                                    {"OUTCOME", "outcome"},
                                                    {"LAST TOOL", "last_tool", Column::Kind::truncated_text}});

constexpr ListSpec kRunList{
    .path = "runs",
    .name = "runs",
    .columns = kRunColumns,
    .csv_keys =
        "id team agent user session started_at last_seen_at steps subagent_steps tool_calls tokens usd outcome "
        "last_tool",
    .empty_message = "No runs."};

constexpr auto kStepColumns = std::to_array<Column>({{"STEP", "label"},
                                                     {"SUB-AGENT", "subagent", Column::Kind::truncated_text},
                                                     {"MODEL", "model", Column::Kind::truncated_text},
                                                     {"INPUT", "input_tokens", Column::Kind::count},
                                                     {"CACHED", "cache_read_tokens", Column::Kind::count},
                                                     {"OUTPUT", "output_tokens", Column::Kind::count},
                                                     {"COST", "usd", Column::Kind::usd},
                                                     {"CONTEXT", "context_bytes", Column::Kind::bytes},
                                                     {"GROWTH", "growth_bytes", Column::Kind::bytes},
                                                     {"TOOLS", "tools", Column::Kind::truncated_text},
                                                     {"NOTES", "notes"}});

constexpr std::string_view kStepCsvKeys =
    "id time step subagent kind upstream model status outcome reason observed loop input_tokens cache_read_tokens "
    "cache_write_tokens output_tokens usd estimated cache_break/cause cache_break/message cache_break/usd "
    "context/system_bytes context/tools_bytes context/history_bytes context/tool_result_bytes context/growth_bytes "
    "context/heaviest_tool context/heaviest_tool_bytes context/compacted lost_facts tool_calls duration_seconds";

std::string format_tool_calls(const Json& call) {
  std::vector<std::string> tools;
  for (const Json& tool_call : call["tool_calls"]) {
    const std::string outcome = get_string_member(tool_call, "outcome");
    const bool is_default_outcome = outcome == "ran" || outcome == "requested";
    tools.push_back(get_string_member(tool_call, "tool") + (is_default_outcome ? "" : " (" + outcome + ')'));
  }
  return fmt::to_string(fmt::join(tools, ", "));
}

std::string format_cache_break_note(const Json& cache_break) {
  std::string cause = get_string_member(cache_break, "cause");
  if (cause == "system") cause = "system prompt";
  if (cache_break["message"].is_number())
    cause = fmt::format("message {}", cache_break["message"].get<std::int64_t>() + 1);
  return fmt::format("cache break: {}{} ({})", cause, cause == "expired" ? "" : " changed",
                     admin::format_dollars(cache_break["usd"]));
}

std::string format_step_notes(const Json& call) {
  std::vector<std::string> notes;
  const std::string outcome = get_string_member(call, "outcome");
  const std::string reason = get_string_member(call, "reason");
  if (outcome == "provider_error")
    notes.push_back(fmt::format("provider error {}", call["status"].get<int>()));
  else if (outcome != "ok")
    notes.push_back(reason.empty() ? outcome : outcome + ": " + reason);
  else if (!reason.empty())
    notes.push_back(reason);
  if (const std::string observed = get_string_member(call, "observed"); !observed.empty())
    notes.push_back("observed: " + observed);
  if (call["loop"]) notes.emplace_back("in a loop");
  if (call["cache_break"].is_object()) notes.push_back(format_cache_break_note(call["cache_break"]));

  const Json& context = call["context"];
  if (context["compacted"]) notes.emplace_back("compacted");
  if (context["shortened_results"] != 0)
    notes.push_back(format_count(context["shortened_results"], "result") + " shortened");
  if (const std::vector<std::string> lost_facts = call["lost_facts"]; !lost_facts.empty()) {
    notes.push_back(fmt::format("lost {}", fmt::join(lost_facts, ", ")));
  }
  if (call["estimated"]) notes.emplace_back("estimated");
  if (call["unpriced"]) notes.emplace_back("no price");
  return fmt::to_string(fmt::join(notes, "; "));
}

std::int64_t compute_context_bytes(const Json& context) {
  std::int64_t bytes = 0;
  for (const char* key : {"system_bytes", "tools_bytes", "history_bytes"}) bytes += context[key].get<std::int64_t>();
  return bytes;
}

Json make_step_row(Json call) {
  const std::int64_t step = call["step"];
  const std::int64_t size = compute_context_bytes(call["context"]);
  const std::int64_t growth = call["context"]["growth_bytes"];
  call["label"] = step > 0 ? std::to_string(step) : call["kind"] == "side" ? "side" : "-";
  if (size > 0) call["context_bytes"] = size;
  if (growth != 0) call["growth_bytes"] = growth;
  call["tools"] = format_tool_calls(call);
  call["notes"] = format_step_notes(call);
  return call;
}

std::vector<std::string> format_context_notes(const Json& calls) {
  const Json* last_step = nullptr;
  for (const Json& call : calls) {
    if (call["step"] != 0 && get_string_member(call, "subagent").empty() && compute_context_bytes(call["context"]) > 0)
      last_step = &call;
  }
  if (last_step == nullptr) return {};
  const Json& context = (*last_step)["context"];
  std::vector<std::string> notes{
      fmt::format("At step {} the context had {} of system prompt, {} of tools and {} of history.",
                  (*last_step)["step"].get<int>(), format_size(context["system_bytes"]),
                  format_size(context["tools_bytes"]), format_size(context["history_bytes"]))};
  if (const std::string tool = get_string_member(context, "heaviest_tool"); !tool.empty()) {
    notes.push_back(fmt::format("Tool results were {} of the history; the largest share came from {}, with {}.",
                                format_size(context["tool_result_bytes"]), tool,
                                format_size(context["heaviest_tool_bytes"])));
  }
  return notes;
}

void print_run(const Json& run) {
  print_line(fmt::format("Run {} of {}: {}", get_string_member(run, "id"), format_caller(run),
                         get_string_member(run, "outcome")));
  std::string summary = fmt::format("{}, {}, {}; started {} UTC", format_count(run["steps"], "step"),
                                    format_count(run["tokens"], "token"), admin::format_dollars(run["usd"]),
                                    format_table_time(get_string_member(run, "started_at")));
  for (const char* key : {"user", "session"}) {
    if (const std::string value = get_string_member(run, key); !value.empty())
      summary += fmt::format("; {} {}", key, value);
  }
  print_line(summary);
  if (run["truncated"]) print_line("Only its latest calls are shown.");
  if (run["calls"].empty()) return;

  Json rows = Json::array();
  for (const Json& call : run["calls"]) rows.push_back(make_step_row(call));
  print_line();
  print_table(kStepColumns, rows);
  print_paragraph(format_context_notes(run["calls"]));
}

}  // namespace

Result<int> run_runs_command(const CommandOptions& options) {
  if (options.id.empty()) return print_list(kRunList, options);
  const auto run = AdminClient(options.connection).get({"runs", options.id}, options.query);
  if (!run) return std::unexpected(run.error());
  switch (options.format) {
    case OutputFormat::table: print_run(*run); break;
    case OutputFormat::json: print_json(*run); break;
    case OutputFormat::csv: print_csv(kStepCsvKeys, run->at("calls")); break;
  }
  return 0;
}

Result<int> run_stop_command(const CommandOptions& options) {
  const auto run = AdminClient(options.connection).post({"runs", options.id, "stop"}, options.query);
  if (!run) return std::unexpected(run.error());
  const std::string run_label = fmt::format("{} of {}", options.id, format_caller(*run));
  print_result(options.format, *run,
               run->at("stopped")
                   ? fmt::format("Stopped run {} after {} and {}. It ends at its next call.", run_label,
                                 format_count(run->at("steps"), "step"), admin::format_dollars(run->at("usd")))
                   : fmt::format("Run {} had already ended: {}.", run_label, get_string_member(*run, "outcome")));
  return 0;
}

}  // namespace loopcurb::app::commands
