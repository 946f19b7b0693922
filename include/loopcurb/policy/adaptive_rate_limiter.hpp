#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/rate_limit_info.hpp"

namespace loopcurb::policy {

/// Tracks providers' rate limits from their response headers and 429s, so that calls queue in the proxy instead of
/// being rejected together. Delays no call until a provider has reported a limit. Thread-safe.
class AdaptiveRateLimiter {
 public:
  /// A lower bound on what the provider had counted when it responded to a request. Requests of one burst arrive in any
  /// order, so the counts cover the request itself and all requests before its burst.
  struct SendMarker {
    Time sent_at{};
    Time burst_start{};
    double request_count = 0;
    double token_count = 0;
  };

  /// `id` identifies the scope of the provider's limit: the host, the API key and the model.
  Duration get_delay(Fingerprint id, std::int64_t tokens, Time now) const;
  SendMarker record_request(Fingerprint id, std::int64_t tokens, Time now);
  void record_response(Fingerprint id, const SendMarker& marker, const RateLimitInfo& limit_info, Time now);

 private:
  /// An estimate of one of the provider's token buckets, from its latest report.
  struct BucketEstimate {
    double total_sent = 0;  // cumulative
    bool known = false;
    double capacity = 0;
    double max_observed_capacity = 0;
    double exhaustion_threshold = 0;  // the value of `total_sent` at which the reported remaining amount is used up
    double min_remaining = 0;         // among the reports of one burst
    double refill_per_second = 0;
    Time reported_at{};
    Time full_at{};

    Duration get_delay(double amount, Time now) const;
    void consume(double amount, Time now);
    void apply_report(const RateLimitInfo::Window& window, double total_sent_at_request, bool is_same_burst, Time now);
  };

  struct LimitState {
    BucketEstimate requests{};
    BucketEstimate tokens{};
    SendMarker current_burst{};  // the start of the latest burst, and the totals sent before it
    Time reported_burst_start{};
    Time last_used_at{};

    // State for a provider that sends 429 without rate limit headers.
    Time not_before{};
    Time last_rejected_at{};
    double accepted_count = 0;  // since `last_rejected_at`
    double requests_per_second = 0;
    double growth_factor = 1;
  };

  LimitState& get_limit_state(Fingerprint id, Time now);
  static void reduce_rate(LimitState& state, const SendMarker& marker, const RateLimitInfo& limit_info, Time now);

  mutable std::mutex mutex_;
  std::unordered_map<Fingerprint, LimitState> states_;
};

}  // namespace loopcurb::policy
