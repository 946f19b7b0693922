#include "loopcurb/wire/local_response.hpp"

#include <gmock/gmock.h>

#include <vector>

#include "loopcurb/wire/response_processor.hpp"

namespace loopcurb::wire {
namespace {

TEST(LocalResponse, SeparatesDigitsInRefusalOnlyForOpencode) {
  const Refusal refusal{Reason::budget, "team room-503"};
  const ClientType opencode = detect_client({{"x-opencode-session-id", "ses_1"}});
  EXPECT_THAT(build_refusal_response(Api::messages, opencode, refusal).body,
              ::testing::HasSubstr("team room-5\u20600\u20603"));
  EXPECT_THAT(build_refusal_response(Api::messages, ClientType::other, refusal).body,
              ::testing::HasSubstr("team room-503"));
}

TEST(LocalResponse, SendsLimitRefusalToCodexAsPlainText400) {
  const ClientType codex = detect_client({{"user-agent", "codex_cli_rs/1"}});
  const LocalResponse response = build_refusal_response(Api::responses, codex, {Reason::budget, "spent"});
  EXPECT_EQ(response.status, 400);
  EXPECT_EQ(response.content_type, "text/plain; charset=utf-8");
  EXPECT_EQ(response.body, "loopcurb: spent");
}

TEST(LocalResponse, BuildsCompleteSyntheticResponseInEachFormatAndFraming) {
  struct Case {
    std::string_view path;
    std::string_view query;
    bool stream;
    Framing expected_framing;
    std::string_view expected_id;
  };
  const std::vector<Case> cases = {
      {"/chat/completions", "", false, Framing::buffered, "chatcmpl_loopcurb00000000000000ab"},
      {"/chat/completions", "", true, Framing::sse, "chatcmpl_loopcurb00000000000000ab"},
      {"/messages", "", false, Framing::buffered, "msg_loopcurb00000000000000ab"},
      {"/messages", "", true, Framing::sse, "msg_loopcurb00000000000000ab"},
      {"/responses", "", false, Framing::buffered, "resp_loopcurb00000000000000ab"},
      {"/responses", "", true, Framing::sse, "resp_loopcurb00000000000000ab"},
      {"/models/m:generateContent", "", false, Framing::buffered, "_loopcurb00000000000000ab"},
      {"/models/m:streamGenerateContent", "alt=sse", true, Framing::sse, "_loopcurb00000000000000ab"},
      {"/models/m:streamGenerateContent", "", true, Framing::json_array, "_loopcurb00000000000000ab"},
  };
  for (const auto& [path, query, stream, expected_framing, expected_id] : cases) {
    const Endpoint endpoint = classify_endpoint("POST", path, query);
    RequestInfo request_info;
    request_info.api = endpoint.api;
    request_info.model = "m";
    request_info.stream = stream;
    const LocalResponse response = build_synthetic_response(endpoint, request_info, "Stopped.", 0xAB, Time{});
    SCOPED_TRACE(response.body);
    EXPECT_EQ(response.content_type, expected_framing == Framing::sse ? "text/event-stream" : "application/json");
    EXPECT_EQ(response.body.starts_with('[') && response.body.ends_with(']'), expected_framing == Framing::json_array);

    ResponseProcessor processor({.api = endpoint.api, .framing = expected_framing});
    std::string out;
    stream ? processor.process_chunk(response.body, out) : processor.process_buffered_body(response.body);
    const ResponseInfo& info = processor.get_response_info();
    EXPECT_EQ(info.id, expected_id);
    EXPECT_EQ(info.model, "m");
    EXPECT_EQ(info.output_bytes, std::ssize(std::string_view("Stopped.")));
    EXPECT_EQ(info.usage, Usage{});
    EXPECT_TRUE(info.complete);
  }
}

TEST(LocalResponse, MakesIdThatMatchesSyntheticResponse) {
  EXPECT_EQ(make_synthetic_response_id(Api::messages, 0xAB), "msg_loopcurb00000000000000ab");
  EXPECT_EQ(make_synthetic_response_id(Api::responses, 0xAB), "resp_loopcurb00000000000000ab");
}

}  // namespace
}  // namespace loopcurb::wire
