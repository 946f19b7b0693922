#include <fmt/format.h>

#include <list>
#include <stdexcept>

#include "scenarios.hpp"
#include "servers.hpp"

namespace loopcurb::bench {
namespace {

using sim::Format;

constexpr int kRoundCount = 5;

struct CpuTrial {
  Workload workload{};
  ProxySetup setup{};
  bool tls = false;
};

struct Cost {
  Seconds cpu_time{};  // per call
  double calls_per_second = 0;
};

/// Returns each proxy's median round. Rounds alternate between proxies, so that drift in machine speed affects all
/// equally.
std::vector<Cost> measure_costs(const std::vector<const ProxyProcess*>& proxies, const Workload& workload,
                                Seconds total_duration) {
  const Seconds slice_duration = total_duration / (kRoundCount * proxies.size());
  std::list<LoadGenerator> loads;
  for (const ProxyProcess* proxy : proxies) loads.emplace_back(proxy->get_target(), workload).run(slice_duration / 4);

  std::vector<std::vector<Cost>> rounds(proxies.size());
  for (int round = 0; round < kRoundCount; ++round) {
    for (std::size_t i = 0; LoadGenerator& load : loads) {
      const Seconds cpu_before = proxies[i]->get_cpu_time();
      const TimePoint start_time = get_steady_time();
      const auto call_count = static_cast<double>(load.run(slice_duration).size());
      const Seconds elapsed = get_steady_time() - start_time;
      rounds[i].push_back({(proxies[i]->get_cpu_time() - cpu_before) / call_count, call_count / elapsed.count()});
      ++i;
    }
  }
  std::vector<Cost> medians;
  medians.reserve(rounds.size());
  for (std::vector<Cost>& costs : rounds) {
    std::ranges::sort(costs, {}, &Cost::cpu_time);
    medians.push_back(costs[kRoundCount / 2]);
  }
  return medians;
}

/// Stores ten facts in `session`: two that every request contains, and eight that are absent and force a full search.
void put_facts(const Loopcurb& loopcurb, std::string_view session) {
  std::string facts = R"("limit":{"value":"250 EUR"},"owner":{"value":"payments desk"})";
  for (int i = 0; i < 8; ++i) facts += fmt::format(R"(,"order_{0}":{{"value":"ORD-77{0}-XK"}})", i);
  const auto response =
      net::fetch_blocking(loopcurb.get_target().origin, "PUT", fmt::format("/loopcurb/sessions/{}/state", session),
                          {{"X-Loopcurb-Key", kTeamKey}}, fmt::format(R"({{"facts":{{{}}}}})", facts));
  if (!response || response->status / 100 != 2)
    throw std::runtime_error("cannot store the session's facts: the PUT request failed");
}

/// Reports CPU time per event for a paced stream, and per call otherwise.
void report_cpu(std::string_view label_prefix, const Workload& workload, Cost cost, std::optional<Cost> nginx) {
  const bool is_paced = workload.event_interval_ms > 0;
  const auto get_microseconds = [&](Cost measured) {
    return to_microseconds(measured.cpu_time) / (is_paced ? workload.event_count : 1);
  };
  print_result(fmt::format("{}CPU per {}", label_prefix, is_paced ? "event" : "call"), "µs", get_microseconds(cost),
               nginx.transform(get_microseconds));
}

void compare_cpu(const CpuTrial& trial, const Options& options) {
  const Upstream upstream(trial.tls);
  const Loopcurb loopcurb(options.program, upstream, trial.setup);
  std::optional<Loopcurb> baseline;
  if (!options.baseline_program.empty()) baseline.emplace(options.baseline_program, upstream, trial.setup);
  for (int client = 0; trial.workload.use_sessions && client < trial.workload.client_count; ++client) {
    put_facts(loopcurb, make_session_id(client));
    if (baseline) put_facts(*baseline, make_session_id(client));
  }
  if (options.skip_nginx) {
    fmt::print("  perf record -g -p {}\n", loopcurb.get_pid());
    report_cpu("", trial.workload, measure_costs({&loopcurb}, trial.workload, options.get_duration()).front(), {});
    return;
  }
  const Nginx nginx(upstream);
  std::vector<const ProxyProcess*> proxies{&loopcurb, &nginx};
  if (baseline) proxies.push_back(&*baseline);
  const std::vector<Cost> costs = measure_costs(proxies, trial.workload, options.get_duration());
  report_cpu("", trial.workload, costs[0], costs[1]);
  if (!baseline) return;
  report_cpu("baseline's ", trial.workload, costs[2], costs[1]);
  print_result("CPU against the baseline", "%", 100 * costs[0].cpu_time / costs[2].cpu_time);
}

/// Measures one client against each target in alternating time slices, and subtracts the provider's direct latency.
void compare_latency(const Upstream& upstream, const Loopcurb& loopcurb, const Workload& workload,
                     Seconds total_duration) {
  const Nginx nginx(upstream);
  const Target provider{"the provider", make_loopback_origin(upstream.get_provider().get_port())};
  std::array loads{LoadGenerator(provider, workload), LoadGenerator(loopcurb.get_target(), workload),
                   LoadGenerator(nginx.get_target(), workload)};
  std::array<std::vector<Seconds>, 3> times;
  constexpr Seconds kSliceDuration{0.05};
  for (LoadGenerator& load : loads) load.run(kSliceDuration);
  for (const TimePoint start_time = get_steady_time(); get_steady_time() - start_time < total_duration;) {
    for (std::size_t i = 0; i < loads.size(); ++i)
      std::ranges::copy(loads[i].run(kSliceDuration), std::back_inserter(times[i]));
  }
  for (const int percent : {50, 99}) {
    const auto get_percentile = [&](std::size_t i) {
      return to_microseconds(compute_quantile(times.at(i), percent / 100.0));
    };
    print_result(fmt::format("added latency at p{}", percent), "µs", get_percentile(1) - get_percentile(0),
                 get_percentile(2) - get_percentile(0));
  }
}

void measure_latency(const Options& options) {
  const Upstream upstream;
  compare_latency(upstream, Loopcurb(options.program, upstream), {.client_count = 1}, options.get_duration());
}

Seconds get_redis_cpu_time(const RedisServer& redis) {
  const std::string info = redis.send_command("INFO cpu");
  const auto read_field = [&](std::string_view name) { return std::stod(info.substr(info.find(name) + name.size())); };
  return Seconds(read_field("used_cpu_sys:") + read_field("used_cpu_user:"));
}

void measure_shared_store(const Workload& workload, const Options& options) {
  const Upstream upstream;
  const RedisServer redis;
  const Loopcurb loopcurb(options.program, upstream, {.store_url = redis.get_url()});
  Workload single_client = workload;
  single_client.client_count = 1;
  compare_latency(upstream, loopcurb, single_client, options.get_duration() / 2);

  const Seconds redis_before = get_redis_cpu_time(redis);
  const double calls_before = static_cast<double>(upstream.get_provider().get_stats().request_count);
  const Cost cost = measure_costs({&loopcurb}, workload, options.get_duration() / 2).front();
  const double call_count = static_cast<double>(upstream.get_provider().get_stats().request_count) - calls_before;
  print_result("calls per second", "", cost.calls_per_second);
  report_cpu("", workload, cost, {});
  print_result("Redis's CPU per call", "µs", to_microseconds(get_redis_cpu_time(redis) - redis_before) / call_count);
}

const Workload kPacedStream{.event_count = 300, .event_interval_ms = 2, .client_count = 16};

void measure_litellm(const Options& options) {
  const Upstream upstream;
  const LiteLlm litellm(upstream);
  const Nginx nginx(upstream);
  print_result("LiteLLM's memory at rest", "MB", litellm.get_resident_bytes() / 1e6, nginx.get_resident_bytes() / 1e6);
  const auto compare_workload = [&](std::string_view label, const Workload& workload) {
    const std::vector<Cost> costs = measure_costs({&litellm, &nginx}, workload, options.get_duration());
    report_cpu(fmt::format("{}: LiteLLM's ", label), workload, costs[0], costs[1]);
  };
  compare_workload("1 KB", {});
  compare_workload("200 KB history", {.request_bytes = 200'000, .growing = true});
  compare_workload("paced stream", kPacedStream);
}

Scenario make_cpu_scenario(std::string name, std::string description, CpuTrial trial,
                           Scenario::Group group = Scenario::Group::all) {
  return {std::move(name), group, std::move(description), std::bind_front(compare_cpu, std::move(trial))};
}

void add_format_scenarios(std::vector<Scenario>& scenarios) {
  for (const Format format : sim::kFormats) {
    const auto add_scenario = [&](std::string_view kind, std::string description, Workload workload) {
      workload.format = format;
      scenarios.push_back(make_cpu_scenario(fmt::format("{}-{}", get_enum_name(format), kind), std::move(description),
                                            {std::move(workload)}));
    };
    add_scenario("call", "1 KB, not streamed", {});
    add_scenario("burst", "1 KB, with a response of 200 events in one write", {.event_count = 200});
    add_scenario("stream", "1 KB, with a response of 300 events 2 ms apart", kPacedStream);
    add_scenario("history", "200 KB that grow step by step", {.request_bytes = 200'000, .growing = true});
    add_scenario("new-history", "200 KB that were never sent before", {.request_bytes = 200'000});
  }
}

void add_size_scenarios(std::vector<Scenario>& scenarios) {
  for (const std::size_t kilobytes : {2U, 20U, 200U, 2'000U, 20'000U}) {
    scenarios.push_back(
        make_cpu_scenario(fmt::format("size-{}k", kilobytes), "a new history of that size, on Anthropic",
                          {{.format = Format::anthropic, .request_bytes = kilobytes * 1000, .client_count = 2}}));
  }
}

}  // namespace

std::vector<Scenario> make_call_scenarios() {
  using enum Scenario::Group;
  const Workload history{.format = Format::anthropic, .request_bytes = 200'000, .growing = true};
  Workload new_history = history;
  new_history.growing = false;
  Workload with_sessions = history;
  with_sessions.use_sessions = true;

  std::vector<Scenario> scenarios{
      make_cpu_scenario("call", "1 KB on Chat Completions, each a new run", {}, headline),
      make_cpu_scenario("history", "200 KB on Anthropic that grow step by step", {history}, headline),
      make_cpu_scenario("new-history", "200 KB on Anthropic that were never sent before", {new_history}, headline),
      make_cpu_scenario("stream", "300 events 2 ms apart, on Chat Completions", {kPacedStream}, headline),
      {"latency", headline, "1 KB calls, one at a time", measure_latency},
      make_cpu_scenario("tls-call", "`call` with a TLS upstream", {.tls = true}),
      make_cpu_scenario("tls-history", "`history` with a TLS upstream", {.workload = history, .tls = true}),
      make_cpu_scenario("tls-stream", "`stream` with a TLS upstream", {.workload = kPacedStream, .tls = true}),
      make_cpu_scenario("probes", "`history` in sessions with ten facts, eight of them missing", {with_sessions}),
      make_cpu_scenario("gate", "small steps whose streamed tool calls pass the tool gate",
                        {{.growing = true, .event_count = 20}}),
      make_cpu_scenario("queue", "32 clients queued for 4 concurrency slots",
                        {{.client_count = 32}, {.concurrent_calls = 4}}),
      make_cpu_scenario("threads-1", "`call` with 32 clients", {{.client_count = 32}}),
      make_cpu_scenario("threads-2", "`call` with 32 clients, on two threads", {{.client_count = 32}, {.threads = 2}}),
      {"shared-call", all, "`call` with the shared store",
       std::bind_front(measure_shared_store, Workload{.client_count = 32})},
      {"shared-steps", all, "small steps with tool calls, with the shared store",
       std::bind_front(measure_shared_store, Workload{.growing = true, .client_count = 32})},
      {"litellm", by_name, "LiteLLM from PATH instead of loopcurb, on Chat Completions", measure_litellm},
  };
  add_format_scenarios(scenarios);
  add_size_scenarios(scenarios);
  return scenarios;
}

}  // namespace loopcurb::bench
