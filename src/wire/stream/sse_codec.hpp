#pragma once

#include <cstddef>

#include "stream/stream_codec.hpp"

namespace loopcurb::wire {

/// Server-sent events. Decoding accepts LF, CRLF and CR line endings.
class SseCodec final : public StreamCodec {
 public:
  /// `delimiter` ends each encoded event, and must outlive the codec.
  explicit SseCodec(std::string_view delimiter) : delimiter_(delimiter) {}

  std::string_view get_content_type() const override { return "text/event-stream"; }
  std::optional<Frame> decode_frame(std::string_view& input, bool at_end) override;
  void encode_frame(std::string_view event_name, std::string_view json, std::string& out) override;
  void encode_out_of_band_error(std::string_view json, std::string& out) override { out += json; }
  void write_keep_alive(std::string& out) override { out += '\n'; }

 private:
  std::string_view delimiter_;
  std::string joined_data_;        // the payload of a frame with several `data:` lines
  std::size_t scanned_bytes_ = 0;  // the length of the incomplete frame in the previous `decode_frame`
};

}  // namespace loopcurb::wire
