#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <ranges>

#include "commands/local_commands.hpp"
#include "commands/operator_commands.hpp"
#include "config/config_node.hpp"
#include "data_dir.hpp"
#include "demo.hpp"
#include "loopcurb/core/text.hpp"
#include "serve.hpp"

namespace loopcurb::app {
namespace {

using commands::LocalCommandOptions;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "loopcurb " LOOPCURB_VERSION);
    app_.require_subcommand(1);
    add_serve_command();
    add_demo_command();
    add_check_command();
    add_operator_commands(app_, exit_code_);
    add_prices_command();
    add_output_format_option(
        add_command(app_, "key", "Generate a team key, and print its config entry", commands::run_key_command));
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0 && app_.get_subcommands().empty())
        return report_unknown_command(argc > 1 ? argv[1] : "");
      return app_.exit(error) == 0 ? 0 : kUsageExitCode;
    }
    return exit_code_;
  }

 private:
  static constexpr int kUsageExitCode = 2;

  int report_unknown_command(std::string_view argument) {
    std::vector<std::string_view> names;
    for (const CLI::App* command : app_.get_subcommands(nullptr)) names.emplace_back(command->get_name());
    if (argument.empty())
      fmt::print(stderr, "{}", app_.help());
    else
      fmt::print(stderr, "loopcurb: unknown command \"{}\"{}\n", escape_control_characters(argument),
                 config::format_suggestion(argument, names));
    return kUsageExitCode;
  }

  CLI::App& add_command(CLI::App& parent, const char* name, const char* description,
                        Result<> (*action)(const LocalCommandOptions&)) {
    CLI::App& command = *parent.add_subcommand(name, description);
    command.callback([this, &command, action] {
      if (!command.get_subcommands().empty()) return;
      const Result<> result = action(options_);
      if (result) return;
      for (const auto line : std::views::split(result.error(), '\n')) {
        fmt::print(stderr, "{}\n", escape_control_characters(std::string_view(line)));
      }
      exit_code_ = 1;
    });
    return command;
  }

  void add_data_dir_option(CLI::App& command) {
    command.add_option("--data-dir", options_.data_dir, "Directory for the ledger and the admin token")
        ->type_name("DIR")
        ->default_str(options_.data_dir.string());
  }

  CLI::Option* add_config_option(CLI::App& command, const char* name) {
    return command.add_option(name, options_.config_file, "Config file")->type_name("FILE")->envname("LOOPCURB_CONFIG");
  }

  void add_output_format_option(CLI::App& command) { add_format_option(command, options_.format); }

  void add_serve_command() {
    CLI::App& command = add_command(app_, "serve", "Run the proxy", [](const LocalCommandOptions& options) {
      return run_serve_command(options.config_file, options.data_dir);
    });
    add_config_option(command, "-c,--config");
    add_data_dir_option(command);
  }

  void add_demo_command() {
    CLI::App& command = *app_.add_subcommand("demo", "Run simulated agents through the proxy; needs no key or network");
    command.add_option("--port", demo_options_.port, "Proxy port; 0 selects a free port");
    command.add_option("--admin-port", demo_options_.admin_port, "Admin port; 0 selects a free port");
    command.add_flag("--keep-running", demo_options_.keep_running,
                     "Keep running until a signal arrives (the default in a terminal)");
    command.callback([this] { exit_code_ = run_demo(demo_options_); });
  }

  void add_check_command() {
    CLI::App& command = add_command(app_, "check", "Validate a config", commands::run_check_command);
    add_config_option(command, "FILE")->required();
    add_data_dir_option(command);
  }

  void add_prices_command() {
    CLI::App& prices_command = add_command(app_, "prices", "Show a model's prices and the age of the price table",
                                           commands::run_prices_command);
    prices_command.add_option("MODEL", options_.model, "Model name, as in a request");
    prices_command
        .add_option("--upstream,--provider", options_.upstream,
                    "Upstream or provider that serves the model (default: its vendor)")
        ->type_name("NAME");
    add_config_option(prices_command, "--config");
    add_data_dir_option(prices_command);
    add_output_format_option(prices_command);

    CLI::App& update_command =
        add_command(prices_command, "update", "Install a newer genai-prices file", commands::run_prices_update_command);
    update_command.add_option("SOURCE", options_.price_source, "File path or URL")->required();
    update_command.fallthrough();
    add_data_dir_option(update_command);
  }

  CLI::App app_{"A proxy that limits the steps and spend of AI agents.", "loopcurb"};
  LocalCommandOptions options_{.data_dir = get_default_data_dir()};
  DemoOptions demo_options_;
  int exit_code_ = 0;
};

}  // namespace
}  // namespace loopcurb::app

int main(int argc, char** argv) {
  // A write beyond the file size limit must fail with EFBIG, which the writer handles, instead of killing the process.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return loopcurb::app::CommandLine().run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "loopcurb: " << error.what() << '\n';
    return 1;
  }
}
