#pragma once

#include <cstdint>

#include "format_traits.hpp"
#include "stream/stream_codec.hpp"

namespace loopcurb::wire {

/// Writes the client's stream through a codec, and keeps event names and sequence numbers consistent.
class FrameWriter {
 public:
  /// `codec` must outlive the writer.
  FrameWriter(StreamCodec& codec, const FormatTraits& traits)
      : codec_(codec), has_typed_events_(traits.has_typed_events) {}

  void set_output(std::string& out) { out_ = &out; }

  /// Writes an event that loopcurb generated or modified.
  void write_event(std::string_view json);
  /// Writes an unmodified `frame`; it is encoded again only if it needs a new sequence number.
  void forward_frame(const Frame& frame);
  /// Writes `frame` without the codec, for a stream that is not filtered.
  void write_raw(const Frame& frame) { *out_ += frame.raw; }
  void write_out_of_band_error(std::string_view json) { codec_.encode_out_of_band_error(json, *out_); }
  void write_keep_alive() { codec_.write_keep_alive(*out_); }
  void write_terminator() { codec_.write_terminator(*out_); }

  /// Renumbers the following events, starting at `next_sequence`. Only the first call with a value takes effect.
  void renumber_from(std::optional<std::int64_t> next_sequence) {
    if (!next_sequence_) next_sequence_ = next_sequence;
  }

 private:
  StreamCodec& codec_;
  bool has_typed_events_;
  std::string* out_ = nullptr;
  std::optional<std::int64_t> next_sequence_;
};

}  // namespace loopcurb::wire
