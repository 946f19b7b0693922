#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clocked_store.hpp"
#include "loopcurb/policy/admission.hpp"
#include "loopcurb/policy/settlement.hpp"

namespace loopcurb::policy {

/// Describes a request. The default one is the first step of a run. Its hold is 1,000 input tokens (1,200 / 3 + 600)
/// and 2,000 output tokens, which cost $0.0125 as a cache write and $0.10.
struct RequestOptions {
  Api api = Api::chat;
  std::string model = "test-model";
  bool metered = true;
  std::string team = "support";
  std::string user{};
  RunHeaders headers{};
  std::int64_t tool_count = 1;
  std::vector<std::string> hosted_tools{};
  std::optional<std::int64_t> output_cap = 2000;
  std::optional<std::int64_t> thinking_budget{};
  std::int64_t choice_count = 1;
  std::int64_t text_bytes = 1200;
  std::int64_t media_tokens = 0;
  bool stream = false;
  bool may_reason = false;
  bool structured = false;
  bool continuation = false;
  std::string history_id{};
  std::string prompt = "hello";
  std::int64_t model_turn_count = 0;
  /// The id of the tool result that ends the request. If not set, the request ends with `prompt`.
  std::optional<std::string> tool_result_id{};
  /// If empty, the tool's output differs for each `model_turn_count`.
  std::string tool_output{};
};

struct SubmittedCall {
  AdmissionRequest request{};
  AdmissionDecision decision{};
};

/// Runs admission and settlement for the agent `triage` against an in-memory store.
///
/// Prices per million tokens: `test-model` costs $10 for input, $1 for a cache read, $12.50 for a cache write and $50
/// for output, and has a maximum output of 8,000 tokens. `cheap-model` costs $1 for input and $2 for output.
class PolicyHarness : public ClockedStore {
 public:
  PolicyHarness();

  void set_provider(std::string_view provider);
  AdmissionRequest make_request(const RequestOptions& options = {});

  SubmittedCall admit(const RequestOptions& options = {}, const Backpressure& backpressure = {});
  std::optional<RunEnd> settle(const SubmittedCall& call, const CallResult& result);

  /// Admits a call and, if it is allowed, settles it with `result`.
  SubmittedCall execute(const RequestOptions& options, const CallResult& result);

  /// Executes `step_count` steps of one tool loop, a minute apart, and returns `format_decision` for each.
  std::vector<std::string> execute_steps(std::size_t step_count, RequestOptions options);

  /// Returns the current usage of the limit at `limit_index` in the hold of `call`.
  QuotaUsage get_quota_usage(const SubmittedCall& call, std::size_t limit_index = 0);
  RunSummary load_run_summary(const SubmittedCall& call);

  Config config;
  Upstream upstream{.name = "mock"};
  Scope team;
  Scope agent;
  Policy policy;

 private:
  CallId last_call_id_ = 0;
};

/// A completed response with no tool call. It used 1,000 input and 100 output tokens, and cost $0.015.
CallResult make_final_result();

/// Like `make_final_result`, with one call of the tool `search`.
CallResult make_tool_call_result(std::string tool_call_id);

/// Returns the action, or `wrap_up`, followed by the reason and flags that are set, as in `refuse max_steps`.
std::string format_decision(const AdmissionDecision& decision);

}  // namespace loopcurb::policy
