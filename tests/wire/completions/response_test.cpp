#include "wire/response_cases.hpp"

namespace loopcurb::wire::completions_test {
namespace {

std::vector<ParseCase> make_buffered_parse_cases() {
  return {
      {.name = "TextOfEachChoiceAndUsage",
       .input = {R"({"id":"c1","model":"m","choices":[{"text":"ab"},{"text":"cde"}],
                     "usage":{"prompt_tokens":10,"completion_tokens":3}})"},
       .expected = {.id = "c1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .delta_count = 2,
                    .output_bytes = 5,
                    .complete = true}},
  };
}

std::vector<ParseCase> make_stream_parse_cases() {
  return {
      {.name = "TextAndUsageChunk",
       .input = {R"({"id":"c1","model":"m","choices":[{"text":"ab"}]})",
                 R"({"choices":[{"text":"cde","finish_reason":"length"}]})",
                 R"({"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":3}})", "[DONE]"},
       .expected = {.id = "c1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .delta_count = 2,
                    .output_bytes = 5,
                    .complete = true}},
      {.name = "ErrorEvent",
       .input = {R"({"choices":[{"text":"ab"}]})", R"({"error":{"message":"overloaded"}})"},
       .expected = {.delta_count = 1, .output_bytes = 2, .error = true}},
  };
}

LOOPCURB_RESPONSE_CASES(CompletionsBuffered, ResponseParsing, Api::completions, Framing::buffered,
                        make_buffered_parse_cases());
LOOPCURB_RESPONSE_CASES(CompletionsSse, ResponseParsing, Api::completions, Framing::sse, make_stream_parse_cases());

}  // namespace
}  // namespace loopcurb::wire::completions_test
