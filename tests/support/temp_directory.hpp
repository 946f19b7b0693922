#pragma once

#include <filesystem>

#include "loopcurb/core/hash.hpp"

namespace loopcurb {

/// An empty temporary directory, which the destructor deletes.
class TempDirectory {
 public:
  TempDirectory() { std::filesystem::create_directory(path_); }
  ~TempDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;

  const std::filesystem::path& get_path() const { return path_; }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / ("loopcurb-test-" + generate_random_hex(8));
};

}  // namespace loopcurb
