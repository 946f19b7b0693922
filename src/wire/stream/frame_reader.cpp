#include "stream/frame_reader.hpp"

namespace loopcurb::wire {

std::optional<Frame> FrameReader::read_frame() {
  std::optional<Frame> frame = unread_.empty() ? std::nullopt : codec_.decode_frame(unread_, false);
  if (!frame) buffer_unread_bytes();
  return frame;
}

std::optional<Frame> FrameReader::read_final_frame() {
  return unread_.empty() ? std::nullopt : codec_.decode_frame(unread_, true);
}

void FrameReader::buffer_unread_bytes() {
  if (unread_.empty()) {
    if (!buffer_.empty()) std::string().swap(buffer_);
  } else if (unread_.data() != buffer_.data()) {
    unread_ = buffer_ = std::string(unread_);
  }
}

}  // namespace loopcurb::wire
