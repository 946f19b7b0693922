#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

class Relay : public StubUpstreamTest {};

TEST_F(Relay, ForwardsUnknownFieldsHeadersAndQueryUnchanged) {
  const std::string body =
      "{ \"z\" : 1e400, \"model\":\"claude-x\",\n\"new\":[\"\\ud83d\",123456789012345678901234567890] }";
  server.set_response({201, {{"Content-Type", "application/json"}, {"X-New", "1"}, {"X-New", "2"}}, {"{ \"a\" :1}"}});
  const net::Response response = proxy.post(kMessagesPath + "?beta=true&x[]=%20", body,
                                            {{"anthropic-beta", "a,b"}, {"x-api-key", "k"}, {"X-Loopcurb-User", "u"}});
  EXPECT_EQ(server.get_last_request().body, body);
  EXPECT_EQ(server.get_last_request().target, "/v1/messages?beta=true&x[]=%20");
  EXPECT_THAT(server.get_last_request().headers.get_lines(), HasSubstr("anthropic-beta: a,b\r\nx-api-key: k\r\n"));
  EXPECT_THAT(server.get_last_request().headers.get_lines(), Not(HasSubstr("Loopcurb")));
  EXPECT_EQ(response.status, 201);
  EXPECT_EQ(response.body, "{ \"a\" :1}");
  EXPECT_THAT(response.headers.get_lines(), HasSubstr("X-New: 1\r\nX-New: 2\r\n"));
}

TEST_F(Relay, SendsKeepAliveOnIdleStream) {
  server.set_stream_response({kTextDeltaEvent, kFinishEvent + kDoneEvent});
  RawClient client(proxy.get_url());
  client.post(kChatPath, make_streaming_chat_request("hi"));
  ASSERT_TRUE(client.read_until("\r\n1\r\n\n\r\n"));
  server.release_chunk();
  EXPECT_TRUE(client.read_until(kDoneEvent));
}

TEST_F(Relay, AbortsClientStreamWhenUpstreamStreamIsTruncated) {
  for (const bool disconnect : {true, false}) {
    server.set_stream_response({kTextDeltaEvent}, disconnect);
    RawClient client(proxy.get_url());
    client.post(kChatPath, make_streaming_chat_request("hi"));
    EXPECT_FALSE(client.read_until(kFinalChunk));
    EXPECT_THAT(client.received, HasSubstr(kTextDeltaEvent));
    EXPECT_EQ(proxy.get_last_call().outcome, CallOutcome::failed);
  }
}

TEST(EndlessStream, AbortsAtTotalTimeoutAndChargesEstimate) {
  ProxyFixture fixture("", {}, "timeouts: {total: 1s}");
  RawClient client(fixture.get_url());
  client.post(kChatPath, make_streaming_chat_request("events=300 tokens=300 pace=100"));
  EXPECT_FALSE(client.read_until(kFinalChunk));
  const CallRecord call = fixture.get_last_call();
  EXPECT_EQ(call.reason, Reason::upstream_timeout);
  EXPECT_TRUE(call.estimated);
  EXPECT_GT(call.usage.output, 0);
  EXPECT_TRUE(fixture.provider.wait_until([](const sim::ProviderStats& stats) { return stats.open_count == 0; }));
}

}  // namespace
}  // namespace loopcurb
