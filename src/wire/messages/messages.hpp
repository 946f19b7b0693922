#pragma once

#include "format.hpp"

namespace loopcurb::wire {

/// Anthropic Messages.
class MessagesFormat final : public Format {
 public:
  MessagesFormat() : Format({.has_typed_events = true}) {}

  void inspect_request(json::Value root, RequestInfoBuilder& builder) const override;
  void edit_request(const EditContext& context) const override;
  void parse_response(json::Value root, bool is_buffered, ResponseParseState& state, ParsedEvent& event) const override;

  void patch_response(json::Value root, const ResponseEpilogue& epilogue, JsonEditor& editor) const override;
  void write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const override;
  std::string build_synthetic_response(const SyntheticResponse& synthetic) const override;
  void write_keep_alive(const ResponseEpilogue& epilogue, FrameWriter& writer) const override;
  void write_synthetic_stream(const SyntheticResponse& synthetic, FrameWriter& writer) const override;
  std::string build_error_body(const Refusal& refusal) const override;
};

}  // namespace loopcurb::wire
