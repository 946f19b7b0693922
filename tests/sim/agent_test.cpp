#include <gmock/gmock.h>

#include <future>

#include "loopcurb/sim/agent.hpp"
#include "loopcurb/sim/provider.hpp"

namespace loopcurb::sim {
namespace {

using testing::HasSubstr;

class EveryFormat : public testing::TestWithParam<std::tuple<Format, bool, bool>> {
 protected:
  Agent make_agent(AgentOptions options = {}) {
    options.url = provider.get_url() + "/any/prefix";
    std::tie(options.format, options.stream, options.provider_history) = GetParam();
    return Agent(std::move(options));
  }

  Provider provider;
};

TEST_P(EveryFormat, RunsToolLoopAndSecondTurn) {
  Agent agent = make_agent({.system = "Be brief.", .thinking = true});
  const Turn first = agent.run_turn("steps=3 talk");
  ASSERT_EQ(first.stop_reason, StopReason::end) << first;
  EXPECT_EQ(first.text, "Done after 3 steps.");
  ASSERT_EQ(first.executed_tool_calls.size(), 3);
  EXPECT_EQ(first.executed_tool_calls[2].arguments, R"({"key":"k3"})");

  const Turn second = agent.run_turn("steps=1");
  EXPECT_EQ(second.text, "Done after 1 steps.") << second;
  EXPECT_EQ(provider.get_stats().billed_count, 6);
  EXPECT_TRUE(provider.get_requests().back().contains_text("k3"));
}

TEST_P(EveryFormat, AssemblesInterleavedParallelToolCalls) {
  Agent agent = make_agent({.tools = {{"refund"}, {"lookup"}}});
  const Turn turn = agent.run_turn(R"(interleave call=refund:{"to":"Zoë B","amount":250} call=lookup)");
  ASSERT_EQ(turn.executed_tool_calls.size(), 2) << turn;
  EXPECT_EQ(turn.executed_tool_calls[0].arguments, R"({"to":"Zoë B","amount":250})");
  EXPECT_EQ(turn.executed_tool_calls[1].name, "lookup");
  EXPECT_EQ(turn.stop_reason, StopReason::end);
}

TEST_P(EveryFormat, BillsFullOutputCapAndStopsForLength) {
  const Turn turn = make_agent({.max_output_tokens = 500}).run_turn("tokens=max steps=1");
  EXPECT_EQ(turn.stop_reason, StopReason::length) << turn;
  const ProviderStats stats = provider.get_stats();
  EXPECT_EQ(stats.usage.output, 500);
  EXPECT_EQ(stats.billed_cost, 5'000'000 + stats.usage.input * 2'000);
}

TEST_P(EveryFormat, ReportsTruncatedResponseAsInvalid) {
  const Turn turn = make_agent().run_turn("cut=1");
  EXPECT_EQ(turn.status, 200);
  EXPECT_NE(turn.body, "");
  EXPECT_EQ(turn.stop_reason, StopReason::invalid);
}

TEST_P(EveryFormat, RetriesScriptedErrorWithoutBilling) {
  const Turn turn = make_agent({.max_retries = 1}).run_turn("status=503");
  EXPECT_EQ(turn.status, 503);
  EXPECT_EQ(turn.steps.size(), 2);
  EXPECT_THAT(turn.error, HasSubstr("as scripted"));
  EXPECT_EQ(provider.get_billed_cost(), 0);
}

TEST_P(EveryFormat, CompletesStalledResponseAfterResume) {
  auto turn = std::async(std::launch::async, [&] { return make_agent().run_turn("stall=1"); });
  EXPECT_TRUE(provider.wait_until([](const ProviderStats& stats) { return stats.stalled_count == 1; }));
  provider.resume_stalled();
  EXPECT_EQ(turn.get().stop_reason, StopReason::end);
}

TEST_P(EveryFormat, ReturnsJsonThatMatchesSchema) {
  EXPECT_EQ(make_agent({.json_output = true}).run_turn("hello").text, R"({"answer":"Done after 0 steps."})");
}

TEST_P(EveryFormat, CompactionKeepsOnlyLatestResponse) {
  Agent agent = make_agent();
  ASSERT_EQ(agent.run_turn("the limit is 250 steps=2").stop_reason, StopReason::end);
  agent.compact("A summary.");
  EXPECT_EQ(agent.run_turn("go on").stop_reason, StopReason::end);
  const Request request = provider.get_requests().back();
  EXPECT_FALSE(request.contains_text("250"));
  EXPECT_TRUE(request.contains_text("A summary."));
  // Only the first word: a Gemini stream is echoed as one part per event.
  EXPECT_TRUE(request.contains_text("Done"));
}

TEST_P(EveryFormat, RunsAgentsConcurrently) {
  std::vector<Agent> agents;
  std::generate_n(std::back_inserter(agents), 10, [&] { return make_agent(); });
  auto turns = std::async(std::launch::async, [&] { return run_turns_concurrently(agents, "stall=0"); });
  EXPECT_TRUE(provider.wait_until([](const ProviderStats& stats) { return stats.stalled_count == 10; }));
  provider.resume_stalled();
  EXPECT_EQ(std::ranges::count(turns.get(), StopReason::end, &Turn::stop_reason), 10);
}

INSTANTIATE_TEST_SUITE_P(Sim, EveryFormat,
                         testing::Combine(testing::ValuesIn(kFormats), testing::Bool(), testing::Bool()),
                         [](const auto& test) {
                           return std::string(get_enum_name(std::get<0>(test.param))) +
                                  (std::get<1>(test.param) ? "_streamed" : "") +
                                  (std::get<2>(test.param) ? "_stored" : "");
                         });

struct Corruption {
  Format format;
  std::string from;
  std::string to;
  std::string expected_error;
};

TEST(StreamReader, DetectsEachKindOfCorruption) {
  const Provider provider;
  const std::vector<Corruption> corruptions{
      {Format::chat, R"([{"index":0,"id")", R"([{"index":1,"id")", "gap"},
      {Format::chat, R"("finish_reason":"tool_calls")", R"("finish_reason":"stop")", "stop reason"},
      {Format::chat, R"("delta":{})", R"("delta":{"role":"assistant"})", "role"},
      {Format::chat, "data: [DONE]", "", "[DONE]"},
      {Format::responses, R"("output_index":0)", R"("output_index":1)", "gap"},
      {Format::responses, R"("delta":")", R"("delta":"x)", "concatenated deltas"},
      {Format::anthropic, R"("index":0)", R"("index":1)", "gap"},
      {Format::anthropic, R"("stop_reason":"tool_use")", R"("stop_reason":"end_turn")", "stop reason"},
      {Format::gemini, R"(,"finishReason":"STOP")", "", "finish reason"},
  };
  for (const Corruption& corruption : corruptions) {
    std::string body = Agent({.url = provider.get_url(), .format = corruption.format, .stream = true})
                           .run_turn("steps=1")
                           .steps.front()
                           .body;
    ASSERT_EQ(parse_response(corruption.format, true, body).stop_reason, StopReason::tools);
    body.replace(body.find(corruption.from), corruption.from.size(), corruption.to);
    const Step step = parse_response(corruption.format, true, body);
    EXPECT_EQ(step.stop_reason, StopReason::invalid);
    EXPECT_THAT(step.error, HasSubstr(corruption.expected_error));
  }
}

TEST(Responses, StreamsCustomToolInputAsDeltas) {
  const Provider provider;
  const Turn turn =
      Agent({.url = provider.get_url(), .format = Format::responses, .stream = true}).run_turn(R"(call=exec:"ls")");
  EXPECT_EQ(turn.error, "");
  EXPECT_THAT(turn.body, HasSubstr("response.custom_tool_call_input.delta"));
  EXPECT_THAT(turn.body, HasSubstr(R"("input":"ls")"));
}

TEST(Script, ForeverObeysWrapUpRequest) {
  const Request request{
      .prompt = {{Block::Kind::tool, "", "lookup"}, {.text = "forever"}, {.text = "Answer now, please."}}};
  EXPECT_EQ(follow_directives(request).text, "Stopped after 0 steps.");
}

TEST(Script, StubbornIgnoresWrapUpRequestAndForbiddenTools) {
  const Request request{
      .prompt = {{Block::Kind::tool, "", "lookup"}, {.text = "stubborn"}, {.text = "Answer now, please."}},
      .tools_forbidden = true};
  EXPECT_EQ(follow_directives(request).tool_calls.size(), 1);
}

}  // namespace
}  // namespace loopcurb::sim
