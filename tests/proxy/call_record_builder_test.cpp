#include "call_record_builder.hpp"

#include <gtest/gtest.h>

namespace loopcurb::proxy {
namespace {

using namespace std::chrono_literals;
using ErrorKind = net::NetworkError::Kind;

const wire::Endpoint kChatEndpoint{.kind = wire::Endpoint::Kind::metered, .api = Api::chat};

/// The third step of a run, with a hold of 1,000 nano-dollars on one budget.
std::shared_ptr<Admission> make_step_admission() {
  static const policy::Policy kPolicy;
  auto admission = std::make_shared<Admission>();
  admission->request.caller = {.team = "support", .policy = &kPolicy};
  admission->request.info.trailing_messages.tool_results = {{.id = "call_1"}};
  admission->decision.position = {.run_id = "run-1", .kind = CallKind::step, .step = 3};
  admission->decision.hold = {
      .limits = {{policy::Limit::Measure::cost}}, .usage = {.input = 10, .output = 90}, .cost = 1000};
  admission->has_hold = true;
  return admission;
}

CallRecord build_chat_record(const CallSummary& summary) {
  return build_call_record(7, kChatEndpoint, summary, {}, 1s);
}

struct EndingCase {
  std::string name;
  CallEnding ending;
  int status;
  CallOutcome outcome;
  Reason reason;
};

class CallEndingTest : public ::testing::TestWithParam<EndingCase> {};

// The admission's own reason is `max_output_tokens`, which shows in the cases that do not replace it.
TEST_P(CallEndingTest, DerivesStatusOutcomeAndReason) {
  const auto admission = make_step_admission();
  admission->decision.reason = Reason::max_output_tokens;
  admission->decision.refusal.reason = Reason::max_steps;
  const CallRecord record = build_chat_record({*admission, GetParam().ending});
  EXPECT_EQ(record.status, GetParam().status);
  EXPECT_EQ(get_enum_name(record.outcome), get_enum_name(GetParam().outcome));
  EXPECT_EQ(get_enum_name(record.reason), get_enum_name(GetParam().reason));
}

INSTANTIATE_TEST_SUITE_P(
    , CallEndingTest,
    ::testing::ValuesIn<std::vector<EndingCase>>({
        {"Open", ending::Open{}, 0, CallOutcome::ok, Reason::max_output_tokens},
        {"Refused", ending::Refused{400, Reason::budget}, 400, CallOutcome::refused, Reason::budget},
        {"ClosingMessage", ending::RespondedLocally{}, 200, CallOutcome::answered, Reason::max_steps},
        {"Replayed", ending::Replayed{201}, 201, CallOutcome::replayed, Reason::max_output_tokens},
        {"Relayed", ending::Relayed{200, false}, 200, CallOutcome::ok, Reason::max_output_tokens},
        {"ErrorInsideResponse", ending::Relayed{200, true}, 200, CallOutcome::provider_error,
         Reason::max_output_tokens},
        {"Unreachable", ending::Failed{ErrorKind::unreachable}, 502, CallOutcome::failed, Reason::upstream_failed},
        {"TimedOut", ending::Failed{ErrorKind::timed_out}, 504, CallOutcome::failed, Reason::upstream_timeout},
        {"TruncatedStream", ending::Failed{ErrorKind::aborted, 200}, 200, CallOutcome::failed, Reason::upstream_failed},
        {"DisconnectBeforeHead", ending::Failed{ErrorKind::cancelled}, 499, CallOutcome::cancelled,
         Reason::max_output_tokens},
        {"DisconnectInStream", ending::Failed{ErrorKind::cancelled, 200}, 200, CallOutcome::cancelled,
         Reason::max_output_tokens},
        {"DisconnectInQueue", ending::Abandoned{true}, 499, CallOutcome::cancelled, Reason::max_output_tokens},
        {"Exception", ending::Abandoned{false}, 499, CallOutcome::failed, Reason::max_output_tokens},
    }),
    [](const auto& case_info) { return case_info.param.name; });

TEST(BuildCallRecord, RecordsHoldAsCostOfOpenCall) {
  const CallRecord record = build_chat_record({*make_step_admission(), ending::Open{}});
  EXPECT_EQ(record.id, 7U);
  EXPECT_EQ(record.cost, 1000);
  EXPECT_EQ(record.usage.output, 90);
  EXPECT_EQ(record.step, 3);
  EXPECT_TRUE(record.tool_results.empty());
}

TEST(BuildCallRecord, RecordsChargeAndOvershootOfSettledCall) {
  const auto admission = make_step_admission();
  const Settlement settlement{admission,
                              {.status = SettlementStatus::completed, .charge = {.model = "served", .cost = 1250}}};
  const CallRecord record = build_chat_record({*admission, ending::Relayed{200, false}, &settlement});
  EXPECT_EQ(record.model, "served");
  EXPECT_EQ(record.cost, 1250);
  EXPECT_EQ(record.overshoot_cost, 250);
  EXPECT_EQ(record.run_outcome.state, RunState::completed);
  EXPECT_EQ(record.tool_results.size(), 1U);
}

TEST(BuildCallRecord, ConsumesStepOnlyIfProviderDidWork) {
  const auto admission = make_step_admission();
  for (const auto& [status, expected_step] : {std::pair{SettlementStatus::not_sent, 0},
                                              {SettlementStatus::rejected, 0},
                                              {SettlementStatus::aborted, 3},
                                              {SettlementStatus::completed, 3}}) {
    const Settlement settlement{admission, {.status = status}};
    EXPECT_EQ(build_chat_record({*admission, ending::Relayed{200, false}, &settlement}).step, expected_step);
  }
}

TEST(BuildCallRecord, PrefersToolGateReasonUnlessCallFailed) {
  const auto admission = make_step_admission();
  const ToolGateSummary denied{.reason = Reason::tool_denied};
  EXPECT_EQ(build_chat_record({*admission, ending::Relayed{200, false}, nullptr, denied}).reason, Reason::tool_denied);
  EXPECT_EQ(build_chat_record({*admission, ending::Failed{ErrorKind::cancelled, 200}, nullptr, denied}).reason,
            Reason::none);
}

TEST(BuildCallRecord, MarksSuccessAtUnmeteredEndpointAsUnmetered) {
  const CallRecord record = build_call_record(7, {}, {*make_step_admission(), ending::Relayed{200, false}}, {}, 1s);
  EXPECT_EQ(record.kind, CallKind::unmetered);
  EXPECT_EQ(record.outcome, CallOutcome::unmetered);
}

TEST(BuildCallRecord, ExcludesWaitsFromProxyTime) {
  const CallRecord record = build_call_record(7, kChatEndpoint, {*make_step_admission(), ending::Relayed{200, false}},
                                              {.queue_time = 200ms, .wait_time = 900ms, .retry_count = 2}, 1s);
  EXPECT_EQ(record.proxy_time, 100ms);
  EXPECT_EQ(record.queue_time, 200ms);
  EXPECT_EQ(record.retries, 2);
}

TEST(BuildCallRecord, RecordsFirstRetrievalInEntryOfBackgroundHold) {
  const BackgroundCompletion completion{.run_outcome = {RunState::completed},
                                        .ledger_entry = CallRecord{.id = 3, .cost = 40}};
  const CallRecord record =
      build_call_record(7, {.kind = wire::Endpoint::Kind::retrieval},
                        {Admission{}, ending::Relayed{200, false}, nullptr, {}, &completion}, {}, 1s);
  EXPECT_EQ(record.id, 3U);
  EXPECT_EQ(record.cost, 40);
  EXPECT_EQ(record.outcome, CallOutcome::ok);
  EXPECT_EQ(record.run_outcome.state, RunState::completed);
}

TEST(BuildCallRecord, RecordsFailedBackgroundResponseAsProviderError) {
  const BackgroundCompletion completion{.ledger_entry = CallRecord{.id = 3}};
  const Admission admission;
  const CallSummary summary{admission, ending::Relayed{200, true}, nullptr, {}, &completion};
  EXPECT_EQ(build_chat_record(summary).outcome, CallOutcome::provider_error);
}

}  // namespace
}  // namespace loopcurb::proxy
