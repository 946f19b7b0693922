#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "loopcurb/core/result.hpp"

namespace loopcurb::app::commands {

enum class OutputFormat : std::uint8_t { table, json, csv };

/// How to connect to the proxy. An empty field means that the option was not passed.
struct ConnectionOptions {
  std::filesystem::path data_dir{};
  std::filesystem::path config_file{};
  std::string admin_url{};
  std::string token{};
  std::string ca_file{};
};

using Query = std::map<std::string, std::string>;

/// The parsed options of an operator command.
struct CommandOptions {
  ConnectionOptions connection{};
  OutputFormat format = OutputFormat::table;
  std::string id{};
  Query query{};  // options that are passed to the API unchanged
  std::int64_t limit = 0;
  std::int64_t max_steps = 0;

  std::filesystem::path state_file{};
  std::vector<std::string> request_files{};
  double threshold = 1;
};

/// Each command prints to standard output and returns the exit code.
Result<int> run_report_command(const CommandOptions& options);
Result<int> run_runs_command(const CommandOptions& options);
Result<int> run_audit_command(const CommandOptions& options);
Result<int> run_stop_command(const CommandOptions& options);
Result<int> run_pause_command(const CommandOptions& options);
Result<int> run_resume_command(const CommandOptions& options);
Result<int> run_approvals_command(const CommandOptions& options);
Result<int> run_approve_command(const CommandOptions& options);
Result<int> run_deny_command(const CommandOptions& options);
Result<int> run_probe_command(const CommandOptions& options);

}  // namespace loopcurb::app::commands
