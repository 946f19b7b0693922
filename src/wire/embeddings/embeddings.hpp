#pragma once

#include "format.hpp"

namespace loopcurb::wire {

/// The embeddings APIs of OpenAI, Gemini, Vertex, Voyage, Cohere and Ollama.
class EmbeddingsFormat final : public Format {
 public:
  void inspect_request(json::Value root, RequestInfoBuilder& builder) const override;
  void edit_request(const EditContext& /*context*/) const override {}
  void parse_response(json::Value root, bool is_buffered, ResponseParseState& state, ParsedEvent& event) const override;
};

}  // namespace loopcurb::wire
