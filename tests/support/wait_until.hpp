#pragma once

#include <chrono>
#include <thread>

namespace loopcurb {

/// Polls `condition`, and returns false if it is still false after 60 s.
bool wait_until(const auto& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

}  // namespace loopcurb
