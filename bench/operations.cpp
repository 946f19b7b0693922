#include <fmt/format.h>
#include <sys/stat.h>

#include <random>
#include <stdexcept>

#include "loopcurb/store/storage.hpp"
#include "scenarios.hpp"
#include "servers.hpp"

namespace loopcurb::bench {
namespace {

constexpr int kStoredTeams = 50;
constexpr int kStoredUsers = 10'000;

double measure_median_ms(const std::function<void()>& action) {
  std::vector<Seconds> times;
  for (int i = 0; i < 5; ++i) {
    const TimePoint start_time = get_steady_time();
    action();
    times.emplace_back(get_steady_time() - start_time);
  }
  return to_milliseconds(compute_quantile(times, 0.5));
}

/// Reports call latency while `action` runs repeatedly for `duration`. Every call must succeed.
void report_calls_during(std::string_view label, const Loopcurb& loopcurb, Seconds duration,
                         const std::function<void()>& action) {
  LoadGenerator load(loopcurb.get_target(), {.client_count = 1});
  load.start(duration);
  for (const TimePoint start_time = get_steady_time(); get_steady_time() - start_time < duration;) action();
  const std::vector<Seconds> times = load.finish();
  print_result(fmt::format("call latency during {}, p99", label), "µs", to_microseconds(compute_quantile(times, 0.99)));
  print_result(fmt::format("call latency during {}, maximum", label), "µs",
               to_microseconds(compute_quantile(times, 1)));
}

double measure_start_up_ms(const Options& options, const Upstream& upstream, const ProxySetup& setup) {
  return measure_median_ms([&] { Loopcurb(options.program, upstream, setup).fetch_admin("/readyz"); });
}

void measure_start_up(const Options& options) {
  const Upstream upstream;
  print_result("time to ready, with a new data dir", "ms", measure_start_up_ms(options, upstream, {}));
  const int team_count = options.scale_count(1'000);
  print_result(fmt::format("time to ready, with {} teams", team_count), "ms",
               measure_start_up_ms(options, upstream, {.extra_team_count = team_count}));
}

void measure_scrape(const Options& options) {
  const Upstream upstream;
  const int team_count = options.scale_count(1'000);
  const Loopcurb loopcurb(options.program, upstream, {.extra_team_count = team_count});
  for (int team = 0; team < team_count; ++team) {
    LoadGenerator(loopcurb.get_target(), {.client_count = 1, .headers = {{"X-Loopcurb-Key", make_team_key(team)}}})
        .run({});
  }
  const auto scrape = [&] { loopcurb.fetch_admin("/metrics"); };
  print_result(fmt::format("scrape time with {} teams", team_count), "ms", measure_median_ms(scrape));
  print_result("scrape size", "KB", static_cast<double>(loopcurb.fetch_admin("/metrics").size()) / 1e3);
  report_calls_during("scrapes", loopcurb, options.get_duration() / 2, scrape);
}

void measure_reload(const Options& options) {
  const Upstream upstream;
  const int team_count = options.scale_count(1'000);
  const Loopcurb loopcurb(options.program, upstream, {.extra_team_count = team_count});
  int max_steps = 100;
  const auto reload = [&] { loopcurb.reload_config(++max_steps); };
  print_result(fmt::format("time from SIGHUP until {} teams are loaded", team_count), "ms", measure_median_ms(reload));
  report_calls_during("reloads", loopcurb, options.get_duration() / 2, reload);
}

/// Advances `call` to the next step of its run, or to the first step of a new run.
void make_next_call(CallRecord& call, std::mt19937_64& random) {
  if (call.tool_calls.empty()) {
    const std::uint64_t user = random() % kStoredUsers;
    call.team = fmt::format("team-{}", user % kStoredTeams);
    call.agent = fmt::format("agent-{}", random() % 4);
    call.user = fmt::format("user-{}", user);
    call.session = fmt::format("session-{:x}", random());
    call.run = fmt::format("run-{:x}", random());
    call.model = fmt::format("model-{}", random() % 6);
    call.step = 0;
  }
  ++call.step;
  call.usage = {.input = call.step * 2'000 + static_cast<std::int64_t>(random() % 2'000),
                .output = static_cast<std::int64_t>(random() % 500)};
  call.cost = sim::Prices{}.compute_cost(call.usage);
  call.duration = Duration(random() % 5'000'000);
  call.tool_results.clear();
  if (!call.tool_calls.empty()) call.tool_results = {{.id = call.tool_calls.front().id}};

  const bool is_last_step = call.step == 25 || random() % 8 == 0;
  call.run_outcome.state = is_last_step ? RunState::completed : RunState::running;
  call.tool_calls.clear();
  if (is_last_step) return;
  call.tool_calls = {{.id = fmt::format("call_{:x}", random()),
                      .tool = fmt::format("tool_{}", random() % 20),
                      .arguments = fmt::format(R"({{"path":"src/{}.py"}})", random() % 1'000),
                      .decided_by = "default"}};
}

/// Writes `call_count` calls, spread evenly over the last 30 days. Returns the run id of the middle call.
std::string fill_ledger(const std::filesystem::path& data_dir, int call_count) {
  const auto storage = store::Storage::open({.data_dir = data_dir});
  if (!storage) throw std::runtime_error(storage.error());
  constexpr Duration kSpan = std::chrono::days(30);
  std::mt19937_64 random(1);
  CallRecord call{.time = get_system_time() - kSpan, .kind = CallKind::step, .upstream = "openai", .status = 200};
  std::string middle_run;
  for (int i = 0; i < call_count; ++i) {
    call.time += kSpan / call_count;
    call.id = generate_call_id(call.time);
    make_next_call(call, random);
    (*storage)->get_ledger().close_call(call);
    if (i == call_count / 2) middle_run = call.run;
    // A query waits for a checkpoint, which prevents the journal from overflowing.
    if (i % 5'000 == 0) std::ignore = (*storage)->get_ledger_queries().query_calls({.limit = 1});
  }
  return middle_run;
}

double measure_disk_bytes(const std::filesystem::path& dir) {
  double bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(dir)) {
    struct stat status{};
    if (::stat(file.path().c_str(), &status) == 0) bytes += 512.0 * static_cast<double>(status.st_blocks);
  }
  return bytes;
}

void measure_queries(const Options& options) {
  const TempDirectory data;
  const int call_count = options.scale_count(5'000'000);
  const std::string run = fill_ledger(data.get_path(), call_count);
  print_result(fmt::format("data dir size with {} calls", call_count), "MB", measure_disk_bytes(data.get_path()) / 1e6);

  const Upstream upstream;
  const ProxySetup setup{.extra_team_count = kStoredTeams, .data_dir = data.get_path()};
  print_result("start-up", "ms", measure_start_up_ms(options, upstream, setup));
  const Loopcurb loopcurb(options.program, upstream, setup);
  const auto paths = std::to_array<std::string>({"/",
                                                 "/api/status",
                                                 "/api/budgets",
                                                 "/api/calls",
                                                 "/api/calls?team=team-7",
                                                 "/api/calls?user=user-7",
                                                 "/api/calls?outcome=refused",
                                                 "/api/calls?until=15d",
                                                 "/api/runs",
                                                 "/api/runs?outcome=max_steps",
                                                 "/api/runs/" + run,
                                                 "/api/tool-calls?tool=tool_7",
                                                 "/api/tool-calls?outcome=denied",
                                                 "/api/report?by=team",
                                                 "/api/report?by=agent",
                                                 "/api/report?by=model",
                                                 "/api/report?by=user",
                                                 "/api/report?by=day",
                                                 "/api/report?by=minute",
                                                 "/api/ceiling?max_steps=10"});
  for (const std::string& path : paths)
    print_result("GET " + path, "ms", measure_median_ms([&] { loopcurb.fetch_admin(path); }));
  report_calls_during("reports", loopcurb, options.get_duration() / 2,
                      [&] { loopcurb.fetch_admin("/api/report?by=user"); });
  print_result("memory after the queries", "MB", loopcurb.get_resident_bytes() / 1e6);
}

}  // namespace

std::vector<Scenario> make_operator_scenarios() {
  using enum Scenario::Group;
  return {
      {"start-up", all, "from launch to /readyz", measure_start_up},
      {"scrape", all, "/metrics after one call from each of 1,000 teams", measure_scrape},
      {"reload", all, "a changed config with 1,000 teams", measure_reload},
      {"queries", all, "the console's API and reports over 5 million calls", measure_queries},
  };
}

}  // namespace loopcurb::bench
