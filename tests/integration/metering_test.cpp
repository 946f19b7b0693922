#include <fmt/format.h>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

class Metering : public StubUpstreamTest {
 protected:
  /// Calls `model` at `path`, has the stub return `response_body`, and returns the call's record.
  CallRecord meter_response(const std::string& path, const std::string& model, const std::string& response_body) {
    response_body.starts_with("data:") ? server.set_stream_response({response_body})
                                       : server.set_json_response(response_body);
    EXPECT_EQ(proxy.post(path, fmt::format(R"({{"model":"{}","max_tokens":2000}})", model)).body, response_body);
    return proxy.get_last_call();
  }
};

TEST_F(Metering, ChargesCacheWritesOnceAtRateForTtl) {
  EXPECT_EQ(format_usd(meter_response(
                           kMessagesPath, "claude-3-7-sonnet-latest",
                           R"({"usage":{"input_tokens":3,"cache_creation_input_tokens":12304,"output_tokens":550}})")
                           .cost),
            "0.054399");
  EXPECT_EQ(
      format_usd(meter_response(kMessagesPath, "claude-sonnet-5-6",
                                R"({"usage":{"input_tokens":0,"output_tokens":0,"cache_creation_input_tokens":3000,
      "cache_creation":{"ephemeral_5m_input_tokens":2000,"ephemeral_1h_input_tokens":1000}}})")
                     .cost),
      "0.009");
  EXPECT_EQ(format_usd(
                meter_response(kMessagesPath, "claude-haiku-5-5",
                               R"({"usage":{"input_tokens":0,"cache_creation_input_tokens":200000,"output_tokens":0}})")
                    .cost),
            "0.125");
  EXPECT_EQ(format_usd(meter_response(kResponsesPath, "gpt-6.2-sol",
                                      R"({"usage":{"input_tokens":3000,"output_tokens":0,
      "input_tokens_details":{"cache_write_tokens":3000,"cache_write_tokens_details":{"ttl_30m_tokens":2000,"ttl_12h_tokens":1000}}}})")
                           .cost),
            "0.01");
}

TEST_F(Metering, ChargesGeminiInputRateOnlyForUncachedTokens) {
  const CallRecord call =
      meter_response("/gemini/v1/models/gemini-2.5-flash:generateContent", "",
                     R"({"usageMetadata":{"promptTokenCount":262960,"cachedContentTokenCount":257955}})");
  EXPECT_EQ(call.cost, 5005 * 300 + 257955 * 30);
  EXPECT_EQ(proxy.get_metric("loopcurb_tokens_total", R"(kind="input")"), 5005);
}

TEST_F(Metering, CountsRepeatedStreamUsageOnce) {
  const CallRecord call = meter_response(
      kMessagesPath, "claude-sonnet-5-6",
      R"(data: {"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":100,"output_tokens":1}}})"
      "\n\n"
      R"(data: {"type":"message_delta","delta":{},"usage":{"input_tokens":null,"cache_read_input_tokens":100,"output_tokens":7}})"
      "\n\n"
      R"(data: {"type":"message_stop"})"
      "\n\n");
  EXPECT_EQ(call.usage, (Usage{.input = 105, .cache_read = 100, .output = 7}));
}

TEST_F(Metering, PricesEachIterationByItsOwnModel) {
  const CallRecord call =
      meter_response(kMessagesPath, "claude-opus-5-6",
                     R"({"model":"claude-sonnet-5-6","usage":{"input_tokens":1000,"output_tokens":100,"iterations":[
      {"type":"compaction","input_tokens":5000,"output_tokens":0},
      {"type":"message","model":"claude-opus-5-6","input_tokens":1000,"output_tokens":50},
      {"type":"fallback_message","model":"claude-sonnet-5-6","input_tokens":1000,"output_tokens":100}]}})");
  EXPECT_EQ(call.usage.input, 7000);
  EXPECT_EQ(format_usd(call.cost), "0.018");
}

TEST_F(Metering, ChargesHostedToolFees) {
  EXPECT_EQ(
      format_usd(meter_response(
                     kMessagesPath, "claude-sonnet-5-6",
                     R"({"usage":{"input_tokens":0,"output_tokens":0,"server_tool_use":{"web_search_requests":3}}})")
                     .cost),
      "0.03");
  EXPECT_EQ(
      format_usd(meter_response(
                     kResponsesPath, "gpt-5.5",
                     R"({"output":[{"type":"web_search_call"},{"type":"web_search_call"},{"type":"file_search_call"}],
      "tool_usage":{"web_search":{"num_requests":1}},"usage":{"input_tokens":0,"output_tokens":0}})")
                     .cost),
      "0.0125");
}

TEST_F(Metering, ChargesReportedServiceTier) {
  EXPECT_EQ(
      format_usd(meter_response(kChatPath, "gpt-5.5",
                                R"({"service_tier":"priority","usage":{"prompt_tokens":1000,"completion_tokens":0}})")
                     .cost),
      "0.0125");
}

TEST_F(Metering, ChargesCostThatProviderReports) {
  const CallRecord grok = meter_response(
      "/xai/v1/chat/completions", "grok-4",
      R"({"usage":{"prompt_tokens":5,"completion_tokens":2,"total_tokens":17,"cost_in_usd_ticks":120000000}})");
  EXPECT_EQ(grok.usage.output, 12);
  EXPECT_EQ(format_usd(grok.cost), "0.012");
  EXPECT_EQ(
      format_usd(
          meter_response(
              "/openrouter/api/v1/chat/completions", "any/model",
              R"({"usage":{"prompt_tokens":5,"cost":0.001,"is_byok":true,"cost_details":{"upstream_inference_cost":0.02}}})")
              .cost),
      "0.021");
}

TEST_F(Metering, RequestsChatStreamUsageAndStripsItFromResponse) {
  server.set_stream_response({kTextDeltaEvent + kFinishEvent + kUsageEvent + kDoneEvent});
  EXPECT_EQ(proxy.post(kChatPath, make_streaming_chat_request("hi")).body, kTextDeltaEvent + kFinishEvent + kDoneEvent);
  EXPECT_THAT(server.get_last_request().body, EndsWith(R"(],"stream_options":{"include_usage":true}})"));
  EXPECT_EQ(proxy.get_last_call().usage.get_total_tokens(), 11);
}

TEST_F(Metering, RelaysChatStreamUsageThatClientRequested) {
  server.set_stream_response({kTextDeltaEvent + kFinishEvent + kUsageEvent + kDoneEvent});
  EXPECT_THAT(
      proxy.post(kChatPath, make_chat_request("hi", R"("stream":true,"stream_options":{"include_usage":true},)")).body,
      HasSubstr(kUsageEvent));
}

TEST_F(Metering, MetersGeminiJsonArrayStream) {
  const std::string stream =
      R"([{"candidates":[{"content":{"parts":[{"text":"a}\"b"}]}}]})"
      ",\r\n"
      R"({"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":4,"candidatesTokenCount":2}}])";
  EXPECT_EQ(
      meter_response("/gemini/v1/models/gemini-2.5-flash:streamGenerateContent", "", stream).usage.get_total_tokens(),
      6);
}

TEST_F(Metering, ChargesReceivedDeltasOnClientDisconnect) {
  std::string deltas;
  for (int i = 0; i < 799; ++i) deltas += kTextDeltaEvent;
  server.set_stream_response({deltas + R"(data: {"choices":[{"delta":{"content":"last"}}]})"
                                       "\n\n",
                              kDoneEvent});
  RawClient client(proxy.get_url());
  client.post(kChatPath, make_streaming_chat_request("hi"));
  ASSERT_TRUE(client.read_until("last"));
  client.close();
  EXPECT_TRUE(wait_until([this] { return server.get_disconnect_count() == 1; }));
  const std::vector<CallRecord> calls = proxy.get_calls();
  ASSERT_EQ(calls.size(), 1);
  EXPECT_TRUE(calls[0].estimated);
  EXPECT_GT(calls[0].usage.input, 0);
  EXPECT_EQ(calls[0].usage.output, 800);
}

TEST(EstimatedCharges, LedgerExceedsBilledCostByAtMostTenPercent) {
  ProxyFixture fixture("", {}, "timeouts: {idle: 1s}");
  const std::string prompt = std::string(400, 'p') + " events=200 ";
  for (const char* ending : {"", "cut=150", "stall=150"})
    fixture.run_concurrent_agents(4, {.stream = true, .model = "gpt-4o"}, prompt + ending);
  ASSERT_TRUE(fixture.provider.wait_until([](const sim::ProviderStats& stats) { return stats.open_count == 0; }));
  EXPECT_EQ(fixture.get_metric("loopcurb_estimated_calls_total"), 8);
  EXPECT_NEAR(to_usd(fixture.get_total_cost()), to_usd(fixture.provider.get_billed_cost()) * 1.05,
              to_usd(fixture.provider.get_billed_cost()) * 0.05);
}

}  // namespace
}  // namespace loopcurb
