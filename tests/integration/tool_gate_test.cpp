#include <fmt/format.h>

#include "tool_gate_fixture.hpp"

namespace loopcurb {
namespace {

class ToolGate : public ApiVariantTest {};
INSTANTIATE_FOR_API_VARIANTS(ToolGate);

TEST_P(ToolGate, ReplacesDeniedCallWithDenialMessage) {
  for (const std::string directives : {"", "think", "think talk"}) {
    ProxyFixture fixture(make_rules_config());
    sim::Agent agent = fixture.make_agent(make_agent_options({.tools = kTools, .thinking = !directives.empty()}));
    const sim::Turn turn = agent.run_turn(directives + R"( call=wipe:{"disk":"SECRET"})");
    EXPECT_EQ(turn.stop_reason, sim::StopReason::end) << turn;
    EXPECT_THAT(turn.text, EndsWith(R"(The tool "wipe" was not allowed, so it was not run.)"));
    EXPECT_THAT(turn.body, Not(HasSubstr("SECRET")));
    EXPECT_TRUE(turn.executed_tool_calls.empty());
    EXPECT_EQ(fixture.call_admin_api("/api/tool-calls")["tool_calls"].at(0)["outcome"], "denied");
    expect_next_turn_succeeds(fixture, agent);
  }
}

TEST_P(ToolGate, RelaysAllowedCallsBesideDeniedCalls) {
  ProxyFixture fixture(make_rules_config());
  sim::Agent agent = fixture.make_agent(make_agent_options({.tools = kTools, .thinking = true}));
  const sim::Turn turn = agent.run_turn(R"(think interleave call=wipe call=refund:{"amount":5} call=wipe call=lookup)");
  EXPECT_EQ(turn.stop_reason, sim::StopReason::end) << turn;
  EXPECT_THAT(get_sorted_tool_names(turn.executed_tool_calls), ::testing::ElementsAre("lookup", "refund"));
  EXPECT_EQ(fixture.call_admin_api("/api/tool-calls?outcome=ran")["tool_calls"].size(), 2);
  expect_next_turn_succeeds(fixture, agent);
}

TEST_P(ToolGate, RefusesDeniedCallWhenJsonOutputIsRequested) {
  ProxyFixture fixture(make_rules_config());
  const sim::Turn turn =
      fixture.make_agent(make_agent_options({.tools = kTools, .json_output = true})).run_turn("call=wipe");
  EXPECT_EQ(turn.stop_reason, sim::StopReason::refused) << turn;
  EXPECT_THAT(turn.error, HasSubstr("was not allowed"));
  EXPECT_EQ(fixture.get_total_cost(), fixture.provider.get_billed_cost());
}

std::string make_tool_call_chunk(std::string_view members) {
  return fmt::format(R"(data: {{"choices":[{{"index":0,"delta":{{"tool_calls":[{{"index":0,{}}}]}}}}]}})"
                     "\n\n",
                     members);
}

class ToolGateOnStub : public StubUpstreamTest {
 protected:
  ToolGateOnStub() : StubUpstreamTest(make_rules_config("wait: 0s")) {}

  /// Returns the raw response that a client receives when the provider streams `events`.
  std::string relay_stream(const std::string& events) {
    server.set_stream_response({kTextDeltaEvent + events + kDoneEvent});
    RawClient client(proxy.get_url());
    client.post(kChatPath, make_streaming_chat_request("hi"));
    client.read_until(kFinalChunk);
    // Shows that the stream was relayed, so that only the gate can have removed a part of it.
    EXPECT_THAT(client.received, HasSubstr(kTextDeltaEvent));
    return client.received;
  }
};

TEST_F(ToolGateOnStub, RelaysUngatedCallDeltasWithoutBuffering) {
  const std::vector<std::string> chunks{make_tool_call_chunk(R"("id":"c","function":{"name":"lookup","arguments":""})"),
                                        make_tool_call_chunk(R"("function":{"arguments":"{\"a\""})"),
                                        make_tool_call_chunk(R"("function":{"arguments":":1}"})"), kDoneEvent};
  server.set_stream_response(chunks);
  RawClient client(proxy.get_url());
  client.post(kChatPath, make_streaming_chat_request("hi"));
  for (const std::string& chunk : chunks) {
    ASSERT_TRUE(client.read_until(chunk));
    server.release_chunk();
  }
}

TEST_F(ToolGateOnStub, DecidesOnCompleteNameWhenNameIsSplitAcrossDeltas) {
  const auto relay_split_name = [this](std::string_view first, std::string_view second) {
    return relay_stream(
        make_tool_call_chunk(fmt::format(R"("function":{{"name":"{}"}})", first)) +
        make_tool_call_chunk(fmt::format(R"("function":{{"name":"{}","arguments":"SECRET"}})", second)));
  };
  EXPECT_THAT(relay_split_name("look", "up"), ::testing::AllOf(HasSubstr("SECRET"), EndsWith(kFinalChunk)));
  EXPECT_EQ(proxy.get_last_call().reason, Reason::none);

  EXPECT_THAT(relay_split_name("wi", "pe"), Not(HasSubstr("SECRET")));
  const CallRecord call = proxy.get_last_call();
  ASSERT_EQ(call.tool_calls.size(), 1);
  EXPECT_EQ(call.tool_calls[0].tool, "wipe");
  EXPECT_EQ(call.tool_calls[0].action, ToolAction::deny);
}

TEST_F(ToolGateOnStub, RequiresApprovalWhenArgumentHasUnexpectedType) {
  const auto relay_refund = [this](std::string_view amount) {
    return relay_stream(make_tool_call_chunk(
        fmt::format(R"("function":{{"name":"refund","arguments":"{{\"to\":\"SECRET\",\"amount\":{}}}"}})", amount)));
  };
  EXPECT_THAT(relay_refund("5"), HasSubstr("SECRET"));
  EXPECT_THAT(relay_refund(R"(\"five\")"), ::testing::AllOf(Not(HasSubstr("SECRET")), HasSubstr("must confirm")));
  EXPECT_EQ(proxy.get_last_call().reason, Reason::needs_human);
}

TEST_F(ToolGateOnStub, AbortsStreamOnAmbiguousOrMalformedEvent) {
  EXPECT_THAT(relay_stream(make_tool_call_chunk(R"("function":{"name":"lookup","arguments":"SECRET"})")),
              HasSubstr("SECRET"));
  for (const char* members : {R"("function":{"name":"wipe","name":"lookup","arguments":"SECRET"})",
                              R"("function":{"name":"lookup","name":"wipe","arguments":"SECRET"})",
                              R"("function":{"name":"wipe","arguments":"SECRET",})"}) {
    SCOPED_TRACE(members);
    EXPECT_THAT(relay_stream(make_tool_call_chunk(members)),
                ::testing::AllOf(Not(HasSubstr("SECRET")), Not(HasSubstr(kFinalChunk))));
    EXPECT_EQ(proxy.get_last_call().outcome, CallOutcome::failed);
    EXPECT_EQ(proxy.get_last_call().reason, Reason::upstream_failed);
  }
}

TEST(StoredResponses, FiltersToolCallsOnRetrieval) {
  ProxyFixture fixture(make_rules_config());
  for (const char* extra : {"{}", R"({"background":true})"}) {
    const sim::HttpRequest request = sim::make_first_request(
        {.format = sim::Format::responses, .provider_history = true, .tools = {{"wipe"}}, .extra_body = extra},
        R"(call=wipe:{"a":"SECRET"})");
    const std::string target =
        "/openai/v1/responses/" +
        Json::parse(fixture.post("/openai" + request.target, request.body).body)["id"].get<std::string>();
    ASSERT_TRUE(wait_until([&] { return Json::parse(fixture.send("GET", target).body)["status"] == "completed"; }));
    EXPECT_THAT(Json::parse(fixture.send("GET", target).body)["output"].dump(),
                ::testing::AllOf(Not(HasSubstr("SECRET")), HasSubstr("was not allowed")));
  }
  EXPECT_EQ(fixture.call_admin_api("/api/tool-calls?outcome=denied")["tool_calls"].size(), 2);
}

TEST(OfferedTools, RefusesGatedHostedTools) {
  ProxyFixture fixture(
      "defaults: {tools: {rules: [{match: 'web_search', action: deny}, {match: 'mcp.*', action: ask}]}}");
  const auto get_refusal_reason = [&fixture](const char* tool) {
    return std::string(fixture.post(kResponsesPath, fmt::format(R"({{"model":"m","input":"hi","tools":[{}]}})", tool))
                           .headers.get("X-Loopcurb-Reason"));
  };
  EXPECT_EQ(get_refusal_reason(R"({"type":"web_search_preview"})"), "tool_denied");
  EXPECT_EQ(get_refusal_reason(R"({"type":"mcp","server_label":"crm"})"), "needs_human");
  EXPECT_EQ(fixture.provider.get_stats().request_count, 0);
}

TEST(OfferedTools, RefusesMoreThanMaxOffered) {
  ProxyFixture fixture("defaults: {tools: {max_offered: 2}}");
  EXPECT_EQ(fixture.make_agent({.tools = kTools}).run_turn("hi").get_header("X-Loopcurb-Reason"), "too_many_tools");
  EXPECT_EQ(fixture.provider.get_stats().request_count, 0);
  EXPECT_EQ(fixture.make_agent({.tools = {{"lookup"}, {"refund"}}}).run_turn("hi").status, 200);
}

}  // namespace
}  // namespace loopcurb
