#include "loopcurb/net/decoder.hpp"

#include <brotli/encode.h>
#include <gtest/gtest.h>
#include <zlib.h>
#include <zstd.h>

namespace loopcurb::net {
namespace {

std::string compress_with_zlib(std::string text, int window_bits) {
  std::string out(text.size() + 1000, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(text.data()),
                  .avail_in = static_cast<uInt>(text.size()),
                  .next_out = reinterpret_cast<Bytef*>(out.data()),
                  .avail_out = static_cast<uInt>(out.size())};
  deflateInit2(&stream, 6, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::string encode_text(std::string_view encoding, const std::string& text) {
  if (encoding == "gzip") return compress_with_zlib(text, MAX_WBITS + 16);
  if (encoding.starts_with("deflate")) return compress_with_zlib(text, encoding == "deflate" ? MAX_WBITS : -MAX_WBITS);
  std::string out(text.size() + 1000, '\0');
  std::size_t size = out.size();
  if (encoding == "zstd") {
    size = ZSTD_compress(out.data(), size, text.data(), text.size(), 3);
  } else {
    BrotliEncoderCompress(4, 22, BROTLI_MODE_TEXT, text.size(), reinterpret_cast<const std::uint8_t*>(text.data()),
                          &size, reinterpret_cast<std::uint8_t*>(out.data()));
  }
  return out.substr(0, size);
}

class DecoderTest : public testing::TestWithParam<std::string_view> {
 protected:
  std::unique_ptr<Decoder> decoder = Decoder::make(GetParam().substr(0, GetParam().find('_')));
  std::string text = std::string(131'072 - 3, 'a') + "end";
  std::string input = encode_text(GetParam(), text);
  std::string output;
};

TEST_P(DecoderTest, DecodesInputInOneChunk) {
  EXPECT_TRUE(decoder->feed(input, output, text.size()));
  EXPECT_TRUE(decoder->is_complete());
  EXPECT_TRUE(output == text);
}

TEST_P(DecoderTest, IsCompleteOnlyAfterLastByte) {
  for (const char byte : input) {
    ASSERT_FALSE(decoder->is_complete());
    ASSERT_TRUE(decoder->feed({&byte, 1}, output, text.size()));
  }
  EXPECT_TRUE(decoder->is_complete());
  EXPECT_TRUE(output == text);
}

TEST_P(DecoderTest, FailsWhenOutputExceedsMaxBytes) {
  EXPECT_EQ(decoder->feed(input, output, text.size() - 1), std::unexpected(DecodeError::too_large));
  EXPECT_LT(output.size(), text.size());
}

TEST_P(DecoderTest, RejectsTrailingData) {
  EXPECT_EQ(decoder->feed(input + "something else", output, 1'000'000), std::unexpected(DecodeError::corrupt));
}

INSTANTIATE_TEST_SUITE_P(Encodings, DecoderTest, testing::Values("gzip", "deflate", "deflate_raw", "br", "zstd"),
                         [](const auto& test) { return std::string(test.param); });

TEST(Decoder, ConcatenatesMultipleMembers) {
  for (const char* encoding : {"gzip", "zstd"}) {
    std::string output;
    EXPECT_TRUE(
        Decoder::make(encoding)->feed(encode_text(encoding, "one") + encode_text(encoding, "two"), output, 100));
    EXPECT_EQ(output, "onetwo");
  }
}

TEST(Decoder, ReturnsNullForUnknownEncoding) { EXPECT_EQ(Decoder::make("gzip, br"), nullptr); }

}  // namespace
}  // namespace loopcurb::net
