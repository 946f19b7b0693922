#include <fmt/format.h>

#include <cmath>
#include <list>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "scenarios.hpp"
#include "servers.hpp"

namespace loopcurb::bench {
namespace {

constexpr int kSoakRounds = 10;

/// Calls that end without usage go to a second provider under a separate team, so that the first provider's billed cost
/// can be compared exactly with the ledger.
class Soak {
 public:
  explicit Soak(const Options& options)
      : loopcurb_(
            options.program, reliable_upstream_,
            {.threads = 2, .extra_team_count = 1, .second_upstream_url = faulty_upstream_.get_provider().get_url()}) {}

  void run(Seconds duration) {
    fmt::print("  loopcurb's pid is {}\n", loopcurb_.get_pid());
    std::list<LoadGenerator> loads = make_loads();
    std::vector<double> memory;
    std::vector<std::int64_t> descriptors;
    for (int round = 1; round <= kSoakRounds; ++round) {
      for (LoadGenerator& load : loads) load.start(duration / kSoakRounds);
      for (LoadGenerator& load : loads) load.finish();
      memory.push_back(loopcurb_.get_resident_bytes());
      descriptors.push_back(loopcurb_.count_open_descriptors());
      print_result(fmt::format("memory after {} calls, with {} descriptors", count_calls(), descriptors.back()), "MB",
                   memory.back() / 1e6);
    }
    const double earlier_peak = *std::max_element(memory.begin(), memory.begin() + kSoakRounds * 7 / 10);
    check_condition(memory.back() <= earlier_peak * 1.03, "memory usage is stable");
    // Each client can leave its own connection open, plus one pooled upstream connection per thread.
    check_condition(descriptors.back() <= descriptors.front() + 3 * std::ssize(loads), "no descriptors leak");
    check_holds();
    check_ledger();
    if (!passed_) throw std::runtime_error("a soak check failed");
  }

 private:
  std::list<LoadGenerator> make_loads() const {
    std::list<LoadGenerator> loads;
    for (const sim::Format format : sim::kFormats) {
      const auto add_load = [&](Workload workload, ExpectedResult expected) {
        workload.format = format;
        workload.client_count = 1;
        if (expected == ExpectedResult::truncated_response || expected == ExpectedResult::client_disconnect) {
          workload.upstream = "second";
          workload.headers.add("X-Loopcurb-Key", make_team_key(0));
        }
        loads.emplace_back(loopcurb_.get_target(), workload, expected);
      };
      add_load({}, ExpectedResult::success);
      add_load({.request_bytes = 50'000, .growing = true, .event_count = 20, .event_interval_ms = 1},
               ExpectedResult::success);
      add_load({.directives = "status=500 delay=5"}, ExpectedResult::error_status);
      add_load({.directives = "status=400 delay=5"}, ExpectedResult::error_status);
      add_load({.directives = "cut=1 delay=5"}, ExpectedResult::truncated_response);
      add_load({.event_count = 20, .event_interval_ms = 1, .directives = "cut=6"}, ExpectedResult::truncated_response);
      add_load({.event_count = 20, .directives = "stall=6 delay=5"}, ExpectedResult::client_disconnect);
    }
    return loads;
  }

  std::int64_t count_calls() const {
    return reliable_upstream_.get_provider().get_stats().request_count +
           faulty_upstream_.get_provider().get_stats().request_count;
  }

  void check_condition(bool condition, std::string_view description) {
    fmt::print("  {}: {}\n", condition ? "ok" : "FAILED", description);
    passed_ = passed_ && condition;
  }

  void check_holds() {
    const auto wait_for_zero = [&](std::string_view metric) {
      return wait_until([&] { return loopcurb_.get_metric(metric) == 0; });
    };
    check_condition(wait_for_zero("loopcurb_open_calls"), "no call is left open");
    check_condition(wait_for_zero("loopcurb_budget_held_usd") && wait_for_zero("loopcurb_budget_held_tokens"),
                    "no hold is left");
    check_condition(faulty_upstream_.get_provider().wait_until(
                        [](const sim::ProviderStats& stats) { return stats.open_count == 0; }),
                    "every client disconnect reached the provider");
  }

  nlohmann::json fetch_team_total(std::string_view team) const {
    return nlohmann::json::parse(loopcurb_.fetch_admin(fmt::format("/api/report?team={}", team))).at("total");
  }

  void check_ledger() {
    const nlohmann::json exact = fetch_team_total("bench");
    const double charged = exact.at("usd");
    const double billed = to_usd(reliable_upstream_.get_provider().get_billed_cost());
    check_condition(std::abs(charged - billed) < 1e-6 && exact.at("estimated_calls") == 0,
                    fmt::format("completed calls: the ledger's ${:.6f} equals the billed ${:.6f}", charged, billed));

    const nlohmann::json aborted = fetch_team_total("team-0");
    const std::int64_t estimated = aborted.at("estimated_calls");
    const sim::ProviderStats stats = faulty_upstream_.get_provider().get_stats();
    check_condition(
        estimated == stats.billed_count,
        fmt::format("aborted calls: {} marked estimated of {} billed, ${:.2f} charged for a billed ${:.2f}", estimated,
                    stats.billed_count, aborted.at("usd").get<double>(), to_usd(stats.billed_cost)));
  }

  Upstream reliable_upstream_;
  Upstream faulty_upstream_;
  Loopcurb loopcurb_;
  bool passed_ = true;
};

}  // namespace

Scenario make_soak_scenario() {
  return {"soak", Scenario::Group::by_name, "ten minutes of new runs, client disconnects and provider faults",
          [](const Options& options) { Soak(options).run(options.get_duration(600)); }};
}

}  // namespace loopcurb::bench
