#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "loopcurb/core/time.hpp"

namespace loopcurb::telemetry {

/// Writes lines to a file descriptor in batches, on its own thread. `append_line` makes no system call and wakes no
/// thread. While the reader is stalled, lines beyond `kMaxPendingBytes` are dropped.
/// spdlog's async logger is not used, since it wakes its thread for each line, at a large share of a call's CPU time.
class LogWriter {
 public:
  static constexpr std::size_t kMaxPendingBytes = std::size_t{4} << 20U;

  explicit LogWriter(int fd);

  void append_line(std::string_view line);
  /// Returns whether all appended lines were written within `timeout`.
  bool flush(Duration timeout);
  std::int64_t get_dropped_count() const;

 private:
  void run_loop(const std::stop_token& stop);

  int fd_;
  mutable std::mutex mutex_;
  std::condition_variable_any state_changed_;
  std::string pending_;
  std::size_t added_bytes_ = 0;
  std::size_t written_bytes_ = 0;
  bool flush_requested_ = false;
  std::int64_t dropped_count_ = 0;
  std::jthread thread_;
};

}  // namespace loopcurb::telemetry
