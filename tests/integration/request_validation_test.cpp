#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

class RequestValidation : public StubUpstreamTest {
 protected:
  RequestValidation() : StubUpstreamTest("max_body_bytes: 3000000") {}
};

TEST_F(RequestValidation, RejectsOnlyBodiesOverMaxBodyBytes) {
  EXPECT_EQ(proxy.post(kChatPath, make_chat_request(std::string(2'500'000, 'x'))).status, 200);
  const net::Response response = proxy.post(kMessagesPath, make_chat_request(std::string(3'000'000, 'x')));
  EXPECT_EQ(response.status, 413);
  EXPECT_EQ(Json::parse(response.body)["error"]["type"], "request_too_large");
}

TEST_F(RequestValidation, RejectsInvalidRequestBodyWithoutForwarding) {
  for (const auto& [body, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"model":"a","messages":[{"content":"\q"}]})", "invalid escape"},
           {R"({"model":"a","unread":[1,]})", "not valid JSON"},
           {"", "not valid JSON"},
           {"[]", "must be a JSON object"},
           {R"({"model":"a","mod\u0065l":"b"})", "duplicate key"},
           {R"({"max_tokens":1,"max_tokens":9999})", "duplicate key"},
           {R"({"model":"a","Model":"b"})", "lowercase"},
           {R"({"n":"9"})", "must be a number"}}) {
    const net::Response response = proxy.post(kChatPath, body);
    EXPECT_EQ(response.status, 400) << body;
    EXPECT_THAT(Json::parse(response.body)["error"]["message"].get<std::string>(), HasSubstr(cause));
  }
  EXPECT_EQ(server.get_request_count(), 0);
}

TEST_F(RequestValidation, RejectsGeminiKeyInBothSpellings) {
  EXPECT_EQ(
      Json::parse(proxy.post("/gemini/v1/models/m:generateContent", R"({"generationConfig":{},"generation_config":{}})")
                      .body)["error"]["code"],
      400);
  EXPECT_EQ(server.get_request_count(), 0);
}

TEST_F(RequestValidation, RejectsAmbiguousBodyFraming) {
  RawClient client(proxy.get_url());
  client.post(kChatPath, "0\r\n\r\n", "Transfer-Encoding: chunked\r\n");
  EXPECT_TRUE(client.read_until("ambiguous")) << client.received;
  EXPECT_EQ(server.get_request_count(), 0);
}

TEST_F(RequestValidation, RejectsUnknownUpstream) {
  EXPECT_EQ(proxy.post("/opnai/v1/chat/completions", "{}").headers.get("X-Loopcurb-Reason"), "unknown_upstream");
  EXPECT_EQ(server.get_request_count(), 0);
}

TEST_F(RequestValidation, RejectsWebSocketUpgrade) {
  EXPECT_EQ(proxy.send("GET", kResponsesPath, {{"Upgrade", "websocket"}}).status, 426);
  EXPECT_EQ(server.get_request_count(), 0);
}

}  // namespace
}  // namespace loopcurb
