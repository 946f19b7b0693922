#pragma once

#include <filesystem>

#include "loopcurb/core/file_descriptor.hpp"
#include "loopcurb/core/result.hpp"

namespace loopcurb::store {

struct DataDir {
  std::filesystem::path path;

  std::filesystem::path get_database_path() const { return path / "ledger.db"; }
  std::filesystem::path get_journal_path() const { return path / "journal"; }
  std::filesystem::path get_records_path() const { return path / "records"; }
  std::filesystem::path get_lock_path() const { return path / "lock"; }

  /// Creates the directory and database file if missing, with owner-only permissions, and locks the directory until the
  /// returned descriptor is closed.
  Result<FileDescriptor> acquire_lock() const;
  bool is_locked() const;
};

}  // namespace loopcurb::store
