#pragma once

#include <span>
#include <string_view>

namespace loopcurb::admin {

struct ConsoleFile {
  std::string_view url_path;
  std::span<const unsigned char> content;
};

/// Returns the files in `console/` that are built into the program.
std::span<const ConsoleFile> get_console_files();

}  // namespace loopcurb::admin
