#include "stream/sse_codec.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace loopcurb::wire {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Removes and returns the first line of `text`, terminated by LF, CRLF or CR. Unless `at_end`, a final CR is not
/// consumed, because it may be the start of a CRLF.
std::optional<std::string_view> consume_line(std::string_view& text, bool at_end) {
  std::string_view line = text.substr(0, text.find('\n'));
  line = line.substr(0, line.find('\r'));
  const std::string_view line_ending = text.substr(line.size(), 2);
  if (!at_end && (line_ending.empty() || line_ending == "\r")) return std::nullopt;
  text.remove_prefix(std::min(text.size(), line.size() + (line_ending == "\r\n" ? 2 : 1)));
  return line;
}

/// Whether an empty line may end in the bytes of `input` from `offset` on.
bool may_contain_empty_line(std::string_view input, std::size_t offset) {
  const std::string_view new_bytes = input.substr(offset - std::min<std::size_t>(offset, 2));
  return new_bytes.contains("\n\n") || new_bytes.contains("\n\r") || new_bytes.contains("\r\r");
}

}  // namespace

std::optional<Frame> SseCodec::decode_frame(std::string_view& input, bool at_end) {
  // Searching only the new bytes for a delimiter keeps the cost linear in the size of an event.
  const std::size_t offset = std::exchange(scanned_bytes_, input.size());
  if (offset > 0 && !at_end && !may_contain_empty_line(input, offset)) return std::nullopt;

  std::string_view text = input;
  std::string_view data;
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  for (int data_line_count = 0; auto line = consume_line(text, at_end);) {
    if (line->empty()) {
      const Frame frame{.raw = input.substr(0, input.size() - text.size()), .data = data};
      input = text;
      scanned_bytes_ = 0;
      return frame;
    }
    if (!line->starts_with("data:")) continue;
    line->remove_prefix(line->starts_with("data: ") ? 6 : 5);
    if (++data_line_count == 2) joined_data_ = data;
    data = data_line_count == 1 ? *line : joined_data_.append("\n").append(*line);
  }
  return std::nullopt;
}

void SseCodec::encode_frame(std::string_view event_name, std::string_view json, std::string& out) {
  if (!event_name.empty()) out.append("event: ").append(event_name).append("\n");
  out.append("data: ").append(json);
  // A line break in JSON is always whitespace between tokens.
  std::ranges::replace_if(std::span(out).last(json.size()), [](char c) { return c == '\n' || c == '\r'; }, ' ');
  out += delimiter_;
}

}  // namespace loopcurb::wire
