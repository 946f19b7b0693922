#include "stream/frame_reader.hpp"

#include <gtest/gtest.h>

#include "decoding.hpp"
#include "stream/sse_codec.hpp"

namespace loopcurb::wire {
namespace {

/// A binary framing: one length byte, followed by the payload.
class LengthPrefixCodec final : public StreamCodec {
 public:
  std::string_view get_content_type() const override { return "application/octet-stream"; }
  std::optional<Frame> decode_frame(std::string_view& input, bool at_end) override {
    const std::size_t frame_bytes = std::size_t{1} + static_cast<unsigned char>(input.front());
    if (input.size() < frame_bytes && !at_end) return std::nullopt;
    const std::string_view raw = input.substr(0, frame_bytes);
    input.remove_prefix(raw.size());
    return Frame{.raw = raw, .data = raw.substr(1)};
  }
  void encode_frame(std::string_view /*event_name*/, std::string_view json, std::string& out) override {
    out.append(1, static_cast<char>(json.size())).append(json);
  }
  void write_keep_alive(std::string& out) override { out += '\0'; }
};

TEST(FrameReader, ReassemblesBinaryFramesForEverySplit) {
  LengthPrefixCodec codec;
  std::string stream;
  codec.encode_frame("", "[1,\n\n2]", stream);
  codec.write_keep_alive(stream);
  codec.encode_frame("", "{}", stream);
  expect_payloads_for_every_split(codec, stream, {"[1,\n\n2]", "", "{}"});
}

TEST(FrameReader, CopiesOnlyIncompleteFrame) {
  SseCodec codec("\n\n");
  FrameReader reader(codec);
  const std::string_view chunk = "data: a\n\ndata";
  reader.push(chunk);
  EXPECT_EQ(reader.read_frame().value().raw.data(), chunk.data());
  EXPECT_FALSE(reader.read_frame().has_value());
  EXPECT_EQ(reader.get_buffered_bytes(), 4);

  reader.push(": b\n\n");
  EXPECT_EQ(reader.read_frame().value().data, "b");
  EXPECT_FALSE(reader.read_frame().has_value());
  EXPECT_EQ(reader.get_buffered_bytes(), 0);
}

}  // namespace
}  // namespace loopcurb::wire
