#pragma once

#include "format.hpp"

namespace loopcurb::wire {

/// Gemini's generateContent, on the Gemini API and on Vertex.
class GeminiFormat final : public Format {
 public:
  GeminiFormat()
      : Format({.has_content_in_stop_event = true, .has_object_tool_results = true, .sse_delimiter = "\r\n\r\n"}) {}

  void inspect_request(json::Value root, RequestInfoBuilder& builder) const override;
  void edit_request(const EditContext& context) const override;
  void parse_response(json::Value root, bool is_buffered, ResponseParseState& state, ParsedEvent& event) const override;
  std::string extract_part(json::Value root, const ResponsePart& part) const override;
  bool remove_parts(json::Value root, std::span<const ResponsePart> removed_parts, JsonEditor& editor) const override;
  void patch_response(json::Value root, const ResponseEpilogue& epilogue, JsonEditor& editor) const override;
  void write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const override;
  std::string build_synthetic_response(const SyntheticResponse& synthetic) const override;
  std::string build_error_body(const Refusal& refusal) const override;
  void write_stream_error(const Refusal& refusal, const ResponseEpilogue& epilogue, FrameWriter& writer) const override;
};

}  // namespace loopcurb::wire
