#include <fmt/format.h>

#include "commands/output.hpp"

namespace loopcurb::app::commands {
namespace {

constexpr auto kPauseColumns =
    std::to_array<Column>({{"TEAM", "team"}, {"AGENT", "agent"}, {"PAUSED SINCE (UTC)", "since", Column::Kind::time}});

constexpr ListSpec kPauseList{.path = "pauses",
                              .name = "pauses",
                              .columns = kPauseColumns,
                              .csv_keys = "team agent since",
                              .empty_message = "Nothing is paused."};

// The arguments are never truncated: the approver must see them in full.
constexpr auto kApprovalColumns = std::to_array<Column>({{"ID", "id"},
                                                         {"EXPIRES (UTC)", "expires_at", Column::Kind::time},
                                                         {"TEAM", "team"},
                                                         {"AGENT", "agent"},
                                                         {"USER", "user", Column::Kind::truncated_text},
                                                         {"RUN", "run"},
                                                         {"TOOL", "tool"},
                                                         {"ARGUMENTS", "arguments"}});

constexpr ListSpec kApprovalList{.path = "approvals",
                                 .name = "approvals",
                                 .columns = kApprovalColumns,
                                 .csv_keys = "id team agent user session run tool arguments created_at expires_at",
                                 .empty_message = "No tool call awaits approval."};

constexpr auto kAuditColumns = std::to_array<Column>({{"TIME (UTC)", "time", Column::Kind::time},
                                                      {"TEAM", "team"},
                                                      {"AGENT", "agent"},
                                                      {"USER", "user", Column::Kind::truncated_text},
                                                      {"RUN", "run"},
                                                      {"STEP", "step", Column::Kind::count},
                                                      {"TOOL", "tool", Column::Kind::truncated_text},
                                                      {"ACTION", "action"},
                                                      {"BY", "decided_by"},
                                                      {"OUTCOME", "outcome"},
                                                      {"ARGUMENTS", "arguments", Column::Kind::truncated_text}});

constexpr ListSpec kAuditList{
    .path = "tool-calls",
    .name = "tool_calls",
    .columns = kAuditColumns,
    .csv_keys = "time team agent user session run step id tool arguments action outcome decided_by approval",
    .empty_message = "No tool calls."};

Result<int> decide_approval(const CommandOptions& options, std::string_view action, std::string_view past_tense) {
  const auto response = AdminClient(options.connection).post({"approvals", options.id, action}, options.query);
  if (!response) return std::unexpected(response.error());
  print_result(options.format, *response,
               fmt::format("{} {} as {}.", past_tense, options.id, get_string_member(*response, "decided_by")));
  return 0;
}

Result<int> set_pause_state(const CommandOptions& options, std::string_view action, std::string_view changed_message,
                            std::string_view unchanged_message) {
  const auto response = AdminClient(options.connection).post({action}, options.query);
  if (!response) return std::unexpected(response.error());
  print_result(
      options.format, *response,
      fmt::format("{} {}", format_caller(*response), response->at("changed") ? changed_message : unchanged_message));
  return 0;
}

}  // namespace

Result<int> run_pause_command(const CommandOptions& options) {
  const bool has_caller = !options.query.at("team").empty() || !options.query.at("agent").empty();
  if (!has_caller) return print_list(kPauseList, options);
  return set_pause_state(options, "pause", "is paused. Its calls are refused until you resume it.",
                         "was already paused.");
}

Result<int> run_resume_command(const CommandOptions& options) {
  return set_pause_state(options, "resume", "is resumed.",
                         "was not paused under this name. `loopcurb pause` lists the pauses.");
}

Result<int> run_approvals_command(const CommandOptions& options) { return print_list(kApprovalList, options); }

Result<int> run_approve_command(const CommandOptions& options) {
  return decide_approval(options, "approve", "Approved");
}

Result<int> run_deny_command(const CommandOptions& options) { return decide_approval(options, "deny", "Denied"); }

Result<int> run_audit_command(const CommandOptions& options) { return print_list(kAuditList, options); }

}  // namespace loopcurb::app::commands
