#pragma once

#include <fstream>
#include <string>
#include <vector>

#include "proxy_fixture.hpp"
#include "proxy_process.hpp"

namespace loopcurb {

/// Runs the loopcurb executable on a temporary data directory.
class CommandLineTest : public ::testing::Test {
 protected:
  /// Returns the command's stdout and stderr.
  std::string run_command(std::vector<std::string> arguments, int expected_exit_code = 0) const {
    // `key` is the only command without this option.
    if (arguments.at(0) != "key") arguments.insert(arguments.end(), {"--data-dir", data_dir});
    arguments.insert(arguments.begin(), get_program_path());
    ChildProcess process(std::move(arguments));
    EXPECT_EQ(process.wait(), expected_exit_code) << process.read_output();
    return process.read_output();
  }

  /// Replaces the file atomically, because a proxy may be watching it. Returns its path.
  std::string write_file(const char* name, std::string_view content) const {
    const std::filesystem::path file = directory.get_path() / name;
    const std::filesystem::path temporary_file = directory.get_path() / "write.tmp";
    std::ofstream(temporary_file) << content;
    std::filesystem::rename(temporary_file, file);
    return file;
  }

  TempDirectory directory;
  std::filesystem::path data_dir = directory.get_path() / "data";
};

}  // namespace loopcurb
