#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "loopcurb/core/money.hpp"
#include "loopcurb/core/usage.hpp"
#include "loopcurb/sim/model.hpp"

namespace loopcurb::sim {

/// Prices in nano-dollars per token. They apply to every model.
struct Prices {
  NanoUsd input = 2'000;
  NanoUsd output = 10'000;
  NanoUsd cache_read = 200;
  NanoUsd cache_write = 2'500;
  NanoUsd cache_write_1h = 4'000;
  std::int64_t max_output_tokens = 128'000;  // a request with a larger cap is rejected

  NanoUsd compute_cost(const Usage& usage) const;
  /// Formats an entry of the config's `prices` map: `{input: 2, output: 10, ...}`.
  std::string format_yaml() const;
};

/// Token buckets that start full and refill at a constant rate. A limit of 0 disables the bucket.
struct RateLimit {
  std::int64_t requests_per_minute = 0;
  std::int64_t tokens_per_minute = 0;               // input and output; on Anthropic, excludes cache reads
  Duration burst_window = std::chrono::minutes(1);  // capacity = rate * burst_window
};

struct ProviderOptions {
  Script script = follow_directives;
  Prices prices{};
  RateLimit rate_limit{};
  std::string api_key{};  // if set, any other key gets status 401
  /// For benchmarks: request bodies are scanned instead of parsed, so nothing is validated, cached or stored. The
  /// script receives only the `X-Sim` header, or else the start of the last user message.
  bool lenient = false;
  std::size_t max_recorded_requests = 1000;  // the most recent are kept; none if `lenient`
  Clock clock = get_system_time;             // for cache TTLs
  std::uint16_t port = 0;
  std::string cert_file{};  // with `key_file`, enables TLS
  std::string key_file{};
};

struct ProviderStats {
  std::int64_t request_count = 0;       // all requests, whatever their result
  std::int64_t billed_count = 0;        // requests that produced usage
  std::int64_t invalid_count = 0;       // rejected by validation, with status 400, 401 or 404
  std::int64_t rate_limited_count = 0;  // rejected by `RateLimit`
  std::int64_t disconnect_count = 0;    // the client disconnected before the response ended
  std::int64_t open_count = 0;
  std::int64_t max_open_count = 0;
  std::int64_t stalled_count = 0;  // currently waiting for `resume_stalled`
  Usage usage{};
  /// Updated before the last byte of a response is sent. A stream that ends early is billed for the output sent.
  NanoUsd billed_cost = 0;
  std::string last_validation_error{};  // of the most recent invalid request
};

/// Serves Chat Completions, Responses, Anthropic Messages, Gemini and embeddings on a loopback port, under any path
/// prefix, and validates requests as the real providers do. `GET /sim/counts` returns `ProviderStats` as JSON.
/// Thread-safe.
class Provider {
 public:
  /// Starts listening on its own thread. Throws `std::runtime_error` if it cannot listen.
  explicit Provider(ProviderOptions options = {});
  explicit Provider(Script script) : Provider(ProviderOptions{.script = std::move(script)}) {}
  ~Provider();
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;

  /// Returns a URL such as http://127.0.0.1:40123, without a trailing slash.
  const std::string& get_url() const;
  std::uint16_t get_port() const;
  /// Returns the `upstreams` (openai, anthropic and gemini, all at this provider) and `prices` sections of a loopcurb
  /// config. `upstream_options`, such as "retries: 0, api_key: k", are added to each upstream.
  std::string make_config(std::string_view upstream_options = {}) const;

  ProviderStats get_stats() const;
  NanoUsd get_billed_cost() const { return get_stats().billed_cost; }
  /// Returns the recorded requests, oldest first, including rejected ones.
  std::vector<Request> get_requests() const;
  /// Returns false if the stats do not satisfy `condition` within `timeout`.
  bool wait_until(const std::function<bool(const ProviderStats&)>& condition,
                  Duration timeout = std::chrono::seconds(60)) const;

  void set_script(Script script);
  /// Resumes every response that is currently stalled.
  void resume_stalled();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace loopcurb::sim
