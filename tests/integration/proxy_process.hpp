#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "support/child_process.hpp"

namespace loopcurb {

/// Returns the path of the loopcurb executable, which CTest passes in LOOPCURB_BIN.
inline std::string get_program_path() {
  const char* path = secure_getenv("LOOPCURB_BIN");
  if (path == nullptr)
    throw std::runtime_error("LOOPCURB_BIN is not set; set it to the path of the loopcurb executable");
  return path;
}

/// `loopcurb serve` in a child process.
class ProxyProcess : public ChildProcess {
 public:
  /// Returns when the proxy has printed its start-up summary.
  ProxyProcess(const std::filesystem::path& config_file, const std::filesystem::path& data_dir)
      : ChildProcess({get_program_path(), "serve", "--config", config_file, "--data-dir", data_dir}) {
    if (!wait_until([this] { return has_exited() || read_output().contains("Data dir:"); }) || has_exited()) {
      throw std::runtime_error("loopcurb did not start:\n" + read_output());
    }
    const std::string output = read_output();
    const std::size_t start = output.find("http://", output.find("OPENAI_BASE_URL="));
    url_ = output.substr(start, output.find("/openai", start) - start);
  }

  const std::string& get_url() const { return url_; }

 private:
  std::string url_;
};

}  // namespace loopcurb
