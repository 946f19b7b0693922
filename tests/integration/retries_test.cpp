#include <fmt/format.h>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

TEST(Retries, RetriesOnlyUnbilledFailures) {
  for (const auto& [directives, attempts] : std::vector<std::pair<std::string, int>>{
           {"status=503", 3}, {"status=529", 3}, {"status=500", 1}, {"cut=0", 1}}) {
    ProxyFixture fixture;
    const net::Response response = fixture.post(kChatPath, make_chat_request(directives));
    EXPECT_EQ(fixture.provider.get_stats().request_count, attempts) << directives;
    EXPECT_EQ(response.headers.get("x-should-retry"), attempts > 1 ? "false" : "");
    EXPECT_EQ(fixture.get_last_call().retries, attempts - 1);
  }
}

TEST(Retries, DoesNotRetryProviderSpendLimit) {
  ProxyFixture fixture("", {.script = [](const sim::Request&) {
                         return sim::ResponsePlan{.status = 429, .error_code = "project_spend_limit_exceeded"};
                       }});
  EXPECT_EQ(fixture.post(kChatPath, make_chat_request("hi")).status, 429);
  EXPECT_EQ(fixture.provider.get_stats().request_count, 1);
}

TEST(Retries, ResendsWithoutRejectedEdit) {
  StubServer server;
  const RunningProxy proxy(fmt::format("upstreams: {{azure: {{url: '{}'}}}}", server.get_url()));
  server.set_response({.status = 400, .chunks = {R"({"error":{"message":"Unknown parameter: 'stream_options'."}})"}});
  proxy.post("/azure/openai/deployments/d/chat/completions", make_streaming_chat_request("hi"));
  EXPECT_EQ(server.get_request_count(), 2);
  EXPECT_EQ(server.get_last_request().body, make_streaming_chat_request("hi"));
}

TEST(Fallback, StripsCredentialsForFallbackHost) {
  StubServer primary;
  StubServer fallback;
  const RunningProxy proxy(fmt::format(
      "upstreams: {{openai: {{url: '{}', retries: 0, fallback: secondary}}, secondary: {{url: '{}/base'}}}}",
      primary.get_url(), fallback.get_url()));
  primary.set_response({.status = 503, .chunks = {"{}"}});
  fallback.set_json_response(R"({"usage":{"prompt_tokens":1000}})");
  const net::Response response =
      proxy.post(kChatPath + "?key=secret", make_chat_request("hi"),
                 {{"Authorization", "Bearer secret"}, {"cf-aig-authorization", "secret"}, {"Cookie", "secret"}});
  EXPECT_EQ(response.status, 200);
  EXPECT_EQ(primary.get_last_request().headers.get("Authorization"), "Bearer secret");
  EXPECT_EQ(fallback.get_last_request().target, "/base/v1/chat/completions");
  EXPECT_THAT(fallback.get_last_request().headers.get_lines(), Not(HasSubstr("secret")));
}

TEST(Fallback, UsesFallbackDuringLongRetryAfter) {
  StubServer primary;
  StubServer fallback;
  const RunningProxy proxy(
      fmt::format("upstreams: {{openai: {{url: '{}', fallback: secondary}}, secondary: {{url: '{}'}}}}",
                  primary.get_url(), fallback.get_url()));
  primary.set_response({429, {{"Retry-After", "60"}}, {"{}"}});
  fallback.set_json_response("{}");
  for (int i = 0; i < 3; ++i) EXPECT_EQ(proxy.post(kChatPath, make_chat_request("hi")).status, 200);
  EXPECT_EQ(primary.get_request_count(), 1);
}

}  // namespace
}  // namespace loopcurb
