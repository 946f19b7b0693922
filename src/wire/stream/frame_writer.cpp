#include "stream/frame_writer.hpp"

#include "json.hpp"
#include "json_editor.hpp"

namespace loopcurb::wire {

void FrameWriter::write_event(std::string_view json) {
  json::Document document;
  const json::Value root = has_typed_events_ ? document.parse(json).value_or(json::Value()) : json::Value();
  const std::string_view event_name = root["type"].get_raw_string();
  if (!next_sequence_ || !root) {
    codec_.encode_frame(event_name, json, *out_);
    return;
  }
  JsonEditor editor;
  editor.set(root, "sequence_number", std::to_string((*next_sequence_)++));
  codec_.encode_frame(event_name, editor.apply(json), *out_);
}

void FrameWriter::forward_frame(const Frame& frame) {
  if (next_sequence_ && !frame.data.empty()) {
    write_event(frame.data);
  } else {
    codec_.forward_frame(frame, *out_);
  }
}

}  // namespace loopcurb::wire
