#include "file_watcher.hpp"

#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace loopcurb::app {

FileWatcher::FileWatcher(std::filesystem::path path)
    : path_(std::move(path)), inotify_fd_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)), version_(read_file_version()) {
  watch_resolved_path();
}

FileWatcher::Event FileWatcher::poll_changes(TimePoint now) {
  if (const FileVersion version = read_file_version(); version != version_) {
    version_ = version;
    changed_at_ = now;
    has_pending_change_ = true;
    has_reported_timeout_ = false;
    watch_resolved_path();
  }
  read_events();
  if (!has_pending_change_ || now < changed_at_ + kDebounceInterval) return Event::none;
  if (!is_open_for_writing_) {
    has_pending_change_ = false;
    return Event::changed;
  }
  if (now < changed_at_ + kWriterTimeout || std::exchange(has_reported_timeout_, true)) return Event::none;
  return Event::writer_timeout;
}

void FileWatcher::force_change() {
  version_ = read_file_version();
  changed_at_ = {};
  has_pending_change_ = true;
  has_reported_timeout_ = false;
  watch_resolved_path();
}

FileWatcher::FileVersion FileWatcher::read_file_version() const {
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return {status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void FileWatcher::watch_resolved_path() {
  std::error_code error;
  std::filesystem::path target = std::filesystem::canonical(path_, error);
  if (error || target == target_) return;
  target_ = std::move(target);
  is_open_for_writing_ = false;
  // Watch the directory, not the file, to detect the first write to a file that was deleted and recreated.
  constexpr std::uint32_t kEvents = IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO | IN_DELETE | IN_EXCL_UNLINK;
  const int previous_watch =
      std::exchange(directory_watch_, ::inotify_add_watch(inotify_fd_.get(), target_.parent_path().c_str(), kEvents));
  if (previous_watch >= 0 && previous_watch != directory_watch_) ::inotify_rm_watch(inotify_fd_.get(), previous_watch);
}

void FileWatcher::read_events() {
  alignas(inotify_event) std::array<char, 4096> events{};
  const std::string name = target_.filename();
  for (ssize_t size = 0; (size = ::read(inotify_fd_.get(), events.data(), events.size())) > 0;) {
    for (const char* next = events.data(); next < events.data() + size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(next);
      if (event->mask & IN_Q_OVERFLOW) {
        is_open_for_writing_ = false;
      } else if (event->wd == directory_watch_ && event->len > 0 && name == event->name) {
        is_open_for_writing_ = (event->mask & IN_MODIFY) != 0;
      }
      next += sizeof(inotify_event) + event->len;
    }
  }
}

}  // namespace loopcurb::app
