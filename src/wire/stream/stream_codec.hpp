#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace loopcurb::wire {

/// One frame of a stream.
struct Frame {
  std::string_view raw{};      // all bytes of the frame, including delimiters
  std::string_view data{};     // the payload; empty for a frame without an event, such as a comment
  bool is_terminator = false;  // `raw` closes the stream, like the output of `StreamCodec::write_terminator`
};

/// Converts between the bytes of one streamed response and the JSON payloads of its events. An instance keeps the
/// state of both directions: it decodes the upstream's stream and encodes the client's.
class StreamCodec {
 public:
  virtual ~StreamCodec() = default;

  virtual std::string_view get_content_type() const = 0;

  /// Removes the first frame from the non-empty `input`. If that frame is incomplete, returns `std::nullopt`, and the
  /// next call receives the same bytes followed by more. With `at_end`, an incomplete frame is returned as it is.
  /// `Frame::data` may point into the codec, and is valid until the next call. A corrupt frame must be returned with
  /// `data` that is not valid JSON, which makes a filtered response fail.
  virtual std::optional<Frame> decode_frame(std::string_view& input, bool at_end) = 0;

  /// Appends a frame with the payload `json`. `event_name` is empty for formats without typed events.
  virtual void encode_frame(std::string_view event_name, std::string_view json, std::string& out) = 0;
  /// Appends the error `json` outside the regular events, if the framing can express that.
  virtual void encode_out_of_band_error(std::string_view json, std::string& out) { encode_frame({}, json, out); }
  /// Appends a decoded `frame`, although frames before it may have been dropped or inserted.
  virtual void forward_frame(const Frame& frame, std::string& out) { out += frame.raw; }

  /// Appends bytes that carry no event and are valid between any two frames.
  virtual void write_keep_alive(std::string& out) = 0;
  /// Appends the bytes that close the stream, if the framing has any.
  virtual void write_terminator(std::string& /*out*/) {}
};

}  // namespace loopcurb::wire
