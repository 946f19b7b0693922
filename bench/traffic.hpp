#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/sim/model.hpp"

namespace loopcurb::bench {

inline constexpr std::string_view kTeamKey = "bench-team-key-0123456789abcdef";

struct Workload {
  sim::Format format = sim::Format::chat;
  std::size_t request_bytes = 1'000;  // approximate; the mean over a run if `growing`
  /// If true, runs have 20 steps, each of which appends a tool call and its result. If false, each call starts a new
  /// run with a unique history.
  bool growing = false;
  int event_count = 0;        // text events per streamed response; 0 disables streaming
  int event_interval_ms = 0;  // if 0, the provider sends all events in one write
  int client_count = 8;
  bool use_sessions = false;  // each client sends a session id; see `make_session_id`
  std::string directives{};   // additional script directives for the simulated provider
  std::string upstream{};     // default: `sim::get_upstream_name(format)`
  Headers headers{};
};

std::string make_session_id(int client_index);

/// The simulated provider's script for all workloads.
sim::ResponsePlan plan_response(const sim::Request& request);

/// Generates one client's requests from pre-escaped text, so that generating a request costs less than proxying it.
class Conversation {
 public:
  Conversation(Workload workload, int client_index);

  /// Builds the next request from `response`, the body of the previous response.
  void advance(std::string_view response);

  /// Returns the API path, without the upstream prefix.
  std::string_view get_path() const;
  const Headers& get_headers() const { return is_last_step() ? final_headers_ : step_headers_; }
  const std::string& get_body() const { return body_; }
  /// Returns the 1-based step number in the current run.
  int get_step() const { return step_; }

 private:
  bool is_last_step() const;
  void begin_run();
  void add_tool_use(std::string_view call_id, std::size_t result_bytes);
  std::string_view sample_text(std::size_t bytes);

  Workload workload_;
  Headers step_headers_;
  Headers final_headers_;
  std::mt19937_64 random_;
  std::string body_;
  int step_ = 0;
};

}  // namespace loopcurb::bench
