#include <fmt/format.h>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

/// The upstreams `plain` and `custom` are the same provider at one stub server; only `custom` has overrides.
class ProfileOverrides : public ::testing::Test {
 protected:
  ProfileOverrides() {
    server.set_json_response(R"({"usage":{"prompt_tokens":1000,"completion_tokens":0,"cost":0.5}})");
  }

  StubServer::Request send_chat_request(std::string_view upstream_name, std::string_view extra_members = {}) {
    const std::string target = fmt::format("/{}/v1/chat/completions", upstream_name);
    EXPECT_EQ(proxy.post(target, make_chat_request("hi", extra_members)).status, 200);
    return server.get_last_request();
  }

  StubServer server;
  RunningProxy proxy{fmt::format(R"(
defaults: {{call: {{max_output_tokens: 2000}}}}
upstreams:
  plain: {{url: '{0}', provider: openai, api_key: held-key}}
  custom:
    url: '{0}'
    provider: openai
    api_key: held-key
    profile:
      auth_style: azure
      chat_cap_field: max_tokens
      reports_stream_usage: true
      reports_cost: false
)",
                                 server.get_url())};
};

TEST_F(ProfileOverrides, AuthStyleSelectsCredentialHeader) {
  EXPECT_EQ(send_chat_request("plain").headers.get("Authorization"), "Bearer held-key");
  const StubServer::Request request = send_chat_request("custom");
  EXPECT_EQ(request.headers.get("api-key"), "held-key");
  EXPECT_EQ(request.headers.get("Authorization"), "");
}

TEST_F(ProfileOverrides, ChatCapFieldSelectsFieldOfOutputCap) {
  EXPECT_THAT(send_chat_request("plain").body, HasSubstr(R"("max_completion_tokens":2000)"));
  EXPECT_THAT(send_chat_request("custom").body,
              ::testing::AllOf(HasSubstr(R"("max_tokens":2000)"), Not(HasSubstr("max_completion_tokens"))));
}

TEST_F(ProfileOverrides, ReportsStreamUsageSuppressesIncludeUsage) {
  server.set_stream_response({"data: [DONE]\n\n"});
  EXPECT_THAT(send_chat_request("plain", R"("stream":true,)").body, HasSubstr(R"("include_usage":true)"));
  EXPECT_THAT(send_chat_request("custom", R"("stream":true,)").body, Not(HasSubstr("include_usage")));
}

TEST_F(ProfileOverrides, ReportsCostSelectsStatedOrComputedCost) {
  send_chat_request("plain");
  EXPECT_EQ(format_usd(proxy.get_last_call().cost), "0.5");
  send_chat_request("custom");
  EXPECT_EQ(format_usd(proxy.get_last_call().cost), "0.0025");
}

TEST_F(ProfileOverrides, ModelCapabilitiesReachRequestEdits) {
  ASSERT_TRUE(proxy.reload(fmt::format(
      "defaults: {{call: {{max_output_tokens: 2000}}}}\nupstreams: {{azure: {{url: '{}'}}}}", server.get_url())));
  EXPECT_THAT(send_chat_request("azure").body, HasSubstr(R"("max_completion_tokens":2000)"));
  proxy.post("/azure/v1/chat/completions", R"({"model":"mistral-large","messages":[]})");
  EXPECT_THAT(server.get_last_request().body, HasSubstr(R"("max_tokens":2000)"));
}

}  // namespace
}  // namespace loopcurb
