#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "load.hpp"

namespace loopcurb::bench {

struct Options {
  std::string program{};
  std::string baseline_program{};   // another loopcurb executable, for CPU scenarios; empty for none
  std::optional<double> seconds{};  // duration of each timed scenario
  double scale = 1;                 // multiplies the stream, team and stored call counts
  bool skip_nginx = false;          // for profiling

  Seconds get_duration(double default_seconds = 8) const { return Seconds(seconds.value_or(default_seconds)); }
  int scale_count(int count) const { return std::max(1, static_cast<int>(count * scale)); }
};

struct Scenario {
  enum class Group : std::uint8_t { headline, all, by_name };

  std::string name{};
  Group group = Group::all;
  std::string description{};
  std::function<void(const Options&)> run{};
};

/// Scenarios that compare CPU time and latency per call with nginx.
std::vector<Scenario> make_call_scenarios();
std::vector<Scenario> make_memory_scenarios();
/// Scenarios for start-up, reload, scrapes and queries.
std::vector<Scenario> make_operator_scenarios();
Scenario make_soak_scenario();

/// Prints one table row, with the ratio of `loopcurb` to `nginx`.
void print_result(std::string_view label, std::string_view unit, double loopcurb, std::optional<double> nginx = {});

inline double to_microseconds(Seconds time) { return time.count() * 1e6; }
inline double to_milliseconds(Seconds time) { return time.count() * 1e3; }

}  // namespace loopcurb::bench
