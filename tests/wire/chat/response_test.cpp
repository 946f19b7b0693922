#include <fmt/format.h>

#include "wire/response_cases.hpp"

namespace loopcurb::wire::chat_test {
namespace {

using enum ToolAction;

constexpr const char* kDone = "[DONE]";
constexpr const char* kUsageChunk =
    R"({"id":"c1","model":"m","choices":[],"usage":{"prompt_tokens":10,"completion_tokens":3}})";

std::string make_chunk(std::string_view delta, std::string_view finish_reason = "") {
  return fmt::format(R"({{"id":"c1","model":"m","choices":[{{"index":0,"delta":{},"finish_reason":{}}}]}})", delta,
                     finish_reason.empty() ? "null" : to_json_string(finish_reason));
}

std::string make_text_chunk(std::string_view text) {
  return make_chunk(fmt::format(R"({{"content":{}}})", to_json_string(text)));
}

std::string make_stop_chunk(std::string_view finish_reason) { return make_chunk("{}", finish_reason); }

/// The first fragment of a call, whose ID is `id_NAME`.
std::string make_call_chunk(int index, std::string_view name, std::string_view arguments = "{}") {
  return make_chunk(
      fmt::format(R"({{"tool_calls":[{{"index":{0},"id":"id_{1}","function":{{"name":"{1}","arguments":{2}}}}}]}})",
                  index, name, to_json_string(arguments)));
}

std::string make_arguments_chunk(int index, std::string_view arguments) {
  return make_chunk(fmt::format(R"({{"tool_calls":[{{"index":{},"function":{{"arguments":{}}}}}]}})", index,
                                to_json_string(arguments)));
}

std::string move_to_second_choice(std::string chunk) {
  return chunk.replace(chunk.find(R"("index":0)"), 9, R"("index":1)");
}

std::string make_call(std::string_view name) {
  return fmt::format(R"({{"id":"id_{0}","type":"function","function":{{"name":"{0}","arguments":"{{}}"}}}})", name);
}

/// `tool_calls` is a comma-separated list; the member is omitted if it is empty.
std::string make_completion(std::string_view content_json, std::string_view tool_calls,
                            std::string_view finish_reason) {
  return fmt::format(
      R"({{"id":"c1","model":"m","choices":[{{"index":0,"message":{{"content":{}{}}},"finish_reason":"{}"}}]}})",
      content_json, tool_calls.empty() ? "" : fmt::format(R"(,"tool_calls":[{}])", tool_calls), finish_reason);
}

std::vector<ParseCase> make_buffered_parse_cases() {
  return {
      {.name = "UsageDetailsAndTier",
       .input = {R"({"id":"c1","model":"m","service_tier":"flex","choices":[],"usage":{"prompt_tokens":100,
                     "completion_tokens":20,"total_tokens":120,
                     "prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":7,"audio_tokens":5},
                     "completion_tokens_details":{"reasoning_tokens":8,"audio_tokens":2}}})"},
       .expected = {.id = "c1",
                    .model = "m",
                    .pricing_options = {.tier = ServiceTier::flex},
                    .tier_reported = true,
                    .usage = {.input = 100,
                              .input_audio = 5,
                              .cache_read = 60,
                              .cache_write = 7,
                              .output = 20,
                              .reasoning = 8,
                              .output_audio = 2},
                    .usage_final = true,
                    .complete = true}},
      {.name = "ReasoningCountedOnlyInTotal",
       .input = {R"({"usage":{"prompt_tokens":10,"completion_tokens":3,"total_tokens":50}})"},
       .expected = {.usage = {.input = 10, .output = 40}, .usage_final = true, .complete = true}},
      {.name = "CacheHitsInTopLevelField",
       .input = {R"({"usage":{"prompt_tokens":10,"completion_tokens":3,"prompt_cache_hit_tokens":4}})"},
       .expected = {.usage = {.input = 10, .cache_read = 4, .output = 3}, .usage_final = true, .complete = true}},
      {.name = "OpenRouterFeePlusUpstreamCost",
       .input = {R"({"usage":{"prompt_tokens":1,"cost":0.25,"is_byok":true,
                     "cost_details":{"upstream_inference_cost":0.5}}})"},
       .expected = {.usage = {.input = 1}, .usage_final = true, .stated_cost = 750'000'000, .complete = true}},
      {.name = "ToolCallsWithoutUsage",
       .input = {make_completion(R"("Hello")", make_call("lookup") + "," + make_call("wipe"), "tool_calls")},
       .expected = {.id = "c1",
                    .model = "m",
                    .delta_count = 3,
                    .output_bytes = 9,
                    .tool_calls = {{.id = "id_lookup", .name = "lookup", .arguments = "{}"},
                                   {.id = "id_wipe", .name = "wipe", .arguments = "{}"}},
                    .complete = true}},
      {.name = "CustomAndLegacyCalls",
       .input = {R"({"choices":[{"message":{"tool_calls":[{"id":"a","custom":{"name":"sql","input":"select 1"}}]}},
                     {"message":{"function_call":{"name":"lookup","arguments":"{}"}}},
                     {"message":{"function_call":{"name":"","arguments":""}}}]})"},
       .expected = {.tool_calls = {{.id = "a", .name = "sql", .arguments = "select 1"},
                                   {.name = "lookup", .arguments = "{}"}},
                    .complete = true}},
      {.name = "ErrorBody",
       .input = {R"({"error":{"message":"overloaded"}})"},
       .expected = {.complete = true, .error = true}},
  };
}

std::vector<ParseCase> make_stream_parse_cases() {
  return {
      {.name = "TextAndUsageChunk",
       .input = {make_text_chunk("Hé"), make_text_chunk("llo"), make_stop_chunk("stop"), kUsageChunk, kDone},
       .expected = {.id = "c1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .delta_count = 2,
                    .output_bytes = 6,
                    .complete = true}},
      {.name = "InterleavedCallFragments",
       .input = {make_call_chunk(0, "lookup", R"({"k":)"), make_call_chunk(1, "refund", ""),
                 make_arguments_chunk(0, "1}"), make_arguments_chunk(1, "{}"), make_stop_chunk("tool_calls")},
       .expected = {.id = "c1",
                    .model = "m",
                    .tool_calls = {{.id = "id_lookup", .name = "lookup", .arguments = R"({"k":1})"},
                                   {.id = "id_refund", .name = "refund", .arguments = "{}"}},
                    .complete = true}},
      {.name = "CallsWithSameIndexAndDifferentIds",
       .input = {make_call_chunk(0, "lookup"), make_call_chunk(0, "wipe"), kDone},
       .expected = {.id = "c1",
                    .model = "m",
                    .tool_calls = {{.id = "id_lookup", .name = "lookup", .arguments = "{}"},
                                   {.id = "id_wipe", .name = "wipe", .arguments = "{}"}},
                    .complete = true}},
      {.name = "CumulativeUsageInTruncatedStream",
       .input = {R"({"choices":[{"delta":{"content":"a"}}],"usage":{"prompt_tokens":10,"completion_tokens":1}})",
                 R"({"choices":[{"delta":{"content":"b"}}],"usage":{"prompt_tokens":10,"completion_tokens":2}})"},
       .expected = {.usage = {.input = 10, .output = 2}}},
      {.name = "GroqUsage",
       .input = {R"({"choices":[{"delta":{},"finish_reason":"stop"}],)"
                 R"("x_groq":{"usage":{"prompt_tokens":10,"completion_tokens":2}}})"},
       .expected = {.usage = {.input = 10, .output = 2}, .usage_final = true, .complete = true}},
      {.name = "ErrorEvent",
       .input = {make_text_chunk("a"), R"({"error":{"message":"overloaded"}})"},
       .expected = {.id = "c1", .model = "m", .error = true}},
      {.name = "ErrorFinishReason",
       .input = {make_stop_chunk("error")},
       .expected = {.id = "c1", .model = "m", .complete = true, .error = true}},
      {.name = "InvalidEventIsSkipped",
       .input = {"{invalid", make_stop_chunk("stop")},
       .expected = {.id = "c1", .model = "m", .complete = true}},
  };
}

std::vector<FilterCase> make_buffered_filter_cases() {
  const std::string lookup = make_call("lookup");
  const std::string wipe = make_call("wipe");
  const std::string deploy = make_call("deploy");
  return {
      {.name = "ForwardsAllowedCall",
       .input = {make_completion("null", lookup, "tool_calls")},
       .expected_actions = {allow},
       .expected_output = {make_completion("null", lookup, "tool_calls")}},
      {.name = "RemovesDeniedAndKeepsApprovedCall",
       .input = {make_completion("null", fmt::format("{},{},{}", wipe, deploy, lookup), "tool_calls")},
       .approved_calls = {0, 1},
       .expected_actions = {deny, ask, allow},
       .expected_output = {make_completion("null", deploy + "," + lookup, "tool_calls")},
       .expected_deferred_count = 1},
      {.name = "StopsNormallyWhenNoCallRemains",
       .input = {make_completion("null", wipe + "," + deploy, "tool_calls")},
       .note = "Denied.",
       .expected_actions = {deny, ask},
       .expected_output = {make_completion(R"("Denied.")", "", "stop")},
       .expected_deferred_count = 1},
      {.name = "AppendsWrapUpNote",
       .input = {make_completion(R"("Hi")", "", "length")},
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = {make_completion(R"("Hi\n\nStopped.")", "", "stop")},
       .expected_deferred_count = 1},
      {.name = "FailsOnDuplicateKey",
       .input = {R"({"choices":[{"message":{"tool_calls":[{"function":{"name":"wipe","name":"lookup"}}]}}]})"},
       .expects_parse_error = true},
  };
}

std::vector<FilterCase> make_stream_filter_cases() {
  const std::string text = make_text_chunk("Hi");
  const std::string tool_stop = make_stop_chunk("tool_calls");
  const std::string normal_stop = make_stop_chunk("stop");
  const Payloads small_refund = {make_call_chunk(0, "refund", R"({"usd":5)"), make_arguments_chunk(0, "0}"), tool_stop,
                                 kDone};
  const Payloads deploy = {make_call_chunk(0, "deploy"), tool_stop, kDone};
  return {
      {.name = "ForwardsCallAllowedByNameBeforeItIsComplete",
       .input = {make_call_chunk(0, "lookup", "{")},
       .expected_actions = {allow},
       .expected_output = {make_call_chunk(0, "lookup", "{")}},
      {.name = "WithholdsIncompleteCall",
       .input = {text, make_call_chunk(0, "refund", "{")},
       .refusal = Refusal{Reason::budget, "spent"},
       .expected_actions = {ask},
       .expected_output =
           {text, R"({"error":{"message":"loopcurb: spent","type":"limit_reached","param":null,"code":"budget"}})"},
       .expected_deferred_count = 1},
      {.name = "ForwardsCallAllowedByArguments",
       .input = small_refund,
       .expected_actions = {allow},
       .expected_output = small_refund},
      {.name = "ReplacesCallDeniedByArgumentsWithNote",
       .input = {text, make_call_chunk(0, "refund", R"({"usd":5)"), make_arguments_chunk(0, "00}"), tool_stop,
                 kUsageChunk, kDone},
       .note = "Denied.",
       .expected_actions = {deny},
       .expected_output = {text, make_text_chunk("\n\nDenied."), normal_stop, kUsageChunk, kDone},
       .expected_deferred_count = 4},
      {.name = "RenumbersCallAfterDeniedCall",
       .input = {make_call_chunk(0, "wipe"), make_call_chunk(1, "lookup", "{"), make_arguments_chunk(1, "}"), tool_stop,
                 kDone},
       .expected_actions = {deny, allow},
       .expected_output = {make_call_chunk(0, "lookup", "{"), make_arguments_chunk(0, "}"), tool_stop, kDone},
       .expected_deferred_count = 2},
      {.name = "KeepsTextThatSharesChunkWithDeniedCall",
       .input = {make_chunk(R"({"content":"Hi","tool_calls":[{"index":0,"id":"a","function":{"name":"wipe"}}]})",
                            "tool_calls"),
                 kDone},
       .expected_actions = {deny},
       .expected_output = {text, normal_stop, kDone},
       .expected_deferred_count = 2},
      {.name = "EvaluatesCallOnlyWhenItsChoiceStops",
       .input = {move_to_second_choice(make_call_chunk(0, "refund", R"({"usd":5)")), normal_stop,
                 move_to_second_choice(make_arguments_chunk(0, "00}")), move_to_second_choice(tool_stop), kDone},
       .expected_actions = {deny},
       .expected_output = {normal_stop, move_to_second_choice(normal_stop), kDone},
       .expected_deferred_count = 3},
      {.name = "ReleasesApprovedCall",
       .input = deploy,
       .approved_calls = {0},
       .expected_actions = {ask},
       .expected_output = deploy,
       .expected_deferred_count = 3},
      {.name = "DiscardsUnapprovedCall",
       .input = deploy,
       .note = "Denied.",
       .expected_actions = {ask},
       .expected_output = {make_text_chunk("Denied."), normal_stop, kDone},
       .expected_deferred_count = 3},
      {.name = "AppendsWrapUpNote",
       .input = {text, make_stop_chunk("length"), kDone},
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = {text, make_text_chunk("\n\nStopped."), normal_stop, kDone},
       .expected_deferred_count = 3},
      {.name = "FailsWhenAllowedNameIsExtended",
       .input = {make_call_chunk(0, "lookup", ""),
                 make_chunk(R"({"tool_calls":[{"index":0,"function":{"name":"_and_wipe"}}]})"), tool_stop},
       .expected_output = {make_call_chunk(0, "lookup", "")},
       .expects_parse_error = true},
      {.name = "FailsOnInvalidEvent",
       .input = {text, "{invalid", text},
       .expected_output = {text},
       .expects_parse_error = true},
  };
}

LOOPCURB_RESPONSE_CASES(ChatBuffered, ResponseParsing, Api::chat, Framing::buffered, make_buffered_parse_cases());
LOOPCURB_RESPONSE_CASES(ChatSse, ResponseParsing, Api::chat, Framing::sse, make_stream_parse_cases());
LOOPCURB_RESPONSE_CASES(ChatBuffered, ResponseFiltering, Api::chat, Framing::buffered, make_buffered_filter_cases());
LOOPCURB_RESPONSE_CASES(ChatSse, ResponseFiltering, Api::chat, Framing::sse, make_stream_filter_cases());

}  // namespace
}  // namespace loopcurb::wire::chat_test
