// For each way in which a call can end: what the ledger records, and that the call leaves nothing held.
#include <fmt/format.h>

#include <list>
#include <ranges>

#include "loopcurb/policy/background.hpp"
#include "proxy_fixture.hpp"
#include "support/reserved_port.hpp"

namespace loopcurb {
namespace {

using namespace std::chrono_literals;

enum class ChargeKind : std::uint8_t {
  none,
  exact,     // the usage that the provider reported
  estimate,  // of any amount
};

struct RecordSummary {
  int status = 0;
  CallOutcome outcome = CallOutcome::ok;
  Reason reason = Reason::none;
  std::int64_t step = 0;
  ChargeKind charge = ChargeKind::none;

  bool operator==(const RecordSummary&) const = default;
};

std::ostream& operator<<(std::ostream& out, const RecordSummary& summary) {
  constexpr std::array kChargeNames{"none", "exact", "estimate"};
  return out << fmt::format("{{status {}, outcome {}, reason \"{}\", step {}, charge {}}}", summary.status,
                            get_enum_name(summary.outcome), get_enum_name(summary.reason), summary.step,
                            kChargeNames.at(std::to_underlying(summary.charge)));
}

RecordSummary summarize_record(const CallRecord& record) {
  const ChargeKind charge = record.estimated   ? ChargeKind::estimate
                            : record.cost == 0 ? ChargeKind::none
                                               : ChargeKind::exact;
  return {record.status, record.outcome, record.reason, record.step, charge};
}

constexpr std::string_view kOutcomeConfig = R"(
max_body_bytes: 10000
upstreams:
  openai: {{url: '{provider}', retries: 0, rate: {{concurrent_calls: 1}}, allow_unmetered: ['/v1/files']}}
  rate-limited: {{url: '{provider}', rate: {{requests_per_minute: 1}}}}
  retrying: {{url: '{provider}', retries: 1}}
  short-timeout: {{url: '{provider}', retries: 0, timeouts: {{idle: 1s}}}}
  stub: {{url: '{stub}', retries: 0, allow_unmetered: ['/v1/files']}}
  stub-with-fallback: {{url: '{stub}', retries: 0, fallback: openai}}
  unreachable: {{url: '{unreachable}', retries: 0}}
  unreachable-with-fallback: {{url: '{unreachable}', retries: 0, fallback: openai}}
prices: {{"*": {prices}}}
teams: {{default: {{budgets: [{{usd: 100, per: day}}]}}}}
defaults: {{{defaults}}}
)";

/// A proxy with one upstream for each kind of failure. Every call belongs to the run `r`, so it is a step.
class OutcomeFixture {
 public:
  explicit OutcomeFixture(std::string_view defaults)
      : proxy(fmt::format(kOutcomeConfig, fmt::arg("provider", provider.get_url()), fmt::arg("stub", stub.get_url()),
                          fmt::arg("unreachable", fmt::format("http://127.0.0.1:{}", closed_port.get_number())),
                          fmt::arg("prices", sim::Prices{}.format_yaml()), fmt::arg("defaults", defaults))) {}

  /// Sends a Chat Completions call whose user message is `directives`, and returns the response's status.
  int send_chat(std::string_view directives, std::string_view upstream = "openai", Headers headers = {}) const {
    headers.add("X-Loopcurb-Run", "r");
    return proxy.post(make_path(upstream), make_body(directives, false), std::move(headers)).status;
  }

  /// Sends the same call on a connection that the caller reads and closes.
  RawClient& open_chat(std::string_view directives, bool stream = false, std::string_view upstream = "openai",
                       const std::string& extra_headers = {}) {
    RawClient& client = clients.emplace_back(proxy.get_url());
    client.post(make_path(upstream), make_body(directives, stream), "X-Loopcurb-Run: r\r\n" + extra_headers);
    return client;
  }

  /// Occupies the only concurrency slot of the upstream `openai`.
  RawClient& open_stalled_chat(const std::string& extra_headers = {}) {
    RawClient& client = open_chat("stall=0", false, "openai", extra_headers);
    EXPECT_TRUE(wait_for_stalled(provider, 1));
    return client;
  }

  void finish_stalled_chat(RawClient& client) {
    provider.resume_stalled();
    EXPECT_TRUE(client.read_until("Done"));
  }

  void expect_metric_reaches(const std::string& name, double value) const {
    EXPECT_TRUE(wait_until([&] { return proxy.get_metric(name) == value; })) << name << " never reached " << value;
  }

  /// Returns the path at which to retrieve the new response.
  std::string start_background_response() const {
    const auto response =
        proxy.post(kResponsesPath, R"({"model":"m","input":"hello","background":true})", {{"X-Loopcurb-Run", "r"}});
    EXPECT_GT(proxy.get_budget()["held"], 0);
    return fmt::format("{}/{}", kResponsesPath, Json::parse(response.body).at("id").get<std::string>());
  }

  sim::Provider provider;
  StubServer stub;
  ReservedPort closed_port;
  RunningProxy proxy;
  std::list<RawClient> clients;

 private:
  static std::string make_path(std::string_view upstream) { return fmt::format("/{}/v1/chat/completions", upstream); }
  static std::string make_body(std::string_view directives, bool stream) {
    return sim::make_first_request({.stream = stream, .max_output_tokens = 500}, directives).body;
  }
};

struct OutcomeCase {
  std::string name{};
  std::string defaults{};  // members of the config's `defaults`
  std::function<void(OutcomeFixture&)> make_calls{};
  std::vector<RecordSummary> expected{};
};

std::ostream& operator<<(std::ostream& out, const OutcomeCase& test_case) { return out << test_case.name; }

class CallOutcomes : public ::testing::TestWithParam<OutcomeCase> {};

TEST_P(CallOutcomes, WritesExpectedRecordsAndReleasesHold) {
  OutcomeFixture fixture(GetParam().defaults);
  GetParam().make_calls(fixture);

  const std::vector<CallRecord> records = fixture.proxy.get_calls();
  EXPECT_THAT(records | std::views::transform(summarize_record) | std::ranges::to<std::vector>(),
              ::testing::UnorderedElementsAreArray(GetParam().expected));
  const Json budget = fixture.proxy.get_budget();
  EXPECT_EQ(budget["held"], 0);
  EXPECT_EQ(from_usd(budget["spent"]), fixture.proxy.get_total_cost());
  if (std::ranges::none_of(records, &CallRecord::estimated)) {
    EXPECT_EQ(fixture.proxy.get_total_cost(), fixture.provider.get_billed_cost());
  }
  EXPECT_EQ(fixture.proxy.get_metric("loopcurb_queued_calls"), 0);
  // Succeeds only if the concurrency slot was released.
  EXPECT_EQ(fixture.proxy.post(kChatPath, make_chat_request("hello")).status, 200);
}

constexpr RecordSummary kCompletedStep{200, CallOutcome::ok, Reason::none, 1, ChargeKind::exact};
constexpr RecordSummary kCancelledBeforeAdmission{499, CallOutcome::cancelled};

RecordSummary make_refused_record(int status, Reason reason) { return {status, CallOutcome::refused, reason}; }

std::vector<OutcomeCase> make_success_cases() {
  return {
      {"BufferedResponse",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("hello"), 200); },
       {kCompletedStep}},
      {"StreamedResponse",
       "",
       [](OutcomeFixture& fixture) { EXPECT_TRUE(fixture.open_chat("hello", true).read_until(kFinalChunk)); },
       {kCompletedStep}},
      {"ResponseWithoutUsage",
       "",
       [](OutcomeFixture& fixture) {
         fixture.stub.set_json_response(R"({"choices":[{"message":{"content":"text"},"finish_reason":"stop"}]})");
         EXPECT_EQ(fixture.send_chat("hello", "stub"), 200);
       },
       {{200, CallOutcome::ok, Reason::none, 1, ChargeKind::estimate}}},
      {"DeniedToolCall",
       "tools: {default: deny}",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("steps=1"), 200); },
       {{200, CallOutcome::ok, Reason::tool_denied, 1, ChargeKind::exact}}},
      {"UnapprovedToolCall",
       "tools: {default: ask, approval: {wait: 0s}}",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("steps=1"), 200); },
       {{200, CallOutcome::ok, Reason::needs_human, 1, ChargeKind::exact}}},
      {"WrapUp",
       "run: {max_steps: 2}",
       [](OutcomeFixture& fixture) {
         for (int i = 0; i < 2; ++i) EXPECT_EQ(fixture.send_chat("stubborn"), 200);
       },
       {kCompletedStep, {200, CallOutcome::ok, Reason::max_steps, 2, ChargeKind::exact}}},
      {"ClosingMessage",
       "run: {max_steps: 1, at_limit: message}",
       [](OutcomeFixture& fixture) {
         for (int i = 0; i < 2; ++i) EXPECT_EQ(fixture.send_chat("stubborn"), 200);
       },
       {kCompletedStep, {200, CallOutcome::answered, Reason::max_steps}}},
      {"IdempotentReplay",
       "",
       [](OutcomeFixture& fixture) {
         for (int i = 0; i < 2; ++i) EXPECT_EQ(fixture.send_chat("hello", "openai", {{"Idempotency-Key", "k"}}), 200);
       },
       {kCompletedStep, {200, CallOutcome::replayed}}},
      {"UnmeteredPassthrough",
       "",
       [](OutcomeFixture& fixture) {
         fixture.stub.set_json_response("{}");
         EXPECT_EQ(fixture.proxy.post("/stub/v1/files", "not JSON").status, 200);
       },
       {{200, CallOutcome::unmetered}}},
      {"FreeEndpoint",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.proxy.send("GET", "/openai/v1/models").status, 200); },
       {{200, CallOutcome::unmetered}}},
      {"Redirect",
       "",
       [](OutcomeFixture& fixture) {
         fixture.stub.set_response({307, {{"Location", "/elsewhere"}}});
         EXPECT_EQ(fixture.send_chat("hello", "stub"), 307);
       },
       {{307, CallOutcome::ok}}},
  };
}

std::vector<OutcomeCase> make_refusal_cases() {
  return {
      // A caller that is not identified cannot add to the ledger.
      {"UnknownTeam",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.send_chat("hello", "t/other/openai"), 404);
         fixture.expect_metric_reaches("loopcurb_refusals_total", 1);
       },
       {}},
      {"ForbiddenOrigin",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.send_chat("hello", "openai", {{"Origin", "https://page.example"}}), 403);
         fixture.expect_metric_reaches("loopcurb_refusals_total", 1);
       },
       {}},
      {"UnknownUpstream",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("hello", "other"), 404); },
       {make_refused_record(404, Reason::unknown_upstream)}},
      {"WebSocketUpgrade",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.proxy.send("GET", kResponsesPath, {{"Upgrade", "websocket"}}).status, 426);
       },
       {make_refused_record(426, Reason::websocket)}},
      {"OversizedBody",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat(std::string(10'000, 'x')), 413); },
       {make_refused_record(413, Reason::too_large)}},
      {"InvalidJson",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.proxy.post(kChatPath, "{").status, 400); },
       {make_refused_record(400, Reason::bad_request)}},
      {"InvalidRunHeader",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.send_chat("hello", "openai", {{"X-Loopcurb-Max-Steps", "many"}}), 400);
       },
       {make_refused_record(400, Reason::bad_request)}},
      {"UnmeteredEndpoint",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.proxy.post("/openai/v1/images/generations", "{}").status, 402);
       },
       {make_refused_record(402, Reason::unmetered_endpoint)}},
      {"ModelNotAllowed",
       "call: {models: [gpt-4o]}",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("hello"), 402); },
       {make_refused_record(402, Reason::model_not_allowed)}},
      {"MaxSteps",
       "run: {max_steps: 1, at_limit: error}",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.send_chat("stubborn"), 200);
         EXPECT_EQ(fixture.send_chat("stubborn"), 402);
       },
       {kCompletedStep, make_refused_record(402, Reason::max_steps)}},
      {"QueueTimeout",
       "call: {max_wait: 50ms}",
       [](OutcomeFixture& fixture) {
         RawClient& stalled = fixture.open_stalled_chat();
         EXPECT_EQ(fixture.send_chat("hello"), 429);
         fixture.finish_stalled_chat(stalled);
       },
       {kCompletedStep, make_refused_record(429, Reason::rate_limit)}},
      {"IdempotencyKeyConflict",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.send_chat("hello", "openai", {{"Idempotency-Key", "k"}}), 200);
         EXPECT_EQ(fixture.send_chat("different", "openai", {{"Idempotency-Key", "k"}}), 400);
       },
       {kCompletedStep, make_refused_record(400, Reason::bad_request)}},
  };
}

std::vector<OutcomeCase> make_disconnect_cases() {
  constexpr RecordSummary kCancelledBeforeResponse{499, CallOutcome::cancelled, Reason::none, 1, ChargeKind::estimate};
  return {
      {"WhileSendingRequestBody",
       "",
       [](OutcomeFixture& fixture) {
         RawClient client(fixture.proxy.get_url());
         client.write(fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{{", kChatPath));
         fixture.expect_metric_reaches("loopcurb_open_calls", 1);
       },
       {make_refused_record(400, Reason::bad_request)}},
      {"WhileQueued",
       "",
       [](OutcomeFixture& fixture) {
         RawClient& stalled = fixture.open_stalled_chat();
         RawClient& queued = fixture.open_chat("hello");
         fixture.expect_metric_reaches("loopcurb_queued_calls", 1);
         queued.close();
         fixture.expect_metric_reaches("loopcurb_open_calls", 1);
         fixture.finish_stalled_chat(stalled);
       },
       {kCompletedStep, kCancelledBeforeAdmission}},
      {"WhileAwaitingIdempotentOriginal",
       "",
       [](OutcomeFixture& fixture) {
         RawClient& original = fixture.open_stalled_chat("Idempotency-Key: k\r\n");
         RawClient& duplicate = fixture.open_chat("stall=0", false, "openai", "Idempotency-Key: k\r\n");
         fixture.expect_metric_reaches("loopcurb_open_calls", 2);
         duplicate.close();
         fixture.expect_metric_reaches("loopcurb_open_calls", 1);
         fixture.finish_stalled_chat(original);
       },
       {kCompletedStep, kCancelledBeforeAdmission}},
      {"BeforeResponseHead",
       "",
       [](OutcomeFixture& fixture) { fixture.open_stalled_chat().close(); },
       {kCancelledBeforeResponse}},
      {"DuringBufferedResponse",
       "",
       [](OutcomeFixture& fixture) {
         RawClient& client = fixture.open_chat("stall=1");
         EXPECT_TRUE(wait_for_stalled(fixture.provider, 1));
         client.close();
       },
       {kCancelledBeforeResponse}},
      {"DuringStream",
       "",
       [](OutcomeFixture& fixture) {
         RawClient& client = fixture.open_chat("stall=2", true);
         EXPECT_TRUE(client.read_until("Done"));
         client.close();
       },
       {{200, CallOutcome::cancelled, Reason::none, 1, ChargeKind::estimate}}},
      // The call is settled and recorded before the wait begins.
      {"WhileAwaitingApproval",
       "tools: {default: ask, approval: {wait: 1m}}",
       [](OutcomeFixture& fixture) {
         RawClient& client = fixture.open_chat("steps=1", true);
         EXPECT_TRUE(wait_until([&] { return !fixture.proxy.call_admin_api("/api/approvals")["approvals"].empty(); }));
         client.close();
         fixture.expect_metric_reaches("loopcurb_open_calls", 0);
         EXPECT_EQ(fixture.proxy.call_admin_api("/api/approvals")["approvals"].size(), 1);
         EXPECT_EQ(fixture.proxy.call_admin_api("/api/runs")["runs"].at(0)["outcome"], "completed");
       },
       {kCompletedStep}},
  };
}

std::vector<OutcomeCase> make_upstream_failure_cases() {
  constexpr RecordSummary kAborted{502, CallOutcome::failed, Reason::upstream_failed, 1, ChargeKind::estimate};
  constexpr RecordSummary kTimedOut{504, CallOutcome::failed, Reason::upstream_timeout, 1, ChargeKind::estimate};
  static constexpr std::string_view kErrorEvent = "data: {\"error\":{\"message\":\"overloaded\"}}\n\ndata: [DONE]\n\n";
  return {
      {"ConnectionRefused",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("hello", "unreachable"), 502); },
       {{502, CallOutcome::failed, Reason::upstream_failed}}},
      {"ClosedBeforeResponseHead",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("cut=0"), 502); },
       {kAborted}},
      {"ClosedDuringBufferedResponse",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("cut=1"), 502); },
       {kAborted}},
      {"ClosedDuringStream",
       "",
       [](OutcomeFixture& fixture) { EXPECT_FALSE(fixture.open_chat("cut=2", true).read_until(kFinalChunk)); },
       {{200, CallOutcome::failed, Reason::upstream_failed, 1, ChargeKind::estimate}}},
      {"TimeoutBeforeResponseHead",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("stall=0", "short-timeout"), 504); },
       {kTimedOut}},
      {"TimeoutDuringBufferedResponse",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("stall=1", "short-timeout"), 504); },
       {kTimedOut}},
      {"TimeoutDuringStream",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_FALSE(fixture.open_chat("stall=2", true, "short-timeout").read_until(kFinalChunk));
       },
       {{200, CallOutcome::failed, Reason::upstream_timeout, 1, ChargeKind::estimate}}},
      {"UnparsableResponseUnderToolRules",
       "tools: {default: deny}",
       [](OutcomeFixture& fixture) {
         fixture.stub.set_json_response("not JSON");
         EXPECT_EQ(fixture.send_chat("hello", "stub"), 502);
       },
       {kAborted}},
      {"UnsupportedStreamEncoding",
       "",
       [](OutcomeFixture& fixture) {
         fixture.stub.set_response(
             {200, {{"Content-Type", "text/event-stream"}, {"Content-Encoding", "unknown"}}, {"x"}});
         EXPECT_TRUE(fixture.open_chat("hello", true, "stub").read_until("HTTP/1.1 502"));
       },
       {kAborted}},
      {"ClientErrorStatus",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("status=400"), 400); },
       {{400, CallOutcome::provider_error}}},
      {"ServerErrorStatus",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("status=500"), 500); },
       {{500, CallOutcome::provider_error}}},
      {"RetriesExhausted",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.send_chat("status=503", "retrying"), 503);
         EXPECT_EQ(fixture.proxy.get_last_call().retries, 1);
       },
       {{503, CallOutcome::provider_error}}},
      {"ErrorEventBeforeOutput",
       "",
       [](OutcomeFixture& fixture) {
         fixture.stub.set_stream_response({std::string(kErrorEvent)});
         EXPECT_TRUE(fixture.open_chat("hello", true, "stub").read_until(kFinalChunk));
       },
       {{200, CallOutcome::provider_error}}},
      {"ErrorEventAfterOutput",
       "",
       [](OutcomeFixture& fixture) {
         fixture.stub.set_stream_response({kTextDeltaEvent + std::string(kErrorEvent)});
         EXPECT_TRUE(fixture.open_chat("hello", true, "stub").read_until(kFinalChunk));
       },
       {{200, CallOutcome::provider_error, Reason::none, 1, ChargeKind::estimate}}},
  };
}

std::vector<OutcomeCase> make_fallback_cases() {
  return {
      {"AfterConnectionRefused",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.send_chat("hello", "unreachable-with-fallback"), 200);
         EXPECT_EQ(fixture.proxy.get_last_call().upstream, "openai");
       },
       {kCompletedStep}},
      {"AfterOverloadedStatus",
       "",
       [](OutcomeFixture& fixture) {
         fixture.stub.set_response({.status = 503, .chunks = {"{}"}});
         EXPECT_EQ(fixture.send_chat("hello", "stub-with-fallback"), 200);
         EXPECT_EQ(fixture.stub.get_request_count(), 1);
         EXPECT_EQ(fixture.proxy.get_last_call().upstream, "openai");
       },
       {kCompletedStep}},
      {"ThatAlsoFails",
       "",
       [](OutcomeFixture& fixture) { EXPECT_EQ(fixture.send_chat("status=503", "unreachable-with-fallback"), 503); },
       {{503, CallOutcome::provider_error}}},
      {"ThatIsRefusedAdmission",
       "call: {max_wait: 50ms}",
       [](OutcomeFixture& fixture) {
         RawClient& stalled = fixture.open_stalled_chat();
         EXPECT_EQ(fixture.send_chat("hello", "unreachable-with-fallback"), 429);
         fixture.finish_stalled_chat(stalled);
       },
       {kCompletedStep, make_refused_record(429, Reason::rate_limit)}},
  };
}

/// A background response has two records: the call that started it, and its charge.
std::vector<OutcomeCase> make_background_cases() {
  constexpr RecordSummary kStarted{200, CallOutcome::ok, Reason::none, 1, ChargeKind::none};
  return {
      {"Retrieved",
       "",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.proxy.send("GET", fixture.start_background_response()).status, 200);
       },
       {kStarted, {200, CallOutcome::ok, Reason::none, 0, ChargeKind::exact}}},
      {"NeverRetrieved",
       "",
       [](OutcomeFixture& fixture) {
         fixture.start_background_response();
         fixture.proxy.clock.advance(policy::kBackgroundLifetime + 1min);
         EXPECT_TRUE(wait_until([&] { return fixture.proxy.get_calls().size() == 2; }));
         fixture.proxy.clock.advance(-policy::kBackgroundLifetime - 1min);
       },
       {kStarted, {200, CallOutcome::ok, Reason::none, 0, ChargeKind::estimate}}},
      {"OpenAtRestart",
       "",
       [](OutcomeFixture& fixture) {
         fixture.start_background_response();
         fixture.proxy.restart();
       },
       {kStarted, {200, CallOutcome::interrupted, Reason::none, 0, ChargeKind::estimate}}},
  };
}

std::vector<OutcomeCase> make_shutdown_cases() {
  return {
      {"BeforeResponseHead",
       "",
       [](OutcomeFixture& fixture) {
         fixture.open_stalled_chat();
         fixture.proxy.restart();
       },
       {{499, CallOutcome::cancelled, Reason::none, 1, ChargeKind::estimate}}},
      {"DuringStream",
       "",
       [](OutcomeFixture& fixture) {
         RawClient& client = fixture.open_chat("stall=2", true);
         EXPECT_TRUE(client.read_until("Done"));
         fixture.proxy.restart();
         EXPECT_FALSE(client.read_until(kFinalChunk));
       },
       {{200, CallOutcome::cancelled, Reason::none, 1, ChargeKind::estimate}}},
      {"WhileQueued",
       "call: {max_wait: 2m}",
       [](OutcomeFixture& fixture) {
         EXPECT_EQ(fixture.send_chat("hello", "rate-limited"), 200);
         fixture.open_chat("hello", false, "rate-limited");
         fixture.expect_metric_reaches("loopcurb_queued_calls", 1);
         fixture.proxy.restart();
       },
       {kCompletedStep, kCancelledBeforeAdmission}},
  };
}

const ::testing::PrintToStringParamName kCaseName;
INSTANTIATE_TEST_SUITE_P(Success, CallOutcomes, ::testing::ValuesIn(make_success_cases()), kCaseName);
INSTANTIATE_TEST_SUITE_P(Refusal, CallOutcomes, ::testing::ValuesIn(make_refusal_cases()), kCaseName);
INSTANTIATE_TEST_SUITE_P(Disconnect, CallOutcomes, ::testing::ValuesIn(make_disconnect_cases()), kCaseName);
INSTANTIATE_TEST_SUITE_P(UpstreamFailure, CallOutcomes, ::testing::ValuesIn(make_upstream_failure_cases()), kCaseName);
INSTANTIATE_TEST_SUITE_P(Fallback, CallOutcomes, ::testing::ValuesIn(make_fallback_cases()), kCaseName);
INSTANTIATE_TEST_SUITE_P(Background, CallOutcomes, ::testing::ValuesIn(make_background_cases()), kCaseName);
INSTANTIATE_TEST_SUITE_P(Shutdown, CallOutcomes, ::testing::ValuesIn(make_shutdown_cases()), kCaseName);

}  // namespace
}  // namespace loopcurb
