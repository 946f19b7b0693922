#pragma once

#include <chrono>
#include <csignal>

namespace loopcurb::app {

/// Receives SIGTERM, SIGINT and SIGHUP synchronously, without a handler. Construct it before starting any thread.
class ControlSignals {
 public:
  ControlSignals() {
    sigemptyset(&signals_);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals_, signal);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  /// Returns the signal number, or a negative value on timeout. `subsecond_timeout` must be less than 1 s.
  int wait(std::chrono::nanoseconds subsecond_timeout) const {
    const timespec timeout{.tv_nsec = subsecond_timeout.count()};
    return sigtimedwait(&signals_, nullptr, &timeout);
  }

  static bool is_stop_signal(int signal) { return signal == SIGTERM || signal == SIGINT; }

 private:
  sigset_t signals_{};
};

}  // namespace loopcurb::app
