#include <gtest/gtest.h>

#include <format>

#include "cache/fact_checker.hpp"
#include "golden_values.hpp"
#include "ledger/runs.hpp"
#include "ledger/writer.hpp"
#include "loopcurb/policy/approvals.hpp"
#include "loopcurb/policy/background.hpp"
#include "loopcurb/policy/control.hpp"
#include "loopcurb/policy/history_patches.hpp"
#include "runs/run.hpp"

namespace loopcurb::compatibility {
namespace {

constexpr Time make_time(std::int64_t offset) { return Time(Duration(1'799'323'200'000'000 + offset)); }

/// Within a record, every field has a distinct value that is not its default. Booleans cannot, so each record is built
/// in three variants: boolean number N (1 to 7) is true in variant V if bit V of N is set.
class Version1Record : public ::testing::TestWithParam<unsigned> {
 protected:
  static bool get_flag(unsigned number) { return ((number >> GetParam()) & 1U) != 0; }

  /// Encoding is injective, so the second expectation shows that the golden bytes decode to `record`.
  template <class T>
  static void expect_golden_record(const std::string& record_name, const T& record) {
    const std::string label = std::format("{} {}", record_name, GetParam());
    const std::string encoded(encode(record));
    expect_golden_bytes(label, encoded);
    const std::optional<T> decoded = decode<T>(get_golden_bytes(label));
    EXPECT_TRUE(decoded && encode(*decoded) == encoded) << "the golden bytes of \"" << label << "\" decode differently";
  }

  static Usage make_usage(std::int64_t base) {
    return {.input = base + 1,
            .input_audio = base + 2,
            .input_image = base + 3,
            .input_video = base + 4,
            .cache_read = base + 5,
            .cache_read_audio = base + 6,
            .cache_read_image = base + 7,
            .cache_write = base + 8,
            .cache_write_1h = base + 9,
            .cache_write_12h = base + 10,
            .output = base + 11,
            .reasoning = base + 12,
            .output_audio = base + 13,
            .output_image = base + 14,
            .web_searches = base + 15,
            .file_searches = base + 16};
  }

  static RunOutcome make_run_outcome() { return {.state = RunState::limited, .reason = Reason::stopped}; }

  static ToolResult make_tool_result() { return {.id = "id", .tool = "tool", .failed = get_flag(1)}; }

  static RunSummary make_run_summary() {
    return {.id = "id",
            .team = "team",
            .agent = "agent",
            .user = "user",
            .session = "session",
            .started = make_time(1),
            .last_seen = make_time(2),
            .steps = 3,
            .subagent_steps = 4,
            .tool_calls = 5,
            .tokens = 6,
            .cost = 7,
            .last_tool = "tool",
            .outcome = make_run_outcome(),
            .traceparent = "traceparent"};
  }
};

INSTANTIATE_TEST_SUITE_P(, Version1Record, ::testing::Range(0U, 3U));

TEST_P(Version1Record, CallRecordMatchesGoldenBytes) {
  const CallRecord call{.id = 0x0102030405060708,
                        .time = make_time(1),
                        .team = "team",
                        .agent = "agent",
                        .user = "user",
                        .session = "session",
                        .run = "run",
                        .subagent = "subagent",
                        .step = 11,
                        .kind = CallKind::unmetered,
                        .upstream = "upstream",
                        .model = "model",
                        .streamed = get_flag(1),
                        .status = 499,
                        .outcome = CallOutcome::cancelled,
                        .reason = Reason::budget,
                        .observed = Reason::lost_state,
                        .run_outcome = make_run_outcome(),
                        .loop = get_flag(2),
                        .usage = make_usage(100),
                        .cost = 12'000'000'000,
                        .estimated = get_flag(3),
                        .unpriced = get_flag(4),
                        .overshoot_cost = 13,
                        .overshoot_tokens = 14,
                        .cache_savings = -15,
                        .cache_hinted = get_flag(5),
                        .cache_break = {.cause = CacheCause::history, .message_index = 21, .cost = 22},
                        .context = {.system_bytes = 31,
                                    .tools_bytes = 32,
                                    .history_bytes = 33,
                                    .tool_result_bytes = 34,
                                    .growth_bytes = -35,
                                    .largest_tool = "tool",
                                    .largest_tool_bytes = 36,
                                    .truncated_result_count = 37,
                                    .compacted = get_flag(6)},
                        .lost_facts = {"first", "second"},
                        .tools_offered = 17,
                        .tool_calls = {{.id = "id",
                                        .tool = "tool",
                                        .arguments = "arguments",
                                        .action = ToolAction::ask,
                                        .outcome = ToolOutcome::pending,
                                        .decided_by = "decider",
                                        .approval = "approval"}},
                        .tool_results = {make_tool_result()},
                        .duration = Duration(41),
                        .time_to_first_token = Duration(42),
                        .queue_time = Duration(43),
                        .proxy_time = Duration(44),
                        .retries = 45};
  expect_golden_record("call", call);
}

TEST_P(Version1Record, ToolCallMatchesGoldenBytes) {
  expect_golden_record("tool call", ToolCall{.id = "id",
                                             .name = "name",
                                             .group = "group",
                                             .arguments = "arguments",
                                             .type = "type",
                                             .oversized = get_flag(1)});
}

TEST_P(Version1Record, JournalEntriesMatchGoldenBytes) {
  expect_golden_record("correction",
                       store::Correction{.call_id = 2, .usage = make_usage(10), .cost = 3, .estimated = get_flag(1)});
  expect_golden_record(
      "run end", store::RunEnd{.team = "team", .run = "run", .outcome = make_run_outcome(), .time = make_time(1)});
  expect_golden_record(
      "decision", store::ProposalDecision{.approval_id = "approval", .approved = get_flag(1), .decided_by = "decider"});
  expect_golden_record(
      "durable record",
      store::DurableRecord{.key = {.scope = 1, .name = 2}, .value = "value", .expires_at = make_time(3)});
  expect_golden_record("published entries",
                       store::ReplicationBatch{.replica_id = -1, .sequence_number = 2, .entries = "entries"});
}

TEST_P(Version1Record, LedgerRunMatchesGoldenBytes) {
  const store::StoredRun run{.position = 258,
                             .summary = make_run_summary(),
                             .model = "model",
                             .served_locally = get_flag(1),
                             .pending_tool_calls = {{.id_hash = 2, .tool_hash = 3, .slot = {.block = 4, .index = 5}}},
                             .served_remotely = get_flag(2),
                             .outcome_time = make_time(6),
                             .early_results = {make_tool_result()}};
  expect_golden_record("ledger run", run);
}

TEST_P(Version1Record, TotalsMatchGoldenBytes) {
  const store::Totals totals{.team = "team",
                             .agent = "agent",
                             .name = "name",
                             .calls = 1,
                             .refused_calls = 2,
                             .observed_calls = 3,
                             .estimated_calls = 4,
                             .unpriced_calls = 5,
                             .steps = 6,
                             .input = 7,
                             .cache_read = 8,
                             .cache_write = 9,
                             .output = 10,
                             .cost = 11,
                             .cache_savings = -12,
                             .runs_at_max_steps = 13,
                             .step_bins = {{.step = 14, .runs = 15, .cost = 16}},
                             .cache_break_bins = {{.cause = CacheCause::system, .count = 17, .cost = 18}}};
  expect_golden_record("totals", totals);
}

TEST_P(Version1Record, RunMatchesGoldenBytes) {
  const policy::StepSummary last_step{.model_fingerprint = 21,
                                      .tools_fingerprint = 22,
                                      .system_fingerprint = 23,
                                      .settings_fingerprint = 24,
                                      .history_fingerprint = 25,
                                      .message_count = 26,
                                      .message_fingerprints = "messages",
                                      .context_bytes = 27,
                                      .text_bytes = 28,
                                      .media_tokens = 29,
                                      .input_tokens = 30,
                                      .output_tokens = 31,
                                      .cost = 32,
                                      .cached = get_flag(1),
                                      .time = make_time(33)};
  const policy::AgentState agent_state{.id = 11,
                                       .depth = 12,
                                       .step_count = 13,
                                       .termination_reason = Reason::subagents,
                                       .last_request_fingerprint = 14,
                                       .last_call_failed = get_flag(1),
                                       .repeat_count = 15,
                                       .requested_calls_fingerprint = 16,
                                       .loop_detector = {.recent_steps = {17, 18}, .streaks = {19}},
                                       .is_looping = get_flag(2),
                                       .last_step = last_step};
  const policy::Run run{.summary = make_run_summary(),
                        .agents = {agent_state},
                        .open_call_count = 2,
                        .max_steps = 3,
                        .turn_id = 4,
                        .failed_request_fingerprint = 5,
                        .end_reported = get_flag(1),
                        .loop_reported = get_flag(2),
                        .has_slot = get_flag(3),
                        .has_final_response = get_flag(4)};
  expect_golden_record("run", run);
}

TEST_P(Version1Record, BackgroundResponseMatchesGoldenBytes) {
  const policy::BackgroundResponse background{
      .hold_id = 2,
      .replica_id = 0xF0000003,
      .held_at = make_time(4),
      .position = {.run_key = {.scope = 5, .name = 6},
                   .run_id = "run",
                   .session = "session",
                   .subagent = "subagent",
                   .kind = CallKind::unmetered,
                   .step = 7,
                   .steps_used = 8,
                   .steps_remaining = 9,
                   .repeats_step = get_flag(1)},
      .agent = "agent",
      .user = "user",
      .model = "model",
      .pricing_options = {.tier = ServiceTier::priority, .fast = get_flag(1), .regional = get_flag(2)},
      .held_usage = make_usage(20),
      .held_cost = 10,
      .dollar_budget_keys = {{.scope = 11, .name = 12}},
      .token_budget_keys = {{.scope = 13, .name = 14}},
      .wrap_up = get_flag(1),
      .retrieved = get_flag(2),
      .charge = {.model = "charged model",
                 .usage = make_usage(40),
                 .cost = 15,
                 .estimated = get_flag(1),
                 .unpriced = get_flag(2),
                 .model_listed = get_flag(3),
                 .cache_savings = 16}};
  expect_golden_record("background response", background);
}

TEST_P(Version1Record, HistoryPatchMatchesGoldenBytes) {
  const policy::HistoryPatch patch{.synthetic = get_flag(1),
                                   .provider_id = "provider id",
                                   .unanswered_calls = {{.id = "id", .type = "type", .result_text = "result"}},
                                   .approved_call_ids = {"approved"}};
  expect_golden_record("history patch", patch);
}

TEST_P(Version1Record, ApprovalAndPauseMatchGoldenBytes) {
  const policy::Approval approval{.id = "id",
                                  .team = "team",
                                  .agent = "agent",
                                  .user = "user",
                                  .session = "session",
                                  .run = "run",
                                  .tool = "tool",
                                  .arguments = "arguments",
                                  .created_at = make_time(1),
                                  .expires_at = make_time(2)};
  expect_golden_record("approval", approval);
  expect_golden_record("pause", policy::Pause{.team = "team", .agent = "agent", .paused_at = make_time(1)});
}

TEST_P(Version1Record, SessionStateMatchesGoldenBytes) {
  const policy::Fact fact{.name = "name",
                          .value = "value",
                          .source = "source",
                          .probe = "probe",
                          .version = 1,
                          .created_at = make_time(2),
                          .updated_at = make_time(3),
                          .expires_at = make_time(4)};
  expect_golden_record("fact", fact);
  expect_golden_record(
      "probe search",
      policy::ProbeSearch{
          .facts_fingerprint = 1, .message_count = 2, .prompt_fingerprint = 3, .missing_names = {"name"}});
  expect_golden_record(
      "probe state",
      policy::FactChecker::StoredState{.restorations = {{.after_index = 1, .history_fingerprint = 2, .text = "text"}},
                                       .lost_names = {"name"}});
}

}  // namespace
}  // namespace loopcurb::compatibility
