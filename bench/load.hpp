#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "loopcurb/net/client.hpp"
#include "traffic.hpp"

namespace loopcurb::bench {

using Seconds = std::chrono::duration<double>;
using TimePoint = std::chrono::steady_clock::time_point;

inline TimePoint get_steady_time() { return std::chrono::steady_clock::now(); }

/// The server under load: a proxy, or the provider itself.
struct Target {
  std::string name{};
  std::shared_ptr<const net::Origin> origin{};
  bool has_upstream_prefix = true;
};

std::shared_ptr<const net::Origin> make_loopback_origin(std::uint16_t port);

/// The result that each call must have. Any other result fails the scenario.
enum class ExpectedResult : std::uint8_t { success, error_status, truncated_response, client_disconnect };

/// A closed-loop load generator: each client of the workload sends its next call when the previous one ends.
class LoadGenerator {
 public:
  LoadGenerator(Target target, const Workload& workload, ExpectedResult expected = ExpectedResult::success);

  /// Starts every client. Each makes at least one call, and starts none after `duration`.
  void start(Seconds duration);
  /// Waits for the clients and returns each call's latency. Throws if a call had an unexpected result.
  std::vector<Seconds> finish();

  std::vector<Seconds> run(Seconds duration) {
    start(duration);
    return finish();
  }

 private:
  net::Task<> run_client(Conversation& conversation, TimePoint deadline);
  net::Task<> send_call(const Conversation& conversation, std::string& response);

  Target target_;
  std::string prefix_;
  ExpectedResult expected_;
  std::vector<Conversation> conversations_;
  std::vector<Seconds> latencies_;
  std::string first_error_;
  std::size_t active_client_count_ = 0;
  std::promise<void> done_;
  net::EventLoop loop_;  // declared last, so that it stops before the members that its tasks use are destroyed
};

/// Returns the value that `fraction` (0 to 1) of `samples` do not exceed.
template <class T>
T compute_quantile(std::vector<T> samples, double fraction) {
  std::ranges::sort(samples);
  return samples.at(static_cast<std::size_t>(fraction * static_cast<double>(samples.size() - 1)));
}

}  // namespace loopcurb::bench
