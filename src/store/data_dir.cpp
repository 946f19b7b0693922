#include "data_dir.hpp"

#include <fcntl.h>
#include <fmt/format.h>

namespace loopcurb::store {
namespace {

constexpr struct flock kExclusiveFileLock{.l_type = F_WRLCK, .l_whence = SEEK_SET};

}  // namespace

Result<FileDescriptor> DataDir::acquire_lock() const {
  const auto make_error = [this](const std::string& cause) {
    return std::unexpected(fmt::format("cannot use the data dir {}: {}", path.string(), cause));
  };
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) {
    std::filesystem::permissions(path, std::filesystem::perms::owner_all, error);
  }
  if (error) return make_error(error.message());

  FileDescriptor lock_file(::open(get_lock_path().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock_file) return make_error(format_errno());
  if (::fcntl(lock_file.get(), F_OFD_SETLK, &kExclusiveFileLock) != 0) {
    return make_error(errno == EAGAIN ? "it is locked by another loopcurb process; give each process its own --data-dir"
                                      : format_errno());
  }
  // SQLite would create the file world-readable. Its WAL and shared-memory files inherit this file's mode.
  const FileDescriptor database_file(
      ::open(get_database_path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!database_file && errno != EEXIST) return make_error(format_errno());
  return lock_file;
}

bool DataDir::is_locked() const {
  const FileDescriptor lock_file(::open(get_lock_path().c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock_query = kExclusiveFileLock;
  return ::fcntl(lock_file.get(), F_OFD_GETLK, &lock_query) != 0 || lock_query.l_type != F_UNLCK;
}

}  // namespace loopcurb::store
