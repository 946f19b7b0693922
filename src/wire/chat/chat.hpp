#pragma once

#include "format.hpp"

namespace loopcurb::wire {

/// OpenAI Chat Completions and compatible servers.
class ChatFormat final : public Format {
 public:
  ChatFormat() : Format({.has_content_in_stop_event = true}) {}

  void inspect_request(json::Value root, RequestInfoBuilder& builder) const override;
  void edit_request(const EditContext& context) const override;
  void parse_response(json::Value root, bool is_buffered, ResponseParseState& state, ParsedEvent& event) const override;
  std::string extract_part(json::Value root, const ResponsePart& part) const override;
  bool remove_parts(json::Value root, std::span<const ResponsePart> removed_parts, JsonEditor& editor) const override;
  void patch_response(json::Value root, const ResponseEpilogue& epilogue, JsonEditor& editor) const override;
  void write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const override;
  std::string build_synthetic_response(const SyntheticResponse& synthetic) const override;
  void write_keep_alive(const ResponseEpilogue& epilogue, FrameWriter& writer) const override;
  void write_synthetic_stream(const SyntheticResponse& synthetic, FrameWriter& writer) const override;
};

}  // namespace loopcurb::wire
