#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "loopcurb/sim/provider.hpp"
#include "provider/prompt_cache.hpp"
#include "provider/rate_limiter.hpp"

namespace loopcurb::sim {

class ProviderFormat;

/// A serialised response, with the plan for sending it.
struct PreparedResponse {
  ResponsePlan plan{};
  std::vector<std::string> events{};  // a single element, the body, unless `stream`
  bool stream = false;
  std::optional<Usage> usage{};    // set if the request is billed
  std::string validation_error{};  // set if the request was invalid
  bool rate_limited = false;
};

/// The provider's request handling, without sockets or stats. Not thread-safe.
class Backend {
 public:
  explicit Backend(const ProviderOptions& options);
  ~Backend();

  /// On entry, `call` has only its target, headers and body. On return, it also has the parsed fields.
  PreparedResponse handle_request(std::string_view method, Call& call, const Script& script);
  static PreparedResponse make_stats_response(const ProviderStats& stats);

 private:
  ProviderFormat& get_format(const Call& call) const;
  PreparedResponse route_request(std::string_view method, std::string_view path, Call& call, const Script& script);
  void parse_request(Call& call) const;
  PreparedResponse generate_completion(Call& call, const Script& script);
  Completion make_completion(ResponsePlan plan, const Call& call);
  static PreparedResponse generate_embeddings(Call& call);
  PreparedResponse make_error_response(const Call& call, const ApiError& error, ResponsePlan plan = {}) const;

  const ProviderOptions& options_;
  std::array<std::unique_ptr<ProviderFormat>, kFormats.size()> formats_;
  PromptCache cache_;
  RateLimiter rate_limiter_;
  Fingerprint last_id_ = compute_fingerprint(generate_random_hex(8));
};

}  // namespace loopcurb::sim
