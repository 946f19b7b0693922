#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "loopcurb/core/result.hpp"

namespace loopcurb::app {

Result<std::string> read_file(const std::filesystem::path& path);

/// Replaces the file atomically. Creates a missing parent directory with owner-only permissions.
Result<> replace_file(const std::filesystem::path& path, std::string_view content, std::filesystem::perms permissions);

}  // namespace loopcurb::app
