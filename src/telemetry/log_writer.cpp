#include "log_writer.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace loopcurb::telemetry {
namespace {

constexpr auto kBatchInterval = std::chrono::milliseconds(80);

void write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written > 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = fd, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else {
      return;
    }
  }
}

}  // namespace

LogWriter::LogWriter(int fd) : fd_(fd) {
  // The thread may start before the program has set up signal handling, so it blocks all signals.
  sigset_t all_signals;
  sigset_t previous_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_BLOCK, &all_signals, &previous_mask);
  thread_ = std::jthread([this](const std::stop_token& stop) { run_loop(stop); });
  pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
}

void LogWriter::append_line(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  if (pending_.size() + line.size() > kMaxPendingBytes) {
    ++dropped_count_;
    return;
  }
  pending_ += line;
  added_bytes_ += line.size();
}

bool LogWriter::flush(Duration timeout) {
  std::unique_lock lock(mutex_);
  flush_requested_ = true;
  state_changed_.notify_all();
  return state_changed_.wait_for(lock, timeout,
                                 [this, target_bytes = added_bytes_] { return written_bytes_ >= target_bytes; });
}

std::int64_t LogWriter::get_dropped_count() const {
  const std::scoped_lock lock(mutex_);
  return dropped_count_;
}

void LogWriter::run_loop(const std::stop_token& stop) {
  std::string batch;
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested() || !pending_.empty()) {
    state_changed_.wait_for(lock, stop, kBatchInterval, [this] { return flush_requested_; });
    flush_requested_ = false;
    batch.swap(pending_);
    lock.unlock();
    write_all(fd_, batch);
    lock.lock();
    written_bytes_ += batch.size();
    batch.clear();
    state_changed_.notify_all();
  }
}

}  // namespace loopcurb::telemetry
