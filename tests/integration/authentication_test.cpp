#include <fmt/format.h>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

constexpr const char* kKeyedTeams = R"(teams:
  a: {keys: [team-key-aaaaaaaaaaaa], agents: {x: {}}}
  b: {agents: {y: {keys: [agent-key-bbbbbbbbbbbb]}}}
)";

class Authentication : public ::testing::Test {
 protected:
  Authentication() { server.set_json_response("{}"); }

  std::string make_upstreams_config() const {
    return fmt::format(
        "upstreams:\n"
        "  openai: {{url: '{0}', api_key: upstream-key}}\n"
        "  anthropic: {{url: '{0}', api_key: upstream-key}}\n"
        "  gemini: {{url: '{0}'}}\n",
        server.get_url());
  }

  StubServer server;
};

TEST_F(Authentication, RefusesUnknownKeyOrAgent) {
  const RunningProxy proxy(make_upstreams_config() + kKeyedTeams);
  EXPECT_EQ(proxy.post("/t/a" + kChatPath, "{}", {{"Authorization", "Bearer wrong"}}).status, 401);
  EXPECT_EQ(proxy.post("/a/typo" + kChatPath, "{}", {{"X-Loopcurb-Key", "team-key-aaaaaaaaaaaa"}})
                .headers.get("X-Loopcurb-Reason"),
            "unknown_agent");
  EXPECT_EQ(server.get_request_count(), 0);
}

TEST_F(Authentication, KeyOverridesTeamAndAgentInPath) {
  const RunningProxy proxy(make_upstreams_config() + kKeyedTeams);
  proxy.post("/t/a/a/x" + kMessagesPath, "{}", {{"Authorization", "Bearer agent-key-bbbbbbbbbbbb"}});
  EXPECT_EQ(proxy.get_last_call().team, "b");
  EXPECT_EQ(proxy.get_last_call().agent, "y");
}

TEST_F(Authentication, ReplacesKeyInHeaderWithUpstreamKey) {
  const RunningProxy proxy(make_upstreams_config() + kKeyedTeams);
  proxy.post(kMessagesPath, "{}", {{"Authorization", "Bearer agent-key-bbbbbbbbbbbb"}});
  EXPECT_EQ(server.get_last_request().headers.get("x-api-key"), "upstream-key");
  EXPECT_EQ(server.get_last_request().headers.get("Authorization"), "");
}

TEST_F(Authentication, RemovesKeyFromQuery) {
  const RunningProxy proxy(make_upstreams_config() + kKeyedTeams);
  proxy.post("/gemini/v1/models/m:generateContent?key=team%2Dkey-aaaaaaaaaaaa&alt=json", "{}",
             {{"x-goog-api-key", "client-key"}});
  EXPECT_EQ(server.get_last_request().target, "/v1/models/m:generateContent?alt=json");
  EXPECT_EQ(server.get_last_request().headers.get("x-goog-api-key"), "client-key");
}

TEST_F(Authentication, RefusesUnknownTeam) {
  const RunningProxy proxy(make_upstreams_config() + "teams: {support: {}}");
  EXPECT_EQ(proxy.post("/t/suport" + kChatPath, "{}").headers.get("X-Loopcurb-Reason"), "unknown_team");
  EXPECT_EQ(proxy.post(kChatPath, "{}").headers.get("X-Loopcurb-Reason"), "unknown_team");
  EXPECT_EQ(server.get_request_count(), 0);
  EXPECT_EQ(proxy.post("/t/support" + kChatPath, "{}").status, 200);
}

TEST_F(Authentication, RefusesBrowserRequestUnlessOriginIsAllowed) {
  const RunningProxy proxy(make_upstreams_config() +
                           "allowed_origins: ['http://localhost:3000']\nteams: {support: {}}");
  EXPECT_EQ(proxy.post("/t/support" + kChatPath, "{}", {{"Origin", "https://page.example"}}).status, 403);
  RawClient foreign_host_client(proxy.get_url());
  foreign_host_client.write("GET /t/support/openai/v1/files HTTP/1.1\r\nHost: page.example:8640\r\n\r\n");
  EXPECT_TRUE(foreign_host_client.read_until("forbidden_origin"));
  EXPECT_EQ(server.get_request_count(), 0);
  EXPECT_EQ(proxy.post(kChatPath, "{}", {{"Origin", "http://localhost:3000"}, {"X-Loopcurb-Team", "support"}}).status,
            200);
  EXPECT_EQ(server.get_last_request().headers.get("Authorization"), "Bearer upstream-key");
}

}  // namespace
}  // namespace loopcurb
