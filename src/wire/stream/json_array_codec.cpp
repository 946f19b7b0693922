#include "stream/json_array_codec.hpp"

#include <utility>

namespace loopcurb::wire {

std::optional<Frame> JsonArrayCodec::decode_frame(std::string_view& input, bool at_end) {
  for (const std::string_view text = input; scan_offset_ < text.size(); ++scan_offset_) {
    const char c = text[scan_offset_];
    if (in_string_) {
      if (c == '\\') ++scan_offset_;
      in_string_ = c != '"';
    } else if (c == '"') {
      in_string_ = true;
    } else if (c == '{') {
      if (depth_++ == 0) element_offset_ = scan_offset_;
    } else if (c == '}' && depth_ > 0) {
      if (--depth_ > 0) continue;
      const std::string_view raw = text.substr(0, std::exchange(scan_offset_, 0) + 1);
      input.remove_prefix(raw.size());
      return Frame{.raw = raw, .data = raw.substr(element_offset_)};
    }
  }
  if (!at_end) return std::nullopt;
  return Frame{.raw = std::exchange(input, {}), .is_terminator = true};
}

void JsonArrayCodec::encode_frame(std::string_view /*event_name*/, std::string_view json, std::string& out) {
  out.append(std::exchange(has_opened_array_, true) ? ",\r\n" : "[").append(json);
}

void JsonArrayCodec::forward_frame(const Frame& frame, std::string& out) {
  // The first element of the output needs the bracket, and every other element needs a comma.
  const bool opens_array = frame.raw.substr(0, frame.raw.size() - frame.data.size()).contains('[');
  if (!frame.data.empty() && opens_array == has_opened_array_) {
    encode_frame({}, frame.data, out);
    return;
  }
  has_opened_array_ = true;
  out += frame.raw;
}

}  // namespace loopcurb::wire
