#include "wire/response_cases.hpp"

namespace loopcurb::wire::embeddings_test {
namespace {

std::vector<ParseCase> make_parse_cases() {
  const ResponseInfo expected{.usage = {.input = 7}, .usage_final = true, .complete = true};
  return {
      {.name = "OpenAi",
       .input = {R"({"model":"m","data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":7,"total_tokens":7}})"},
       .expected = {.model = "m", .usage = {.input = 7}, .usage_final = true, .complete = true}},
      {.name = "Voyage", .input = {R"({"usage":{"total_tokens":7}})"}, .expected = expected},
      {.name = "Gemini", .input = {R"({"usageMetadata":{"promptTokenCount":7}})"}, .expected = expected},
      {.name = "Cohere", .input = {R"({"meta":{"billed_units":{"input_tokens":7}}})"}, .expected = expected},
      {.name = "Ollama", .input = {R"({"prompt_eval_count":7})"}, .expected = expected},
      {.name = "VertexSumOfPredictions",
       .input = {R"({"predictions":[{"embeddings":{"statistics":{"token_count":3}}},
                     {"embeddings":{"statistics":{"token_count":4.0}}}]})"},
       .expected = expected},
      {.name = "NoUsage", .input = {R"({"embedding":{"values":[0.5]}})"}, .expected = {.complete = true}},
  };
}

LOOPCURB_RESPONSE_CASES(Embeddings, ResponseParsing, Api::embeddings, Framing::buffered, make_parse_cases());

}  // namespace
}  // namespace loopcurb::wire::embeddings_test
