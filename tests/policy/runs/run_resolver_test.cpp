#include "runs/run_resolver.hpp"

#include <gmock/gmock.h>

#include "policy/policy_harness.hpp"

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;

/// Returns `same run`, `new run` or `no run` for `call` relative to `first_call`, followed by its sub-agent and step.
std::string format_resolution(const SubmittedCall& first_call, const SubmittedCall& call) {
  const RunPosition& position = call.decision.position;
  if (position.run_id.empty()) return "no run";
  std::string text = position.run_key == first_call.decision.position.run_key ? "same run" : "new run";
  if (!position.subagent.empty()) text += ", " + position.subagent;
  return text + ", step " + std::to_string(position.step);
}

TEST(RunResolution, ClassifiesCall) {
  struct Case {
    const char* name;
    RequestOptions request;
    CallKind expected;
  };
  const RunHeaders declared{.run = "r1", .run_declared = true};
  const std::vector<Case> cases{
      {"tools", {}, CallKind::step},
      {"no tools", {.tool_count = 0}, CallKind::side},
      {"no tools, history id", {.api = Api::responses, .tool_count = 0, .history_id = "resp_1"}, CallKind::step},
      {"no tools, declared run", {.headers = declared, .tool_count = 0}, CallKind::step},
      {"embedding, declared run", {.api = Api::embeddings, .headers = declared, .tool_count = 0}, CallKind::side},
      {"compaction", {.headers = {.compaction = true}}, CallKind::side},
      {"unmetered", {.metered = false, .headers = declared}, CallKind::unmetered},
  };
  PolicyHarness harness;
  for (const Case& row : cases) EXPECT_EQ(classify_call(harness.make_request(row.request)), row.expected) << row.name;
}

TEST(RunResolution, ResolvesCallThatFollowsToolCall) {
  struct Case {
    const char* name;
    RequestOptions first_request;
    RequestOptions second_request;
    const char* expected;
  };
  const RunHeaders declared{.run = "r1", .run_declared = true};
  const RunHeaders session{.session = "s1"};
  const std::vector<Case> cases{
      {"same run header", {.headers = declared}, {.headers = declared, .prompt = "other"}, "same run, step 2"},
      {"same run header, other team", {.headers = declared}, {.team = "sales", .headers = declared}, "new run, step 1"},
      {"run header takes precedence over call id",
       {},
       {.headers = declared, .model_turn_count = 1, .tool_result_id = "call_a"},
       "new run, step 1"},
      {"parent run header",
       {.headers = declared},
       {.headers = {.run = "r1", .run_declared = true, .subagent = "child"}},
       "same run, child, step 1"},
      {"sub-agent header in the session",
       {.headers = session},
       {.headers = {.session = "s1", .subagent = "child"}},
       "same run, child, step 1"},
      {"call id, compacted history", {}, {.prompt = "summary", .tool_result_id = "call_a"}, "same run, step 2"},
      {"call id, other team",
       {},
       {.team = "sales", .model_turn_count = 1, .tool_result_id = "call_a"},
       "new run, step 1"},
      {"history id",
       {.api = Api::responses},
       {.api = Api::responses, .history_id = "resp_1", .prompt = "other", .tool_result_id = "call_x"},
       "same run, step 2"},
      {"unknown call id, same session",
       {.headers = session},
       {.headers = session, .prompt = "other", .tool_result_id = "call_x"},
       "same run, step 2"},
      {"no call id, same prompt", {}, {.model_turn_count = 1, .tool_result_id = ""}, "same run, step 2"},
      {"no call id, other prompt",
       {},
       {.prompt = "other", .model_turn_count = 1, .tool_result_id = ""},
       "new run, step 1"},
      {"no call id, other user", {}, {.user = "bo", .model_turn_count = 1, .tool_result_id = ""}, "new run, step 1"},
      {"user text, no session", {}, {}, "new run, step 1"},
      {"user text, same session", {.headers = session}, {.headers = session, .prompt = "other"}, "same run, step 2"},
      {"user text, other session", {.headers = session}, {.headers = {.session = "s2"}}, "new run, step 1"},
      {"user text, new turn id",
       {.headers = {.session = "s1", .turn = "t1"}},
       {.headers = {.session = "s1", .turn = "t2"}},
       "new run, step 1"},
      {"side call, same session", {.headers = session}, {.headers = session, .tool_count = 0}, "same run, step 0"},
      {"side call, no session", {}, {.tool_count = 0, .prompt = "title"}, "no run"},
      {"unmetered call", {.headers = declared}, {.metered = false, .headers = declared}, "no run"},
  };
  CallResult first_result = make_tool_call_result("call_a");
  first_result.response_id = "resp_1";
  for (const Case& row : cases) {
    PolicyHarness harness;
    const SubmittedCall first_call = harness.execute(row.first_request, first_result);
    EXPECT_EQ(format_resolution(first_call, harness.admit(row.second_request)), row.expected) << row.name;
  }
}

TEST(RunResolution, ResolvesLaterCallOfSessionByRunState) {
  struct Case {
    const char* name;
    CallResult first_result;
    Duration delay;
    RequestOptions second_request;
    const char* expected;
  };
  const CallResult tool_call = make_tool_call_result("call_a");
  const RequestOptions tool_result{.model_turn_count = 1, .tool_result_id = "call_a"};
  const std::vector<Case> cases{
      {"user text after final response", make_final_result(), 0s, {.prompt = "other"}, "new run, step 1"},
      {"side call after final response", make_final_result(), 0s, {.tool_count = 0, .prompt = "title"}, "no run"},
      {"user text before idle timeout", tool_call, 9min, {.prompt = "other"}, "same run, step 2"},
      {"user text at idle timeout", tool_call, 10min, {.prompt = "other"}, "new run, step 1"},
      {"tool result within a day", tool_call, 23h, tool_result, "same run, step 2"},
      {"tool result after a day", tool_call, 25h, tool_result, "new run, step 1"},
      {"resend after failure", {.status = CallResult::Status::aborted}, 0s, {}, "same run, step 1"},
      {"user text after failure", {.status = CallResult::Status::aborted}, 0s, {.prompt = "other"}, "new run, step 1"},
  };
  for (Case row : cases) {
    PolicyHarness harness;
    harness.policy.run.idle_timeout = 10min;
    const SubmittedCall first_call = harness.execute({.headers = {.session = "s1"}}, row.first_result);
    harness.now += row.delay;
    row.second_request.headers.session = "s1";
    EXPECT_EQ(format_resolution(first_call, harness.admit(row.second_request)), row.expected) << row.name;
  }
}

TEST(RunResolution, SeparatesConcurrentRunsWithEqualCallIdsByPrompt) {
  PolicyHarness harness;
  std::vector<std::pair<std::string, SubmittedCall>> runs;
  for (const char* prompt : {"first", "second", "third"}) {
    runs.emplace_back(prompt, harness.execute({.prompt = prompt}, make_tool_call_result("call_0")));
  }
  for (const auto& [prompt, first_call] : runs) {
    const SubmittedCall call = harness.admit({.prompt = prompt, .model_turn_count = 1, .tool_result_id = "call_0"});
    EXPECT_EQ(format_resolution(first_call, call), "same run, step 2") << prompt;
  }
}

TEST(RunResolution, KeepsSubagentInRunThatAssignedItsTask) {
  PolicyHarness harness;
  const RunHeaders child{.session = "s1", .subagent = "child"};
  const SubmittedCall first_call = harness.execute({.headers = {.session = "s1"}}, make_final_result());
  harness.execute({.headers = child, .prompt = "task"}, make_tool_call_result("call_a"));
  const SubmittedCall next_run = harness.admit({.headers = {.session = "s1"}, .prompt = "other"});

  const SubmittedCall old_task =
      harness.admit({.headers = child, .prompt = "task", .model_turn_count = 1, .tool_result_id = "call_a"});
  EXPECT_EQ(format_resolution(first_call, old_task), "same run, child, step 2");
  const SubmittedCall new_task = harness.admit({.headers = child, .prompt = "new task"});
  EXPECT_EQ(format_resolution(next_run, new_task), "same run, child, step 1");
}

}  // namespace
}  // namespace loopcurb::policy
