#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/policy/settlement.hpp"

/// A background response is billed after its call has ended. Its usage is reported by a later GET, through any replica.
namespace loopcurb::policy {

/// A response that is not retrieved within this time is charged the amount of its hold.
inline constexpr Duration kBackgroundLifetime = std::chrono::hours(25);

struct BackgroundResponse {
  CallId hold_id = 0;
  std::uint32_t replica_id = 0;
  Time held_at{};
  RunPosition position{};
  std::string agent{};
  std::string user{};
  std::string model{};
  PricingOptions pricing_options{};
  Usage held_usage{};
  NanoUsd held_cost = 0;
  std::vector<Key> dollar_budget_keys{};
  std::vector<Key> token_budget_keys{};
  bool wrap_up = false;
  bool retrieved = false;
  Charge charge{};  // valid if `retrieved`

  static void visit_fields(auto& b, auto&& visit) {
    visit(b.hold_id, b.replica_id, b.held_at, b.position, b.agent, b.user, b.model, b.pricing_options, b.held_usage,
          b.held_cost, b.dollar_budget_keys, b.token_budget_keys, b.wrap_up, b.retrieved, b.charge);
  }
};

/// Holds the call's cost upper bound again, under `hold_id`. Call it in the transaction that settles the call.
void create_background_hold(Transaction& tx, const AdmissionRequest& request, const AdmissionDecision& decision,
                            std::string_view response_id, CallId hold_id, Time held_at);

std::optional<BackgroundResponse> load_background_response(Transaction& tx, std::string_view team,
                                                           std::string_view response_id);

struct RetrievalResult {
  bool is_first = false;
  std::optional<RunEnd> run_end{};
};

/// Records the finished response and, on its first retrieval, updates its run. If `is_hold_charged`, the hold was
/// already charged in full, and the difference is refunded to its budgets and its run.
RetrievalResult record_background_result(Transaction& tx, const AdmissionRequest& request, const CallResult& result,
                                         bool is_hold_charged, Time now);

/// Settles the hold `hold_id` with `charge`. Only the process that created the hold calls this.
void settle_background_hold(Transaction& tx, CallId hold_id, const Hold& hold, const Charge& charge);

}  // namespace loopcurb::policy
