#pragma once

#include <filesystem>

#include "loopcurb/core/result.hpp"

namespace loopcurb::app {

/// Runs the proxy until SIGTERM or SIGINT. An empty `config_file` gives the defaults.
Result<> run_serve_command(const std::filesystem::path& config_file, const std::filesystem::path& data_dir);

}  // namespace loopcurb::app
