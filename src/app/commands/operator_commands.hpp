#pragma once

#include "commands/command_options.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming): declared by CLI11
class App;
}

namespace loopcurb::app {

void add_format_option(CLI::App& command, commands::OutputFormat& format);

/// Adds the subcommands that monitor and control a proxy. The selected subcommand sets `exit_code`.
void add_operator_commands(CLI::App& app, int& exit_code);

}  // namespace loopcurb::app
