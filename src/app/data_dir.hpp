#pragma once

#include <cstdlib>
#include <filesystem>
#include <string_view>

namespace loopcurb::app {

/// Files in the data directory through which the command line finds a running proxy.
inline constexpr std::string_view kAdminUrlFile = "admin-url";
inline constexpr std::string_view kAdminTokenFile = "admin-token";

/// Returns an empty string if `variable` is not set.
inline std::string_view get_environment_variable(const char* variable) {
  const char* value =
      std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): the program never changes its environment
  return value == nullptr ? "" : value;
}

/// Returns `LOOPCURB_DATA_DIR` if set, or else `loopcurb` in the XDG state directory.
inline std::filesystem::path get_default_data_dir() {
  if (const auto data_dir = get_environment_variable("LOOPCURB_DATA_DIR"); !data_dir.empty()) return data_dir;
  if (const std::filesystem::path state_home = get_environment_variable("XDG_STATE_HOME"); state_home.is_absolute())
    return state_home / "loopcurb";
  return std::filesystem::path(get_environment_variable("HOME")) / ".local/state/loopcurb";
}

}  // namespace loopcurb::app
