#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "loopcurb/sim/provider.hpp"

/// Prints the provider's URL and serves until SIGINT or SIGTERM.
int main(int argc, char** argv) try {
  loopcurb::sim::ProviderOptions options{.max_recorded_requests = 0};
  CLI::App app("A simulated LLM provider. GET /sim/counts returns its request counts and billed cost.");
  app.add_option("--port", options.port, "The port to listen on; the default is a free port");
  app.add_flag("--lenient", options.lenient, "Disables request validation, for benchmarks");
  app.add_option("--requests-per-minute", options.rate_limit.requests_per_minute,
                 "The request rate limit; 0 disables it");
  app.add_option("--cert-file", options.cert_file, "With --key-file, serves TLS");
  app.add_option("--key-file", options.key_file);
  CLI11_PARSE(app, argc, argv);

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const loopcurb::sim::Provider provider(options);
  fmt::print("{}\n", provider.get_url());
  std::fflush(stdout);
  int received_signal = 0;
  return sigwait(&signals, &received_signal);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
