#include "embeddings.hpp"
#include "openai.hpp"

namespace loopcurb::wire {

void EmbeddingsFormat::parse_response(json::Value root, bool /*is_buffered*/, ResponseParseState& state,
                                      ParsedEvent& /*event*/) const {
  ResponseInfo& response = state.response;
  state.set_id_and_model(root["id"], root["model"]);
  response.complete = true;
  openai::parse_usage(root["usage"], response);

  std::optional<std::int64_t> tokens = (root["usageMetadata"]["promptTokenCount"] |
                                        root["meta"]["billed_units"]["input_tokens"] | root["prompt_eval_count"])
                                           .get_count();
  for (const json::Value prediction : root["predictions"]) {
    if (const auto token_count = prediction["embeddings"]["statistics"]["token_count"].get_count())
      tokens = tokens.value_or(0) + *token_count;
  }
  if (tokens) {
    response.usage.input = *tokens;
    response.usage_final = true;
  }
}

}  // namespace loopcurb::wire
