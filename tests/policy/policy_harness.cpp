#include "policy_harness.hpp"

#include <fmt/format.h>

#include "runs/run.hpp"

namespace loopcurb::policy {
namespace {

RequestInfo make_request_info(const RequestOptions& options) {
  const Fingerprint prompt = compute_fingerprint(options.prompt);
  RequestInfo call;
  call.api = options.api;
  call.model = options.model;
  call.stream = options.stream;
  call.continuation = options.continuation;
  call.structured = options.structured;
  call.may_reason = options.may_reason;
  call.output_cap = options.output_cap;
  call.thinking_budget = options.thinking_budget;
  if (options.api == Api::messages && options.thinking_budget) {
    call.min_thinking_budget = 1024;
    call.min_output_cap = 1025;
  }
  call.can_be_step = call.has_prompt_overhead = options.api != Api::embeddings;
  call.choice_count = options.choice_count;
  call.tools_offered = options.tool_count;
  call.hosted_tools = options.hosted_tools;
  call.history_id = options.history_id;
  call.stored = options.api == Api::responses;
  call.model_turn_count = options.model_turn_count;
  call.human_texts_fingerprint = call.last_human_text_fingerprint = prompt;
  call.text_bytes = options.text_bytes;
  call.media_tokens = options.media_tokens;

  // The prompt, followed by a response and a tool result for each model turn.
  std::vector<Fingerprint>& messages = call.prompt_fingerprints.messages;
  while (std::ssize(messages) <= 2 * options.model_turn_count) {
    messages.push_back(combine_fingerprints(prompt, messages.size()));
  }

  TrailingMessages& trailing = call.trailing_messages;
  trailing.last_message_index = messages.size() - 1;
  trailing.has_human_text = !options.tool_result_id;
  if (options.tool_result_id) {
    trailing.tool_results = {{.id = *options.tool_result_id, .tool = "search"}};
    trailing.calls_fingerprint = compute_fingerprint("search");
    trailing.results_fingerprint =
        options.tool_output.empty() ? messages.back() : compute_fingerprint(options.tool_output);
  }
  return call;
}

std::string_view get_action_name(const AdmissionDecision& decision) {
  switch (decision.action) {
    case AdmissionDecision::Action::allow: return decision.wrap_up ? "wrap_up" : "allow";
    case AdmissionDecision::Action::wait: return "wait";
    case AdmissionDecision::Action::respond_locally: return "respond_locally";
    case AdmissionDecision::Action::refuse: return "refuse";
  }
  std::unreachable();
}

}  // namespace

PolicyHarness::PolicyHarness() {
  static const auto prices = std::make_shared<const PriceResolver>(
      PriceTable::get_built_in(),
      std::vector<PriceOverride>{{.pattern = "test-model",
                                  .input = from_usd(10),
                                  .output = from_usd(50),
                                  .cache_read = from_usd(1),
                                  .cache_write = from_usd(12.5),
                                  .max_output = 8000},
                                 {.pattern = "cheap-model", .input = from_usd(1), .output = from_usd(2)}});
  config.prices = prices;
}

void PolicyHarness::set_provider(std::string_view provider) {
  upstream.provider = provider;
  upstream.profile = make_built_in_profile(provider);
}

AdmissionRequest PolicyHarness::make_request(const RequestOptions& options) {
  AdmissionRequest request;
  request.id = ++last_call_id_;
  request.config = &config;
  request.upstream = &upstream;
  request.caller = {.team = options.team,
                    .agent = "triage",
                    .user = options.user,
                    .team_scope = &team,
                    .agent_scope = &agent,
                    .policy = &policy};
  request.run_headers = options.headers;
  request.info = make_request_info(options);
  if (options.metered) {
    request.model = config.prices->find_model(upstream.provider, options.model);
    request.info.capabilities = request.model->get_capabilities();
  }
  return request;
}

SubmittedCall PolicyHarness::admit(const RequestOptions& options, const Backpressure& backpressure) {
  SubmittedCall call{.request = make_request(options)};
  call.decision = transact([&](Transaction& tx) { return admit_call(tx, call.request, backpressure, now); });
  return call;
}

std::optional<RunEnd> PolicyHarness::settle(const SubmittedCall& call, const CallResult& result) {
  return transact([&](Transaction& tx) { return settle_call(tx, call.request, call.decision, result, now); });
}

SubmittedCall PolicyHarness::execute(const RequestOptions& options, const CallResult& result) {
  SubmittedCall call = admit(options);
  if (call.decision.action == AdmissionDecision::Action::allow) settle(call, result);
  return call;
}

std::vector<std::string> PolicyHarness::execute_steps(std::size_t step_count, RequestOptions options) {
  std::vector<std::string> decisions;
  for (std::size_t step = 1; step <= step_count; ++step) {
    const std::string tool_call_id = fmt::format("call_{}", last_call_id_);
    decisions.push_back(format_decision(execute(options, make_tool_call_result(tool_call_id)).decision));
    options.tool_result_id = tool_call_id;
    ++options.model_turn_count;
    now += std::chrono::minutes(1);
  }
  return decisions;
}

QuotaUsage PolicyHarness::get_quota_usage(const SubmittedCall& call, std::size_t limit_index) {
  return transact([&](Transaction& tx) { return tx.get_usage(call.decision.hold.claims.at(limit_index)); });
}

RunSummary PolicyHarness::load_run_summary(const SubmittedCall& call) {
  return transact([&](Transaction& tx) { return tx.load<Run>(call.decision.position.run_key); }).value().summary;
}

CallResult make_final_result() {
  return {.status = CallResult::Status::completed,
          .charge = {.usage = {.input = 1000, .output = 100}, .cost = from_usd(0.015)}};
}

CallResult make_tool_call_result(std::string tool_call_id) {
  CallResult result = make_final_result();
  result.tool_calls = {{.id = std::move(tool_call_id), .name = "search", .arguments = "{}"}};
  return result;
}

std::string format_decision(const AdmissionDecision& decision) {
  std::string text(get_action_name(decision));
  const Reason reason = decision.action == AdmissionDecision::Action::allow ? decision.reason : decision.refusal.reason;
  if (reason != Reason::none) text += fmt::format(" {}", get_enum_name(reason));
  if (decision.observed_reason != Reason::none) {
    text += fmt::format(" observed={}", get_enum_name(decision.observed_reason));
  }
  if (decision.loop_detected) text += " loop_detected";
  return text;
}

}  // namespace loopcurb::policy
