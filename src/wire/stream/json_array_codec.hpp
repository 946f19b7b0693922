#pragma once

#include <cstddef>

#include "stream/stream_codec.hpp"

namespace loopcurb::wire {

/// A JSON array of objects, sent one element at a time. A frame is an element with the bracket or comma before it.
class JsonArrayCodec final : public StreamCodec {
 public:
  std::string_view get_content_type() const override { return "application/json"; }
  std::optional<Frame> decode_frame(std::string_view& input, bool at_end) override;
  void encode_frame(std::string_view event_name, std::string_view json, std::string& out) override;
  void forward_frame(const Frame& frame, std::string& out) override;
  void write_keep_alive(std::string& out) override { out += '\n'; }
  void write_terminator(std::string& out) override { out += has_opened_array_ ? "]" : "[]"; }

 private:
  /// The scanner's state within the incomplete input frame.
  std::size_t scan_offset_ = 0;
  std::size_t element_offset_ = 0;
  int depth_ = 0;
  bool in_string_ = false;

  bool has_opened_array_ = false;  // the output contains the opening bracket
};

}  // namespace loopcurb::wire
