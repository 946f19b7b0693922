#include "commands/operator_commands.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "commands/command_options.hpp"
#include "data_dir.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::app {
namespace {

using commands::CommandOptions;
using commands::OutputFormat;

constexpr int kFailureExitCode = 2;

/// Registers one subcommand and binds its options to a `CommandOptions`.
class OperatorCommandBuilder {
 public:
  using Action = Result<int> (*)(const CommandOptions&);

  OperatorCommandBuilder(CLI::App& app, int& exit_code, const char* name, const char* description, Action action)
      : command_(*app.add_subcommand(name, description)) {
    command_.callback([action, options = options_, &exit_code] {
      const Result<int> result = action(*options);
      if (!result) fmt::print(stderr, "loopcurb: {}\n", escape_control_characters(result.error()));
      exit_code = result.value_or(kFailureExitCode);
    });
    add_format_option(command_, options_->format);
    add_connection_options();
  }

  /// Adds an option that is sent as the API parameter `name`.
  OperatorCommandBuilder& add_parameter(const std::string& name, const std::string& description,
                                        const char* type_name = "NAME") {
    command_.add_option("--" + name, options_->query[name], description)->type_name(type_name);
    return *this;
  }

  OperatorCommandBuilder& add_filters(std::initializer_list<const char*> names) {
    for (const char* name : names) add_parameter(name, fmt::format("Filter by {}", name));
    return *this;
  }

  OperatorCommandBuilder& add_time_range() {
    return add_parameter("since", "Start of the range: an age such as 7d, a date, a time, or today, week or month",
                         "WHEN")
        .add_parameter("until", "End of the range, in the same formats as --since", "WHEN");
  }

  OperatorCommandBuilder& add_limit() {
    command_.add_option("--limit", options_->limit, "Maximum number of rows (default: 50 in a table, otherwise all)")
        ->check(CLI::Range(1, 1'000'000'000).description(""));
    return *this;
  }

  OperatorCommandBuilder& add_id_argument(const char* name, const char* description, bool required) {
    command_.add_option(name, options_->id, description)->required(required);
    return *this;
  }

  OperatorCommandBuilder& add_team_and_agent(bool required) {
    command_.add_option("team,--team", options_->query["team"], "Team name")->required(required);
    command_.add_option("agent,--agent", options_->query["agent"], "Agent name (default: the entire team)");
    return *this;
  }

  OperatorCommandBuilder& add_try_ceiling() {
    command_
        .add_option("--try-ceiling", options_->max_steps,
                    "Simulate this run.max_steps on past runs, and show the runs cut and the cost saved")
        ->check(CLI::Range(1, 1'000'000'000).description(""))
        ->excludes("--by");
    return *this;
  }

  OperatorCommandBuilder& add_decider() {
    options_->query["by"] = get_environment_variable("USER");
    return add_parameter("by", "Name to record in the audit trail (default: $USER)");
  }

  OperatorCommandBuilder& add_probe_inputs() {
    command_.add_option("--state", options_->state_file, "Facts, in the JSON format of the state API")
        ->type_name("FILE")
        ->required();
    command_
        .add_option("--threshold", options_->threshold,
                    "Exit with 1 if a request's score is below this value (default: 1)")
        ->check(CLI::Range(0.0, 1.0));
    command_.add_option("REQUEST", options_->request_files, "Files that each contain one request body")->required();
    return *this;
  }

 private:
  void add_connection_options() {
    const auto add_option = [this](const char* name, auto& value, const char* type_name, const char* description) {
      return command_.add_option(name, value, description)->type_name(type_name)->group("Connection options");
    };
    commands::ConnectionOptions& connection = options_->connection;
    add_option("--data-dir", connection.data_dir, "DIR", "The proxy's data directory")->envname("LOOPCURB_DATA_DIR");
    add_option("--config", connection.config_file, "FILE", "The proxy's config file")->envname("LOOPCURB_CONFIG");
    add_option("--admin", connection.admin_url, "URL", "URL of the admin port")->envname("LOOPCURB_ADMIN_URL");
    add_option("--token", connection.token, "TOKEN", "Admin token")->envname("LOOPCURB_ADMIN_TOKEN");
    add_option("--ca-file", connection.ca_file, "FILE", "CA certificate for verifying the admin port");
  }

  CLI::App& command_;
  std::shared_ptr<CommandOptions> options_ = std::make_shared<CommandOptions>();
};

}  // namespace

void add_format_option(CLI::App& command, OutputFormat& format) {
  const auto set_format = [&format](const std::string& name) {
    format = name == "json" ? OutputFormat::json : name == "csv" ? OutputFormat::csv : OutputFormat::table;
  };
  command.add_option_function<std::string>("--format", set_format, "Output format")
      ->check(CLI::IsMember({"table", "json", "csv"}));
}

void add_operator_commands(CLI::App& app, int& exit_code) {
  const auto add_command = [&](const char* name, const char* description, OperatorCommandBuilder::Action action) {
    return OperatorCommandBuilder(app, exit_code, name, description, action);
  };
  add_command("report", "Show spend, steps per run and cache breaks", commands::run_report_command)
      .add_parameter("by", "team (the default), agent, model, user, month, week, day, hour or minute", "GROUP")
      .add_filters({"team", "agent"})
      .add_time_range()
      .add_try_ceiling();
  add_command("runs", "List runs, or show the steps of one run", commands::run_runs_command)
      .add_id_argument("ID", "Id of the run to show", false)
      .add_filters({"team", "agent", "user", "session", "outcome"})
      .add_time_range()
      .add_limit();
  add_command("stop", "End a run at its next call", commands::run_stop_command)
      .add_id_argument("RUN", "Run id", true)
      .add_filters({"team"});
  add_command("pause", "Refuse the calls of a team or an agent; without a name, list the pauses",
              commands::run_pause_command)
      .add_team_and_agent(false);
  add_command("resume", "Resume a paused team or agent", commands::run_resume_command).add_team_and_agent(true);
  add_command("approvals", "List the tool calls that await approval", commands::run_approvals_command)
      .add_filters({"team", "agent", "user", "session", "run", "tool"})
      .add_limit();
  add_command("approve", "Approve a pending tool call for one execution", commands::run_approve_command)
      .add_id_argument("ID", "Approval id", true)
      .add_decider();
  add_command("deny", "Deny a pending tool call", commands::run_deny_command)
      .add_id_argument("ID", "Approval id", true)
      .add_decider();
  add_command("audit", "List or export tool calls, with their decisions and outcomes", commands::run_audit_command)
      .add_filters({"team", "agent", "user", "session", "run", "tool", "outcome"})
      .add_time_range()
      .add_limit();
  add_command("probe", "Check offline that requests still contain a session's facts", commands::run_probe_command)
      .add_probe_inputs();
}

}  // namespace loopcurb::app
