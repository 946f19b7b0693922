#include "loopcurb/wire/response_processor.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "response_cases.hpp"

namespace loopcurb::wire {
namespace {

TEST(ResponseProcessor, DetectsFramingFromEndpointAndContentType) {
  struct Case {
    std::string_view path;
    std::string_view query;
    bool stream_requested;
    std::string_view content_type;
    Framing expected;
  };
  const std::vector<Case> cases = {
      {"/chat/completions", "", true, "text/event-stream; charset=utf-8", Framing::sse},
      {"/chat/completions", "", true, "", Framing::sse},
      {"/chat/completions", "", true, "application/json", Framing::buffered},
      {"/chat/completions", "", false, "", Framing::buffered},
      {"/models/m:generateContent", "", false, "application/json", Framing::buffered},
      {"/models/m:streamGenerateContent", "", true, "application/json", Framing::json_array},
      {"/models/m:streamGenerateContent", "", true, "text/event-stream", Framing::sse},
      {"/models/m:streamGenerateContent", "alt=sse", true, "", Framing::sse},
  };
  for (const auto& [path, query, stream_requested, content_type, expected] : cases) {
    EXPECT_EQ(detect_framing(classify_endpoint("POST", path, query), stream_requested, content_type), expected)
        << path << "?" << query << " " << content_type;
  }
}

TEST(ResponseProcessor, MetersButHidesUnrequestedUsageChunk) {
  const std::string text = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}],\"usage\":{\"prompt_tokens\":1}}\n\n";
  ResponseProcessor processor({.api = Api::chat, .framing = Framing::sse, .hide_usage = true});
  std::string out;
  processor.process_chunk(text + "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7}}\n\ndata: [DONE]\n\n", out);
  EXPECT_EQ(out, text + "data: [DONE]\n\n");
  EXPECT_EQ(processor.get_response_info().usage.input, 7);
}

TEST(ResponseProcessor, FinishesAtLastEventOfEachFormat) {
  struct Case {
    Api api;
    std::string_view earlier_event;
    std::string_view last_event;
  };
  const std::vector<Case> cases = {
      {Api::chat, R"({"choices":[{"finish_reason":"stop"}]})", "[DONE]"},
      {Api::messages, R"({"type":"message_delta"})", R"({"type":"message_stop"})"},
      {Api::responses, R"({"type":"response.created","response":{}})",
       R"({"type":"response.completed","response":{}})"},
  };
  for (const auto& [api, earlier_event, last_event] : cases) {
    ResponseProcessor processor({.api = api, .framing = Framing::sse});
    std::string out;
    processor.process_chunk(fmt::format("data: {}\n\n", earlier_event), out);
    EXPECT_FALSE(processor.is_finished()) << earlier_event;
    processor.process_chunk(fmt::format("data: {}\n\n", last_event), out);
    EXPECT_TRUE(processor.is_finished()) << last_event;
  }
}

TEST(ResponseProcessor, WritesIdleKeepAliveBeforeIncompleteFrame) {
  struct Case {
    Framing framing;
    std::string first_chunk;
    std::string second_chunk;
  };
  const std::vector<Case> cases = {{Framing::sse, R"(data: {"responseId":"g)", "1\"}\n\n"},
                                   {Framing::json_array, R"([{"responseId":"g)", "1\"}"}};
  for (const auto& [framing, first_chunk, second_chunk] : cases) {
    ResponseProcessor processor({.api = Api::gemini, .framing = framing});
    std::string keep_alive;
    std::string out;
    processor.process_chunk(first_chunk, out);
    EXPECT_EQ(out, "");
    processor.write_idle_keep_alive(keep_alive);
    EXPECT_NE(keep_alive, "");
    processor.process_chunk(second_chunk, out);
    EXPECT_EQ(out, first_chunk + second_chunk);
    EXPECT_EQ(processor.get_response_info().id, "g1");
  }
}

TEST(ResponseProcessor, WritesNoOpEventWhileCallAwaitsApproval) {
  struct Case {
    Api api;
    std::string_view event;
    std::string_view expected;
  };
  const std::vector<Case> cases = {
      {Api::chat,
       R"({"id":"c1","choices":[{"delta":{"tool_calls":[{"function":{"name":"deploy"}}]},"finish_reason":"tool_calls"}]})",
       R"(data: {"id":"c1","choices":[{"index":0,"delta":{},"finish_reason":null}]})"},
      {Api::messages, R"({"type":"content_block_start","index":0,"content_block":{"type":"tool_use","name":"deploy"}})",
       "event: ping\ndata: {\"type\":\"ping\"}"},
      {Api::responses,
       R"({"type":"response.completed","response":{"status":"completed","usage":{},)"
       R"("output":[{"type":"function_call","name":"deploy"}]}})",
       "event: response.in_progress\n"
       R"(data: {"type":"response.in_progress","response":{"status":"in_progress","usage":null,"output":[]}})"},
  };
  for (const auto& [api, event, expected] : cases) {
    SampleToolFilter tool_filter;
    ResponseProcessor processor({.api = api, .framing = Framing::sse, .tool_filter = &tool_filter});
    std::string out;
    processor.process_chunk(fmt::format("data: {}\n\n", event), out);
    processor.write_keep_alive(out);
    EXPECT_EQ(out, fmt::format("{}\n\n", expected));
    EXPECT_EQ(processor.get_action(0), ToolAction::ask);
  }
}

TEST(ResponseProcessor, TruncatesArgumentsAtLimitForAuditOrFilter) {
  SampleToolFilter sample_filter;
  struct Case {
    ToolCallFilter* tool_filter;
    std::size_t max_bytes;
  };
  for (const auto& [tool_filter, max_bytes] : {Case{nullptr, 16UZ << 10U}, Case{&sample_filter, 1UZ << 20U}}) {
    for (const std::size_t size : {max_bytes, max_bytes + 1}) {
      const std::string body =
          fmt::format(R"({{"choices":[{{"message":{{"function_call":{{"name":"f","arguments":"{}"}}}}}}]}})",
                      std::string(size, 'a'));
      ResponseProcessor processor({.api = Api::chat, .tool_filter = tool_filter});
      processor.process_buffered_body(body);
      const ToolCall& call = processor.get_response_info().tool_calls.at(0);
      EXPECT_EQ(call.arguments.size(), max_bytes);
      EXPECT_EQ(call.oversized, size > max_bytes) << size;
    }
  }
}

TEST(ResponseProcessor, FailsWhenFilteredResponseHasTooManyCalls) {
  for (const std::size_t call_count : {4096UZ, 4097UZ}) {
    const std::vector<std::string_view> calls(call_count, R"({"type":"tool_use","name":"lookup"})");
    const std::string body = fmt::format(R"({{"content":[{}]}})", fmt::join(calls, ","));
    SampleToolFilter tool_filter;
    ResponseProcessor processor({.api = Api::messages, .tool_filter = &tool_filter});
    processor.process_buffered_body(body);
    EXPECT_EQ(processor.has_parse_error(), call_count > 4096) << call_count;
  }
}

TEST(ResponseProcessor, FailsWhenIncompleteFrameExceedsSizeLimit) {
  ResponseProcessor processor({.api = Api::chat, .framing = Framing::sse});
  const std::string mebibyte(1UZ << 20U, 'a');
  std::string out;
  for (int i = 0; i < 64; ++i) processor.process_chunk(mebibyte, out);
  EXPECT_FALSE(processor.has_parse_error());
  processor.process_chunk("a", out);
  EXPECT_TRUE(processor.has_parse_error());
  processor.end_stream(out);
  EXPECT_EQ(out.size(), 0);
}

}  // namespace
}  // namespace loopcurb::wire
