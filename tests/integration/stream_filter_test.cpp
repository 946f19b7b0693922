#include <random>

#include "loopcurb/wire/response_processor.hpp"
#include "tool_gate_fixture.hpp"

namespace loopcurb {
namespace {

class NameFilter final : public wire::ToolCallFilter {
  bool is_allowed_by_name(const ToolCall& call) override { return call.name == "lookup"; }
  ToolAction evaluate_call(const ToolCall& call) override {
    return call.name == "wipe" ? ToolAction::deny : ToolAction::ask;
  }
};

/// Feeds `stream` in two chunks, split at `split`. Returns the output before and after the approval decision.
std::pair<std::string, std::string> filter_stream(Api api, std::string_view stream, std::size_t split, bool approve) {
  NameFilter filter;
  wire::ResponseProcessor processor({.api = api, .framing = wire::Framing::sse, .tool_filter = &filter});
  std::string out;
  processor.process_chunk(std::string(stream.substr(0, split)), out);
  processor.process_chunk(std::string(stream.substr(split)), out);
  processor.end_stream(out);
  processor.write_keep_alive(out);
  std::string before = out;
  std::vector<std::size_t> approved;
  for (std::size_t i = 0; approve && i < processor.get_response_info().tool_calls.size(); ++i) approved.push_back(i);
  processor.finalize_response(approved, "", out);
  return {std::move(before), std::move(out)};
}

class GatedStreams : public ::testing::TestWithParam<std::pair<sim::Format, Api>> {};

TEST_P(GatedStreams, WithholdsGatedCallsAtEverySplitOffset) {
  const auto [format, api] = GetParam();
  std::mt19937 random(11);
  for (int round = 0; round < 6; ++round) {
    sim::ResponsePlan plan{
        .text = round % 2 == 0 ? "Let me see." : "", .text_event_count = 1, .interleave = round % 3 != 1};
    plan.tool_calls = {{"lookup", R"({"k":"open"})"}, {"refund", R"({"k":"ASKED"})"}, {"wipe", R"({"k":"DENIED"})"}};
    std::ranges::shuffle(plan.tool_calls, random);
    const sim::Provider provider([&plan](const sim::Request&) { return plan; });
    const std::string stream =
        sim::Agent({.url = provider.get_url(), .format = format, .stream = true, .tools = {{"lookup"}}, .max_calls = 1})
            .run_turn("go")
            .body;

    const auto [before, after] = filter_stream(api, stream, 0, true);
    for (const char* secret : {"refund", "ASK", "KED", "wipe", "DEN", "IED"})
      EXPECT_THAT(before, Not(HasSubstr(secret)));
    EXPECT_THAT(before, HasSubstr("lookup"));
    for (const char* secret : {"wipe", "DEN", "IED"}) EXPECT_THAT(after, Not(HasSubstr(secret)));
    const sim::Step step = sim::parse_response(format, true, after);
    EXPECT_EQ(step.stop_reason, sim::StopReason::tools) << step.error << after;
    EXPECT_THAT(get_sorted_tool_names(step.tool_calls), ::testing::ElementsAre("lookup", "refund"));
    EXPECT_THAT(get_sorted_tool_names(
                    sim::parse_response(format, true, filter_stream(api, stream, 0, false).second).tool_calls),
                ::testing::ElementsAre("lookup"));
    for (std::size_t split = 1; split < stream.size(); split += round == 0 ? 1 : 97) {
      ASSERT_TRUE(filter_stream(api, stream, split, true) == std::pair(before, after)) << split;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, GatedStreams,
                         ::testing::Values(std::pair(sim::Format::chat, Api::chat),
                                           std::pair(sim::Format::responses, Api::responses),
                                           std::pair(sim::Format::anthropic, Api::messages),
                                           std::pair(sim::Format::gemini, Api::gemini)),
                         [](const auto& test_info) { return std::string(get_enum_name(test_info.param.first)); });

}  // namespace
}  // namespace loopcurb
