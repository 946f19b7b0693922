#pragma once

#include <cstddef>

#include "stream/stream_codec.hpp"

namespace loopcurb::wire {

/// Splits a byte stream into frames, independently of chunk boundaries. Only an incomplete frame is copied.
class FrameReader {
 public:
  /// `codec` must outlive the reader.
  explicit FrameReader(StreamCodec& codec) : codec_(codec) {}

  /// `chunk` must remain valid until `read_frame` returns `std::nullopt`.
  void push(std::string_view chunk) { unread_ = buffer_.empty() ? chunk : buffer_.append(chunk); }
  /// Returns the next complete frame, which is valid until the next call.
  std::optional<Frame> read_frame();
  /// At the end of the stream: returns the next remaining frame, even if it is incomplete.
  std::optional<Frame> read_final_frame();
  std::size_t get_buffered_bytes() const { return buffer_.size(); }

 private:
  void buffer_unread_bytes();

  StreamCodec& codec_;
  std::string_view unread_;
  std::string buffer_;  // starts with an incomplete frame from previous chunks
};

}  // namespace loopcurb::wire
