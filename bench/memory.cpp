#include <fmt/format.h>

#include <stdexcept>
#include <thread>

#include "scenarios.hpp"
#include "servers.hpp"

namespace loopcurb::bench {
namespace {

/// Returns resident memory after about 100 warm-up calls and a delay for the ledger to write them.
double measure_idle_bytes(const ProxyProcess& proxy) {
  LoadGenerator(proxy.get_target(), {.client_count = 1}).run({});
  LoadGenerator warm_up(proxy.get_target(), {.event_count = 20, .client_count = 4});
  for (int i = 0; i < 25; ++i) warm_up.run({});
  std::this_thread::sleep_for(std::chrono::milliseconds(2500));
  return proxy.get_resident_bytes();
}

/// Stalls `stream_count` streams mid-response, measures resident memory, then lets them finish.
double measure_bytes_per_stream(const ProxyProcess& proxy, Upstream& upstream, int stream_count, double idle_bytes) {
  LoadGenerator load(proxy.get_target(), {.event_count = 20, .client_count = stream_count, .directives = "stall=5"});
  load.start({});
  const bool all_open = upstream.get_provider().wait_until(
      [&](const sim::ProviderStats& stats) { return stats.stalled_count == stream_count; });
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  const double loaded_bytes = proxy.get_resident_bytes();
  upstream.get_provider().resume_stalled();
  load.finish();
  if (!all_open)
    throw std::runtime_error(fmt::format("{} did not reach {} open streams", proxy.get_target().name, stream_count));
  return (loaded_bytes - idle_bytes) / stream_count;
}

void compare_memory(bool tls, int stream_count, const Options& options) {
  Upstream upstream(tls);
  const Loopcurb loopcurb(options.program, upstream);
  const Nginx nginx(upstream);
  const double loopcurb_bytes = measure_idle_bytes(loopcurb);
  const double nginx_bytes = measure_idle_bytes(nginx);
  print_result("memory at rest", "MB", loopcurb_bytes / 1e6, nginx_bytes / 1e6);

  stream_count = options.scale_count(stream_count);
  const double loopcurb_stream_bytes = measure_bytes_per_stream(loopcurb, upstream, stream_count, loopcurb_bytes);
  const double nginx_stream_bytes = measure_bytes_per_stream(nginx, upstream, stream_count, nginx_bytes);
  print_result(fmt::format("memory per stream, with {} open streams", stream_count), "KB", loopcurb_stream_bytes / 1e3,
               nginx_stream_bytes / 1e3);
}

}  // namespace

std::vector<Scenario> make_memory_scenarios() {
  using enum Scenario::Group;
  return {
      {"memory", headline, "resident memory, with a plain upstream", std::bind_front(compare_memory, false, 1'000)},
      {"tls-memory", headline, "resident memory, with a TLS upstream", std::bind_front(compare_memory, true, 1'000)},
      {"many-streams", all, "5,000 concurrent streams", std::bind_front(compare_memory, false, 5'000)},
  };
}

}  // namespace loopcurb::bench
