#include <zlib.h>
#include <zstd.h>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

/// Compresses `chunks` as one gzip stream, flushing after each chunk.
std::vector<std::string> compress_gzip(std::vector<std::string> chunks) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY);
  for (std::string& chunk : chunks) {
    std::string out(chunk.size() + 1024, '\0');
    stream.next_in = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_in = static_cast<uInt>(chunk.size());
    stream.next_out = reinterpret_cast<Bytef*>(out.data());
    stream.avail_out = static_cast<uInt>(out.size());
    deflate(&stream, &chunk == &chunks.back() ? Z_FINISH : Z_SYNC_FLUSH);
    chunk = out.substr(0, out.size() - stream.avail_out);
  }
  deflateEnd(&stream);
  return chunks;
}

std::string compress_zstd(const std::string& text) {
  std::string out(ZSTD_compressBound(text.size()), '\0');
  out.resize(ZSTD_compress(out.data(), out.size(), text.data(), text.size(), 1));
  return out;
}

class Compression : public StubUpstreamTest {
 protected:
  Compression() : StubUpstreamTest("max_body_bytes: 3000000") {}
};

TEST_F(Compression, ParsesCompressedRequestAndForwardsItUnchanged) {
  const std::string request = make_chat_request("hi");
  EXPECT_EQ(proxy.post(kResponsesPath, compress_zstd(request), {{"Content-Encoding", "zstd"}}).status, 200);
  EXPECT_EQ(server.get_last_request().body, compress_zstd(request));
  EXPECT_EQ(proxy.get_last_call().model, "gpt-4o");
}

TEST_F(Compression, ForwardsEditedRequestUncompressed) {
  proxy.post(kChatPath, compress_gzip({make_streaming_chat_request("hi")})[0], {{"Content-Encoding", "gzip"}});
  EXPECT_THAT(server.get_last_request().body, HasSubstr("include_usage"));
  EXPECT_EQ(server.get_last_request().headers.get("Content-Encoding"), "");
}

TEST_F(Compression, RejectsRequestThatDecodesToOverMaxBodyBytes) {
  EXPECT_EQ(proxy
                .post(kChatPath, compress_zstd(make_chat_request(std::string(3'000'000, 'x'))),
                      {{"Content-Encoding", "zstd"}})
                .status,
            413);
  EXPECT_EQ(server.get_request_count(), 0);
}

TEST_F(Compression, RejectsRequestThatDoesNotMatchContentEncoding) {
  EXPECT_EQ(proxy.post(kChatPath, make_chat_request("hi"), {{"Content-Encoding", "gzip"}}).status, 400);
  EXPECT_EQ(server.get_request_count(), 0);
}

TEST_F(Compression, MetersCompressedResponseAndRelaysItUnchanged) {
  const std::string compressed = compress_gzip({R"({"usage":{"prompt_tokens":7}})"})[0];
  server.set_response({200, {{"Content-Encoding", "gzip"}}, {compressed}});
  EXPECT_EQ(proxy.post(kChatPath, make_chat_request("hi")).body, compressed);
  EXPECT_EQ(proxy.get_last_call().usage.input, 7);
}

TEST_F(Compression, MetersCompressedStreamWithoutBuffering) {
  server.set_response({200,
                       {{"Content-Type", "text/event-stream"}, {"Content-Encoding", "gzip"}},
                       compress_gzip({kTextDeltaEvent, kFinishEvent + kUsageEvent + kDoneEvent})});
  RawClient client(proxy.get_url());
  client.post(kChatPath, make_streaming_chat_request("hi"));
  ASSERT_TRUE(client.read_until(kTextDeltaEvent));
  server.release_chunk();
  ASSERT_TRUE(client.read_until(kDoneEvent));
  EXPECT_EQ(proxy.get_last_call().usage.get_total_tokens(), 11);
}

}  // namespace
}  // namespace loopcurb
