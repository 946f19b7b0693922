#include "stream/sse_codec.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "decoding.hpp"

namespace loopcurb::wire {
namespace {

TEST(SseCodec, DecodesFieldsForEveryLineEndingAndSplit) {
  struct Case {
    std::string_view stream;  // {0} is the line ending
    std::vector<std::string> expected;
  };
  const std::vector<Case> cases = {
      {"data: a{0}{0}data: b{0}{0}", {"a", "b"}},
      {": comment{0}{0}event: e{0}id: 1{0}data: a{0}{0}", {"", "a"}},
      {"data: a{0}data:b{0}data:  c{0}{0}data: d{0}{0}", {"a\nb\n c", "d"}},
      {"\xEF\xBB\xBF"
       "data: a{0}{0}",
       {"a"}},
      {"{0}data: a{0}{0}{0}", {"", "a", ""}},
      {"data: a{0}{0}data: b", {"a", "b"}},
  };
  for (const auto& [stream, expected] : cases) {
    for (const std::string_view line_ending : {"\n", "\r\n", "\r"}) {
      expect_payloads_for_every_split(SseCodec("\n\n"), fmt::format(fmt::runtime(stream), line_ending), expected);
    }
  }
}

TEST(SseCodec, ReturnsFrameAsSoonAsItsDelimiterIsComplete) {
  for (const std::string_view stream : {"data: a\n\n", "data: a\r\n\r\n"}) {
    SseCodec codec("\n\n");
    for (std::size_t size = 1; size <= stream.size(); ++size) {
      std::string_view input = stream.substr(0, size);
      EXPECT_EQ(codec.decode_frame(input, false).has_value(), size == stream.size()) << size;
      EXPECT_EQ(input.size(), size == stream.size() ? 0 : size);
    }
  }
}

TEST(SseCodec, EncodesEventNameAndDelimiter) {
  std::string out;
  SseCodec("\n\n").encode_frame("ping", "{}", out);
  SseCodec("\r\n\r\n").encode_frame("", "[1]", out);
  EXPECT_EQ(out, "event: ping\ndata: {}\n\ndata: [1]\r\n\r\n");
}

TEST(SseCodec, EncodesMultilineJsonOnOneLine) {
  std::string out;
  SseCodec("\n\n").encode_frame("", "{\r\n\"a\":\"\\n\"\n}", out);
  EXPECT_EQ(out, "data: {  \"a\":\"\\n\" }\n\n");
}

TEST(SseCodec, KeepAliveAddsNoPayload) {
  SseCodec codec("\n\n");
  std::string keep_alive;
  codec.write_keep_alive(keep_alive);
  EXPECT_THAT(decode_chunks(codec, {"data: a\n\n", keep_alive, "data: b\n\n"}), ::testing::ElementsAre("a", "", "b"));
}

}  // namespace
}  // namespace loopcurb::wire
