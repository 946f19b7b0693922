#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>
#include <string>

#include "support/child_process.hpp"

namespace loopcurb::compatibility {

/// Preserves the order of members, on which the stored fingerprints of a request depend.
using Json = nlohmann::ordered_json;

inline std::filesystem::path get_fixture_path(const std::string& file_name) {
  return std::filesystem::path(LOOPCURB_SOURCE_DIR) / "tests/compatibility/v1" / file_name;
}

inline std::string read_text_file(const std::filesystem::path& path) {
  const std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

inline Json read_json_file(const std::filesystem::path& path) { return Json::parse(read_text_file(path)); }

/// Creates `data` (a data dir) and `responses.json` in `output_directory`. `store_name` is `embedded` or `redis`.
inline void extract_fixture(const std::string& store_name, const std::filesystem::path& output_directory) {
  const std::string archive = get_fixture_path(store_name + ".tar.zst");
  ChildProcess tar({LOOPCURB_CMAKE_COMMAND, "-E", "chdir", output_directory.string(), LOOPCURB_CMAKE_COMMAND, "-E",
                    "tar", "xf", archive});
  if (tar.wait() != 0) throw std::runtime_error("cannot extract " + archive + ": " + tar.read_output());
}

}  // namespace loopcurb::compatibility
