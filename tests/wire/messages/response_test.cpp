#include <fmt/format.h>

#include "wire/response_cases.hpp"

namespace loopcurb::wire::messages_test {
namespace {

using enum ToolAction;

constexpr const char* kThinking = R"({"type":"thinking","thinking":"hm","signature":"s"})";

Payloads make_start_events() {
  return {
      R"({"type":"message_start","message":{"id":"m1","model":"m","usage":{"input_tokens":10,"output_tokens":1}}})"};
}

Payloads make_stop_events(std::string_view stop_reason) {
  return {fmt::format(R"({{"type":"message_delta","delta":{{"stop_reason":"{}"}},"usage":{{"output_tokens":3}}}})",
                      stop_reason),
          R"({"type":"message_stop"})"};
}

Payloads make_block_events(int index, std::string_view block, const Payloads& deltas) {
  Payloads events = {fmt::format(R"({{"type":"content_block_start","index":{},"content_block":{}}})", index, block)};
  for (const std::string& delta : deltas) {
    events.push_back(fmt::format(R"({{"type":"content_block_delta","index":{},"delta":{}}})", index, delta));
  }
  events.push_back(fmt::format(R"({{"type":"content_block_stop","index":{}}})", index));
  return events;
}

std::string make_text(std::string_view text) {
  return fmt::format(R"({{"type":"text","text":{}}})", to_json_string(text));
}

/// The ID of the call is `id_NAME`.
std::string make_call(std::string_view name, std::string_view input = "{}") {
  return fmt::format(R"({{"type":"tool_use","id":"id_{0}","name":"{0}","input":{1}}})", name, input);
}

Payloads make_text_events(int index, std::initializer_list<std::string_view> fragments) {
  Payloads deltas;
  for (const std::string_view fragment : fragments) {
    deltas.push_back(fmt::format(R"({{"type":"text_delta","text":{}}})", to_json_string(fragment)));
  }
  return make_block_events(index, make_text(""), deltas);
}

Payloads make_call_events(int index, std::string_view name, std::initializer_list<std::string_view> fragments = {}) {
  Payloads deltas;
  for (const std::string_view fragment : fragments) {
    deltas.push_back(fmt::format(R"({{"type":"input_json_delta","partial_json":{}}})", to_json_string(fragment)));
  }
  return make_block_events(index, make_call(name), deltas);
}

Payloads make_thinking_events(int index) {
  return make_block_events(index, R"({"type":"thinking","thinking":""})",
                           {R"({"type":"thinking_delta","thinking":"hm"})"});
}

Payloads make_stream(std::initializer_list<Payloads> blocks, std::string_view stop_reason) {
  return concat_payloads({make_start_events(), concat_payloads(blocks), make_stop_events(stop_reason)});
}

std::string make_message(const Payloads& blocks, std::string_view stop_reason) {
  return fmt::format(R"({{"id":"m1","type":"message","model":"m","content":[{}],"stop_reason":"{}"}})",
                     fmt::join(blocks, ","), stop_reason);
}

std::vector<ParseCase> make_buffered_parse_cases() {
  return {
      {.name = "InputIncludesCacheTokens",
       .input = {R"({"usage":{"input_tokens":10,"cache_read_input_tokens":100,"cache_creation_input_tokens":30,
                     "cache_creation":{"ephemeral_1h_input_tokens":20},"output_tokens":9,
                     "output_tokens_details":{"thinking_tokens":4},"server_tool_use":{"web_search_requests":2}}})"},
       .expected = {.usage = {.input = 140,
                              .cache_read = 100,
                              .cache_write = 30,
                              .cache_write_1h = 20,
                              .output = 9,
                              .reasoning = 4,
                              .web_searches = 2},
                    .usage_final = true,
                    .complete = true}},
      {.name = "FastAndRegionalPricing",
       .input = {R"({"usage":{"input_tokens":1,"speed":"fast","inference_geo":"us"}})"},
       .expected = {.pricing_options = {.fast = true, .regional = true},
                    .tier_reported = true,
                    .usage = {.input = 1},
                    .usage_final = true,
                    .complete = true}},
      {.name = "CompactionIterationIsExtraUsage",
       .input = {R"({"usage":{"input_tokens":10,"output_tokens":3,"iterations":[
                     {"type":"compaction","input_tokens":900,"output_tokens":80},
                     {"type":"message","input_tokens":10,"output_tokens":3}]}})"},
       .expected = {.usage = {.input = 10, .output = 3},
                    .extra_usage = {{.usage = {.input = 900, .output = 80}}},
                    .usage_final = true,
                    .complete = true}},
      {.name = "FallbackModelAndReplacedIteration",
       .input = {R"({"model":"m","usage":{"input_tokens":10,"output_tokens":3,"iterations":[
                     {"type":"message","model":"m","input_tokens":11,"output_tokens":2},
                     {"type":"fallback_message","model":"other","input_tokens":10,"output_tokens":3}]}})"},
       .expected = {.model = "other",
                    .usage = {.input = 10, .output = 3},
                    .extra_usage = {{.model = "m", .usage = {.input = 11, .output = 2}}},
                    .usage_final = true,
                    .complete = true}},
      {.name = "ClientCallButNotServerCall",
       .input = {make_message(
           {R"({"type":"server_tool_use","id":"s","name":"web_search","input":{}})", make_call("lookup", R"({"k":1})")},
           "tool_use")},
       .expected = {.id = "m1",
                    .model = "m",
                    .tool_calls = {{.id = "id_lookup", .name = "lookup", .arguments = R"({"k":1})"}},
                    .complete = true}},
      {.name = "PausedTurn",
       .input = {make_message({}, "pause_turn")},
       .expected = {.id = "m1", .model = "m", .complete = true, .needs_continuation = true}},
      {.name = "ErrorBody",
       .input = {R"({"type":"error","error":{"type":"overloaded_error"}})"},
       .expected = {.error = true}},
  };
}

std::vector<ParseCase> make_stream_parse_cases() {
  return {
      {.name = "ThinkingTextAndFinalUsage",
       .input = make_stream({make_thinking_events(0), {R"({"type":"ping"})"}, make_text_events(1, {"He", "llo"})},
                            "end_turn"),
       .expected = {.id = "m1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .delta_count = 3,
                    .output_bytes = 7,
                    .complete = true}},
      {.name = "CallsWithAndWithoutArguments",
       .input =
           make_stream({make_call_events(0, "lookup", {R"({"k":)", "1}"}), make_call_events(1, "wipe")}, "tool_use"),
       .expected = {.id = "m1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .tool_calls = {{.id = "id_lookup", .name = "lookup", .arguments = R"({"k":1})"},
                                   {.id = "id_wipe", .name = "wipe", .arguments = "{}"}},
                    .complete = true}},
      {.name = "FinalDeltaReclassifiesInputAsCached",
       .input = concat_payloads({make_start_events(),
                                 {R"({"type":"message_delta","delta":{"stop_reason":"end_turn"},)"
                                  R"("usage":{"input_tokens":0,"cache_read_input_tokens":10,"output_tokens":3}})"}}),
       .expected =
           {.id = "m1", .model = "m", .usage = {.input = 10, .cache_read = 10, .output = 3}, .usage_final = true}},
      {.name = "ErrorEvent",
       .input = concat_payloads({make_start_events(), {R"({"type":"error","error":{"type":"overloaded_error"}})"}}),
       .expected = {.id = "m1", .model = "m", .usage = {.input = 10, .output = 1}, .error = true}},
  };
}

std::vector<FilterCase> make_buffered_filter_cases() {
  const std::string text = make_text("Hi");
  return {
      {.name = "ForwardsCallAllowedByArguments",
       .input = {make_message({make_call("refund", R"({"usd":50})")}, "tool_use")},
       .expected_actions = {allow},
       .expected_output = {make_message({make_call("refund", R"({"usd":50})")}, "tool_use")}},
      {.name = "RemovesDeniedCallAndLaterThinking",
       .input = {make_message({kThinking, make_call("wipe"), kThinking, make_call("deploy")}, "tool_use")},
       .approved_calls = {1},
       .expected_actions = {deny, ask},
       .expected_output = {make_message({kThinking, make_call("deploy")}, "tool_use")},
       .expected_deferred_count = 1},
      {.name = "AddsDenialNoteAsNewBlock",
       .input = {make_message({text, make_call("refund", R"({"usd":500})")}, "tool_use")},
       .note = "Denied.",
       .expected_actions = {deny},
       .expected_output = {make_message({text, make_text("\n\nDenied.")}, "end_turn")},
       .expected_deferred_count = 1},
      {.name = "AppendsWrapUpNoteAndRemovesThinking",
       .input = {make_message({kThinking, text}, "max_tokens")},
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = {make_message({make_text("Hi\n\nStopped.")}, "end_turn")},
       .expected_deferred_count = 1},
  };
}

std::vector<FilterCase> make_stream_filter_cases() {
  const Payloads text = make_text_events(0, {"Hi"});
  const Payloads small_refund = make_stream({make_call_events(0, "refund", {R"({"usd":5)", "0}"})}, "tool_use");
  return {
      {.name = "ForwardsCallAllowedByArguments",
       .input = small_refund,
       .expected_actions = {allow},
       .expected_output = small_refund},
      {.name = "ReplacesCallDeniedByArgumentsWithNote",
       .input = make_stream({text, make_call_events(1, "refund", {R"({"usd":5)", "00}"})}, "tool_use"),
       .note = "Denied.",
       .expected_actions = {deny},
       .expected_output = make_stream({text, make_text_events(1, {"\n\nDenied."})}, "end_turn"),
       .expected_deferred_count = 5},
      {.name = "RemovesThinkingAndRenumbersCallAfterDeniedCall",
       .input = make_stream({make_call_events(0, "wipe"), make_thinking_events(1), make_call_events(2, "lookup")},
                            "tool_use"),
       .expected_actions = {deny, allow},
       .expected_output = make_stream({make_call_events(0, "lookup")}, "tool_use"),
       .expected_deferred_count = 2},
      {.name = "ReleasesApprovedCallAfterLaterCall",
       .input = make_stream({make_call_events(0, "deploy", {"{}"}), make_call_events(1, "lookup")}, "tool_use"),
       .approved_calls = {0},
       .expected_actions = {ask, allow},
       .expected_output =
           make_stream({make_call_events(0, "lookup"), make_call_events(1, "deploy", {"{}"})}, "tool_use"),
       .expected_deferred_count = 5},
      {.name = "AppendsWrapUpNoteAndRemovesThinking",
       .input = make_stream({make_thinking_events(0), make_text_events(1, {"Hi"})}, "max_tokens"),
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = make_stream({make_text_events(0, {"Hi", "\n\nStopped."})}, "end_turn"),
       .expected_deferred_count = 4},
      {.name = "AppendsWrapUpNoteToLastTextBlock",
       .input = make_stream({text, make_text_events(1, {"Bye"})}, "end_turn"),
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = make_stream({text, make_text_events(1, {"Bye", "\n\nStopped."})}, "end_turn"),
       .expected_deferred_count = 4},
      {.name = "EndsWithErrorEventOnRefusal",
       .input = make_stream({make_call_events(0, "wipe")}, "tool_use"),
       .refusal = Refusal{Reason::budget, "spent"},
       .expected_actions = {deny},
       .expected_output = concat_payloads(
           {make_start_events(), {R"({"type":"error","error":{"type":"billing_error","message":"loopcurb: spent"}})"}}),
       .expected_deferred_count = 1},
      {.name = "FailsOnDeniedCallInStartEvent",
       .input = {fmt::format(R"({{"type":"message_start","message":{}}})",
                             make_message({make_call("wipe")}, "tool_use"))},
       .expects_parse_error = true},
  };
}

LOOPCURB_RESPONSE_CASES(MessagesBuffered, ResponseParsing, Api::messages, Framing::buffered,
                        make_buffered_parse_cases());
LOOPCURB_RESPONSE_CASES(MessagesSse, ResponseParsing, Api::messages, Framing::sse, make_stream_parse_cases());
LOOPCURB_RESPONSE_CASES(MessagesBuffered, ResponseFiltering, Api::messages, Framing::buffered,
                        make_buffered_filter_cases());
LOOPCURB_RESPONSE_CASES(MessagesSse, ResponseFiltering, Api::messages, Framing::sse, make_stream_filter_cases());

}  // namespace
}  // namespace loopcurb::wire::messages_test
