#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "loopcurb/policy/admission_types.hpp"
#include "loopcurb/policy/charge.hpp"

namespace loopcurb::policy {

/// The cache hints for one call, and the state that `record_usage` needs to evaluate them.
struct HintPlan {
  CacheHints hints{};
  bool uses_markers = false;       // the provider caches only marked content, so all savings are due to the hints
  bool expects_cache_hit = false;  // an earlier call wrote part of this prompt to the cache
  bool is_prefix_speculative = false;
  bool is_tail_speculative = false;
  Fingerprint prefix_fingerprint = 0;
  Fingerprint history_fingerprint = 0;
};

/// Per-process statistics of agents and recent prompts, in fixed memory. Evicting an entry only makes an estimate less
/// accurate. Thread-safe.
class UsagePredictor {
 public:
  UsagePredictor();

  UsageEstimate estimate_usage(const AdmissionRequest& request);
  /// A cache write costs more than uncached input, so hints are added only where a cache read is likely to follow.
  HintPlan plan_hints(const AdmissionRequest& request, const Hold& hold, Time now);
  /// Updates the statistics after a call whose usage the provider reported.
  void record_usage(const AdmissionRequest& request, const Hold& hold, const HintPlan& plan, const Usage& usage,
                    Time now);

 private:
  struct AgentStats {
    Fingerprint id = 0;
    UsageEstimate estimate{};
    bool has_samples = false;
    int unread_write_count = 0;
    int unread_prefix_count = 0;
    int unread_tail_count = 0;
    int cache_miss_count = 0;
    Time disabled_until{};
  };

  struct PromptEntry {
    std::uint32_t tag = 0;
    std::uint32_t timestamp_seconds : 31 = 0;
    std::uint32_t marked : 1 = 0;
  };

  AgentStats& get_agent_stats(const AdmissionRequest& request);
  const PromptEntry* find_recent_prompt(Fingerprint prompt, Duration cache_ttl, Time now) const;
  const PromptEntry* find_recent_history(const RequestInfo& call, Fingerprint prefix, Duration cache_ttl,
                                         Time now) const;
  void record_prompt(Fingerprint prompt, bool marked, Time now);

  std::mutex mutex_;
  std::vector<AgentStats> agents_;
  std::vector<PromptEntry> prompts_;
};

}  // namespace loopcurb::policy
