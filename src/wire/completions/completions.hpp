#pragma once

#include "format.hpp"

namespace loopcurb::wire {

/// OpenAI's legacy Completions API.
class CompletionsFormat final : public Format {
 public:
  void inspect_request(json::Value root, RequestInfoBuilder& builder) const override;
  void edit_request(const EditContext& context) const override;
  void parse_response(json::Value root, bool is_buffered, ResponseParseState& state, ParsedEvent& event) const override;
};

}  // namespace loopcurb::wire
