#pragma once

#include <cstdint>
#include <optional>

namespace loopcurb::app {

struct DemoOptions {
  /// `--port` and `--admin-port`; 0 selects a free port. If unset, the default port is used if free, or else any free
  /// port.
  std::optional<std::uint16_t> port{};
  std::optional<std::uint16_t> admin_port{};
  /// `--keep-running`: continue after the scenarios until a signal arrives. This is the default in a terminal.
  bool keep_running = false;
};

/// Runs simulated agents through the real proxy to a simulated provider. Returns the exit code.
int run_demo(const DemoOptions& options);

}  // namespace loopcurb::app
