#pragma once

#include <filesystem>
#include <string>

#include "commands/command_options.hpp"

/// The commands that need no running proxy. Each prints to standard output.
namespace loopcurb::app::commands {

struct LocalCommandOptions {
  std::filesystem::path config_file{};  // empty to use the defaults
  std::filesystem::path data_dir{};
  OutputFormat format = OutputFormat::table;
  std::string model{};
  std::string upstream{};  // an upstream name or a provider id
  std::string price_source{};
};

Result<> run_check_command(const LocalCommandOptions& options);
Result<> run_key_command(const LocalCommandOptions& options);
Result<> run_prices_command(const LocalCommandOptions& options);
Result<> run_prices_update_command(const LocalCommandOptions& options);

}  // namespace loopcurb::app::commands
