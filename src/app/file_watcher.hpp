#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <tuple>

#include "loopcurb/core/file_descriptor.hpp"

namespace loopcurb::app {

/// Reports when a file has changed and its writer has closed it. Each poll resolves the path again, so it detects an
/// in-place edit, a rename over the file, and the replacement of any symbolic link in the path.
class FileWatcher {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  enum class Event : std::uint8_t {
    none,
    changed,
    writer_timeout,  // still open for writing `kWriterTimeout` after a change; `changed` follows on close
  };

  /// How long the file must stay unchanged, for writers that reopen it for each part.
  static constexpr std::chrono::milliseconds kDebounceInterval{400};
  static constexpr std::chrono::seconds kWriterTimeout{2};

  explicit FileWatcher(std::filesystem::path path);

  /// Reports each event once.
  Event poll_changes(TimePoint now);
  /// Makes the next `poll_changes` report a change without waiting for `kDebounceInterval`.
  void force_change();

 private:
  using FileVersion = std::tuple<std::uint64_t, std::int64_t, std::int64_t, std::int64_t>;

  FileVersion read_file_version() const;
  void watch_resolved_path();
  void read_events();

  std::filesystem::path path_;
  std::filesystem::path target_;
  FileDescriptor inotify_fd_;
  int directory_watch_ = -1;
  FileVersion version_;
  TimePoint changed_at_;
  bool has_pending_change_ = false;
  bool is_open_for_writing_ = false;
  bool has_reported_timeout_ = false;
};

}  // namespace loopcurb::app
