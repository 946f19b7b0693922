#pragma once

#include <cstdint>
#include <optional>

#include "runs/run_resolver.hpp"

/// Converts the config's budgets, rate limits and run limits to claims on the store's counters.
namespace loopcurb::policy {

/// Adds the limits that apply to `request` to `hold`, with zero amounts. `resolved` may be null.
void collect_limits(const AdmissionRequest& request, const ResolvedRun* resolved, Time now, Hold& hold);

struct QuotaAmounts {
  NanoUsd cost = 0;
  std::int64_t tokens = 0;
  std::int64_t requests = 0;
  std::int64_t rate_tokens = 0;
  std::int64_t slots = 0;

  std::int64_t get_amount(Limit::Measure measure) const;
};

void set_claim_amounts(const std::vector<Limit>& limits, const QuotaAmounts& amounts, std::vector<QuotaClaim>& claims);

/// Whether a dollar limit applies to the caller, or a token limit if `include_token_limits`.
bool has_spend_limit(const AdmissionRequest& request, bool include_token_limits);

Duration compute_refill_time(const QuotaClaim& bucket, std::int64_t amount);

/// Returns the refusal for a call whose claim exceeds the limit minus `usage.spent`.
Refusal make_spend_refusal(const AdmissionRequest& request, const Limit& limit, const QuotaClaim& claim,
                           const QuotaUsage& usage);
/// Returns the refusal for a call whose wait for `limit` times out.
Refusal make_wait_refusal(const AdmissionRequest& request, const Limit& limit, const QuotaClaim& claim,
                          const QuotaUsage& usage);

}  // namespace loopcurb::policy
