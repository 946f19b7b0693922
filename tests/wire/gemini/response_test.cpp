#include <fmt/format.h>

#include "loopcurb/core/hash.hpp"
#include "wire/response_cases.hpp"

namespace loopcurb::wire::gemini_test {
namespace {

using enum ToolAction;

std::string make_text(std::string_view text) { return fmt::format(R"({{"text":{}}})", to_json_string(text)); }

std::string make_call(std::string_view name, std::string_view arguments = "{}") {
  return fmt::format(R"({{"functionCall":{{"name":"{}","args":{}}}}})", name, arguments);
}

std::string make_signed_call(std::string_view name) { return make_call(name).insert(1, R"("thoughtSignature":"s",)"); }

/// A chunk with a `finish_reason` also has usage, and is a valid buffered body.
std::string make_chunk(const Payloads& parts, std::string_view finish_reason = "") {
  const std::string stop_member = finish_reason.empty() ? "" : fmt::format(R"("finishReason":"{}",)", finish_reason);
  return fmt::format(
      R"({{"responseId":"g1","modelVersion":"m",{}"candidates":[{{"content":{{"role":"model","parts":[{}]}},{}"index":0}}]}})",
      finish_reason.empty() ? "" : R"("usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":3},)",
      fmt::join(parts, ","), stop_member);
}

/// Returns `chunk` without its `finishReason`, as it is forwarded while the stop is deferred.
std::string remove_finish_reason(std::string chunk) {
  const std::size_t offset = chunk.find(R"("finishReason")");
  return chunk.erase(offset, chunk.find(',', offset) + 1 - offset);
}

std::vector<ParseCase> make_buffered_parse_cases() {
  return {
      {.name = "UsageByModalityAndTier",
       .input = {R"({"usageMetadata":{"promptTokenCount":100,"toolUsePromptTokenCount":10,"cachedContentTokenCount":40,
                     "candidatesTokenCount":20,"thoughtsTokenCount":8,"trafficType":"ON_DEMAND_PRIORITY",
                     "promptTokensDetails":[{"modality":"AUDIO","tokenCount":30},{"modality":"VIDEO","tokenCount":6}],
                     "toolUsePromptTokensDetails":[{"modality":"IMAGE","tokenCount":7}],
                     "cacheTokensDetails":[{"modality":"AUDIO","tokenCount":5}],
                     "candidatesTokensDetails":[{"modality":"IMAGE","tokenCount":15}]}})"},
       .expected = {.pricing_options = {.tier = ServiceTier::priority},
                    .tier_reported = true,
                    .usage = {.input = 110,
                              .input_audio = 30,
                              .input_image = 7,
                              .input_video = 6,
                              .cache_read = 40,
                              .cache_read_audio = 5,
                              .output = 28,
                              .reasoning = 8,
                              .output_image = 15},
                    .usage_final = true,
                    .complete = true}},
      {.name = "NonEmptySearchQueries",
       .input = {R"({"candidates":[{"groundingMetadata":{"webSearchQueries":["a","","b"]}}]})"},
       .expected = {.usage = {.web_searches = 2}, .complete = true}},
      {.name = "ArrayOfChunks",
       .input = {fmt::format("[{},{}]", make_chunk({make_call("lookup")}), make_chunk({}, "CONTINUATION"))},
       .expected = {.id = "g1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .tool_calls = {{.name = "lookup", .arguments = "{}"}},
                    .complete = true,
                    .needs_continuation = true}},
      {.name = "ErrorBody", .input = {R"({"error":{"code":503}})"}, .expected = {.complete = true, .error = true}},
  };
}

std::vector<ParseCase> make_stream_parse_cases() {
  return {
      {.name = "TextWithJsonDelimiters",
       .input = {make_chunk({R"({"text":"hm","thought":true})"}), make_chunk({make_text(R"(}]"\)")}, "STOP")},
       .expected = {.id = "g1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .delta_count = 2,
                    .output_bytes = 8,
                    .complete = true}},
      {.name = "CallsAndSignature",
       .input = {make_chunk({make_signed_call("lookup")}), make_chunk({make_call("refund", R"({"usd":5})")}, "STOP")},
       .expected = {.id = "g1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .tool_calls = {{.name = "lookup", .arguments = "{}"},
                                   {.name = "refund", .arguments = R"({"usd":5})"}},
                    .signature_hash = compute_fingerprint("s"),
                    .complete = true}},
      {.name = "PartialArgumentsAreMarkedOversized",
       .input = {make_chunk({R"({"functionCall":{"name":"refund","willContinue":true}})"}),
                 make_chunk({R"({"functionCall":{"partialArgs":[{"jsonPath":"$.usd","numberValue":500}]}})"})},
       .expected = {.id = "g1", .model = "m", .tool_calls = {{.name = "refund", .oversized = true}}}},
      {.name = "CumulativeUsageInTruncatedStream",
       .input = {R"({"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":1}})",
                 R"({"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":2}})"},
       .expected = {.usage = {.input = 10, .output = 2}}},
      {.name = "BlockedPrompt",
       .input = {R"({"promptFeedback":{"blockReason":"SAFETY"},"usageMetadata":{"promptTokenCount":10}})"},
       .expected = {.usage = {.input = 10}, .usage_final = true, .complete = true}},
      {.name = "ErrorEvent",
       .input = {make_chunk({make_text("Hi")}), R"({"error":{"code":503}})"},
       .expected = {.id = "g1", .model = "m", .error = true}},
  };
}

std::vector<FilterCase> make_buffered_filter_cases() {
  return {
      {.name = "MovesSignatureFromDeniedCall",
       .input = {make_chunk({make_signed_call("wipe"), make_call("deploy"), make_call("lookup")}, "STOP")},
       .approved_calls = {1},
       .expected_actions = {deny, ask, allow},
       .expected_output = {make_chunk({make_signed_call("deploy"), make_call("lookup")}, "STOP")},
       .expected_deferred_count = 1},
      {.name = "ReplacesDeniedCallWithNote",
       .input = {make_chunk({make_call("refund", R"({"usd":500})")}, "STOP")},
       .note = "Denied.",
       .expected_actions = {deny},
       .expected_output = {make_chunk({make_text("Denied.")}, "STOP")},
       .expected_deferred_count = 1},
      {.name = "AppendsWrapUpNote",
       .input = {make_chunk({make_text("Hi")}, "MAX_TOKENS")},
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = {make_chunk({make_text("Hi"), make_text("\n\nStopped.")}, "STOP")},
       .expected_deferred_count = 1},
  };
}

std::vector<FilterCase> make_stream_filter_cases(Framing framing) {
  const std::string text = make_chunk({make_text("Hi")});
  const std::string empty_stop = make_chunk({make_text("")}, "STOP");
  const Payloads small_refund = {text, make_chunk({make_call("refund", R"({"usd":50})")}, "STOP")};
  const std::string error = R"({"error":{"code":402,"message":"loopcurb: spent","status":"FAILED_PRECONDITION"}})";
  return {
      {.name = "ForwardsCallAllowedByArguments",
       .input = small_refund,
       .expected_actions = {allow},
       .expected_output = small_refund},
      {.name = "ReplacesCallDeniedByArgumentsWithNote",
       .input = {text, make_chunk({make_call("refund", R"({"usd":500})")}, "STOP")},
       .note = "Denied.",
       .expected_actions = {deny},
       .expected_output = {text, make_chunk({make_text("\n\nDenied.")}, "STOP")},
       .expected_deferred_count = 1},
      {.name = "DropsFirstChunkWithDeniedCall",
       .input = {make_chunk({make_call("wipe")}), make_chunk({make_call("lookup")}), make_chunk({}, "STOP")},
       .expected_actions = {deny, allow},
       .expected_output = {make_chunk({make_call("lookup")}), empty_stop},
       .expected_deferred_count = 1},
      {.name = "MovesSignatureFromDeniedCall",
       .input = {make_chunk({make_signed_call("wipe"), make_call("lookup")}, "STOP")},
       .expected_actions = {deny, allow},
       .expected_output = {remove_finish_reason(make_chunk({make_signed_call("lookup")}, "STOP")), empty_stop},
       .expected_deferred_count = 1},
      {.name = "ReleasesApprovedCall",
       .input = {make_chunk({make_signed_call("deploy")}, "STOP")},
       .approved_calls = {0},
       .expected_actions = {ask},
       .expected_output = {make_chunk({make_signed_call("deploy")}), empty_stop},
       .expected_deferred_count = 2},
      {.name = "AppendsWrapUpNote",
       .input = {make_chunk({make_text("Hi")}, "MAX_TOKENS")},
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = {remove_finish_reason(make_chunk({make_text("Hi")}, "MAX_TOKENS")),
                           make_chunk({make_text("\n\nStopped.")}, "STOP")},
       .expected_deferred_count = 1},
      {.name = "EndsWithErrorOnRefusal",
       .input = {text, make_chunk({make_call("wipe")}, "STOP")},
       .refusal = Refusal{Reason::budget, "spent"},
       .expected_actions = {deny},
       .expected_output = {text, framing == Framing::sse ? fmt::format(R"({{"unframed":{}}})", error) : error},
       .expected_deferred_count = 1},
      {.name = "FailsOnInvalidEvent",
       .input = {text, "{invalid}", text},
       .expected_output = {text},
       .expects_parse_error = true},
  };
}

LOOPCURB_RESPONSE_CASES(GeminiBuffered, ResponseParsing, Api::gemini, Framing::buffered, make_buffered_parse_cases());
LOOPCURB_RESPONSE_CASES(GeminiSse, ResponseParsing, Api::gemini, Framing::sse, make_stream_parse_cases());
LOOPCURB_RESPONSE_CASES(GeminiArray, ResponseParsing, Api::gemini, Framing::json_array, make_stream_parse_cases());
LOOPCURB_RESPONSE_CASES(GeminiBuffered, ResponseFiltering, Api::gemini, Framing::buffered,
                        make_buffered_filter_cases());
LOOPCURB_RESPONSE_CASES(GeminiSse, ResponseFiltering, Api::gemini, Framing::sse,
                        make_stream_filter_cases(Framing::sse));
LOOPCURB_RESPONSE_CASES(GeminiArray, ResponseFiltering, Api::gemini, Framing::json_array,
                        make_stream_filter_cases(Framing::json_array));

}  // namespace
}  // namespace loopcurb::wire::gemini_test
