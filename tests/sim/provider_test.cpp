#include <gmock/gmock.h>

#include <atomic>

#include "json.hpp"
#include "loopcurb/net/client.hpp"
#include "loopcurb/sim/agent.hpp"
#include "loopcurb/sim/provider.hpp"

namespace loopcurb::sim {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

net::Response send_request(const Provider& provider, const std::string& method, const std::string& path,
                           const std::string& body = {}) {
  return net::fetch_blocking(net::Origin::make({.url = provider.get_url()}).value(), method, path, {}, body).value();
}

class StrictProvider : public testing::Test {
 protected:
  Json post(const std::string& path, const Json& body) {
    return Json::parse(send_request(provider, "POST", path, dump_json(body)).body);
  }

  /// Returns the error message, or an empty string if the request is accepted.
  std::string get_validation_error(const std::string& path, const Json& body) {
    return get_string(post(path, body), "error", "message");
  }

  /// Runs a one-step tool loop and returns its second request, which contains the tool result.
  Request record_second_request(Format format, bool provider_history = false) {
    Agent({.url = provider.get_url(),
           .format = format,
           .provider_history = provider_history,
           .system = "Be brief.",
           .thinking = true})
        .run_turn("steps=1");
    return provider.get_requests().back();
  }

  std::string get_error_after_patch(const Request& request, std::string_view patch) {
    return get_validation_error(request.target, Json::parse(request.body).patch(Json::array({Json::parse(patch)})));
  }

  /// Returns a Messages request with a 2,000-token system prompt and a message of `block_count` blocks, the last of
  /// which has a cache marker.
  static Json make_marked_request(int block_count, const std::string& ttl = "5m") {
    Json content;
    for (int i = 0; i < block_count; ++i) content.push_back({{"type", "text"}, {"text", "four"}});
    content.back()["cache_control"] = {{"type", "ephemeral"}, {"ttl", ttl}};
    return {{"model", "claude-sonnet-4-6"},
            {"max_tokens", 100},
            {"system", Json::array({{{"type", "text"}, {"text", std::string(7988, 's')}}})},
            {"messages", Json::array({{{"role", "user"}, {"content", content}}})}};
  }

  std::pair<int, int> get_cache_tokens(const Json& body) {
    const Json usage = post("/v1/messages", body).at("usage");
    return {usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]};
  }

  std::atomic<Duration> elapsed{};
  Provider provider{ProviderOptions{.clock = [this] { return Time() + elapsed.load(); }}};
};

TEST_F(StrictProvider, RejectsUnpairedToolCallOrResult) {
  const std::array<std::tuple<Format, std::string, std::string>, 4> cases{{
      {Format::chat, "/messages/2", "/messages/3"},
      {Format::responses, "/input/2", "/input/3"},
      {Format::anthropic, "/messages/1", "/messages/2"},
      {Format::gemini, "/contents/1", "/contents/2"},
  }};
  for (const auto& [format, call, result] : cases) {
    const Request request = record_second_request(format);
    EXPECT_EQ(get_validation_error(request.target, Json::parse(request.body)), "");
    EXPECT_NE(get_error_after_patch(request, R"({"op":"remove","path":")" + call + "\"}"), "") << get_enum_name(format);
    EXPECT_NE(get_error_after_patch(request, R"({"op":"remove","path":")" + result + "\"}"), "")
        << get_enum_name(format);
  }
  EXPECT_EQ(provider.get_stats().invalid_count, 8);
}

TEST_F(StrictProvider, BindsThinkingSignatureToPrecedingTextNotEncoding) {
  const Request request = record_second_request(Format::anthropic);
  EXPECT_THAT(get_error_after_patch(request, R"({"op":"add","path":"/system","value":"Be long."})"),
              HasSubstr("signature"));
  EXPECT_EQ(get_error_after_patch(request, R"({"op":"add","path":"/system","value":[
                {"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}}]})"),
            "");
}

TEST_F(StrictProvider, RejectsCacheMarkerOnThinkingBlock) {
  const Request request = record_second_request(Format::anthropic);
  EXPECT_THAT(get_error_after_patch(request, R"({"op":"add","path":"/messages/1/content/0/cache_control","value":{}})"),
              HasSubstr("thinking block"));
}

TEST_F(StrictProvider, RejectsThinkingBudgetThatReachesMaxTokens) {
  const Request request = record_second_request(Format::anthropic);
  EXPECT_THAT(get_error_after_patch(
                  request, R"({"op":"add","path":"/thinking","value":{"type":"enabled","budget_tokens":4096}})"),
              HasSubstr("budget_tokens"));
}

TEST_F(StrictProvider, ContinuesThreadOnlyOnceFromKnownMessage) {
  const Request request = record_second_request(Format::anthropic, true);
  EXPECT_THAT(get_validation_error(request.target, Json::parse(request.body)), HasSubstr("continued already"));
  EXPECT_THAT(get_error_after_patch(request, R"({"op":"add","path":"/thread/previous_message_id","value":"msg_1"})"),
              HasSubstr("No thread"));
}

TEST_F(StrictProvider, RejectsSystemPromptWhenContinuingThread) {
  const Request request = record_second_request(Format::anthropic, true);
  EXPECT_THAT(get_error_after_patch(request, R"({"op":"add","path":"/system","value":"x"})"),
              HasSubstr("come from the thread"));
}

TEST_F(StrictProvider, ValidatesPreviousResponseId) {
  const Request chained = record_second_request(Format::responses, true);
  EXPECT_THAT(get_error_after_patch(chained, R"({"op":"add","path":"/previous_response_id","value":"resp_1"})"),
              HasSubstr("not found"));
  EXPECT_THAT(get_error_after_patch(chained, R"({"op":"add","path":"/input","value":"next"})"),
              HasSubstr("No tool output"));
}

TEST_F(StrictProvider, ValidatesStoredItemIds) {
  const Request full_history = record_second_request(Format::responses);
  EXPECT_THAT(get_error_after_patch(full_history, R"({"op":"add","path":"/input/2/id","value":"fc_1"})"),
              HasSubstr("not found"));
  EXPECT_THAT(get_error_after_patch(full_history, R"({"op":"remove","path":"/input/2"})"), HasSubstr("following item"));
  Json with_reference = Json::parse(full_history.body);
  with_reference["input"][2] = {{"type", "item_reference"}, {"id", with_reference["input"][2]["id"]}};
  EXPECT_EQ(get_validation_error(full_history.target, with_reference), "");
}

TEST_F(StrictProvider, RejectsConversationWithUnansweredToolCall) {
  Json body = Json::parse(make_first_request({.format = Format::responses}, "steps=1").body);
  body["conversation"] = post("/v1/conversations", Json::object())["id"];
  EXPECT_EQ(get_validation_error("/v1/responses", body), "");
  EXPECT_THAT(get_validation_error("/v1/responses", body), HasSubstr("No tool output"));
}

TEST_F(StrictProvider, ReportsBackgroundUsageOnlyAfterCompletion) {
  const Json queued = post("/v1/responses", {{"model", "m"}, {"input", "delay=5000"}, {"background", true}});
  const auto poll = [&] {
    return Json::parse(send_request(provider, "GET", "/v1/responses/" + get_string(queued, "id")).body);
  };
  EXPECT_EQ(queued["status"], "queued");
  EXPECT_TRUE(poll()["usage"].is_null());
  elapsed = 5s;
  EXPECT_EQ(poll()["usage"]["output_tokens"], provider.get_stats().usage.output);
  EXPECT_EQ(provider.get_stats().billed_count, 1);
}

TEST_F(StrictProvider, RequiresGeminiThoughtSignature) {
  EXPECT_THAT(get_error_after_patch(record_second_request(Format::gemini),
                                    R"({"op":"remove","path":"/contents/1/parts/1/thoughtSignature"})"),
              HasSubstr("thought_signature"));
}

TEST_F(StrictProvider, IncludesChatStreamUsageOnlyWhenRequested) {
  EXPECT_THAT(Agent({.url = provider.get_url(), .stream = true}).run_turn("hi").body,
              testing::AllOf(HasSubstr("[DONE]"), Not(HasSubstr("usage"))));
  Agent with_usage(
      {.url = provider.get_url(), .stream = true, .extra_body = R"({"stream_options":{"include_usage":true}})"});
  EXPECT_THAT(with_usage.run_turn("hi").body, HasSubstr("prompt_tokens"));
}

TEST_F(StrictProvider, CacheReadsLookBackTwentyPositions) {
  EXPECT_EQ(get_cache_tokens(make_marked_request(1)), std::pair(0, 2004));
  EXPECT_EQ(get_cache_tokens(make_marked_request(21)), std::pair(0, 2084));
  EXPECT_EQ(get_cache_tokens(make_marked_request(40)), std::pair(2084, 76));
}

TEST_F(StrictProvider, CacheEntriesExpireUnlessRead) {
  get_cache_tokens(make_marked_request(1));
  for (const auto& [time, expected_read] : {std::pair(4min, 2004), std::pair(8min, 2004), std::pair(14min, 0)}) {
    elapsed = time;
    EXPECT_EQ(get_cache_tokens(make_marked_request(1)).first, expected_read);
  }
}

TEST_F(StrictProvider, ToolChoiceInvalidatesOnlyCachedMessages) {
  Json body = make_marked_request(1);
  body["system"][0]["cache_control"] = {{"type", "ephemeral"}};
  get_cache_tokens(body);
  body["tool_choice"] = {{"type", "none"}};
  EXPECT_EQ(get_cache_tokens(body), std::pair(2000, 4));
}

TEST_F(StrictProvider, DoesNotCacheShortPrefix) {
  Json body = make_marked_request(1);
  body.erase("system");
  EXPECT_EQ(get_cache_tokens(body), std::pair(0, 0));
}

TEST_F(StrictProvider, ValidatesCacheMarkerCountAndOrder) {
  Json body = make_marked_request(5, "1h");
  body["cache_control"] = {{"type", "ephemeral"}};
  EXPECT_THAT(get_validation_error("/v1/messages", body), HasSubstr("differs"));
  body.erase("cache_control");
  body["system"][0]["cache_control"] = {{"type", "ephemeral"}};
  EXPECT_THAT(get_validation_error("/v1/messages", body), HasSubstr("must not come after"));
  for (Json& block : body["messages"][0]["content"]) block["cache_control"] = {{"type", "ephemeral"}};
  EXPECT_THAT(get_validation_error("/v1/messages", body), HasSubstr("At most 4"));
}

TEST_F(StrictProvider, CachesOpenAiPromptsAutomatically) {
  Agent({.url = provider.get_url(), .system = std::string(8000, 's')}).run_turn("steps=1");
  const Usage usage = provider.get_stats().usage;
  EXPECT_GT(usage.cache_read, 2000);
  EXPECT_EQ(usage.cache_read + usage.cache_write, usage.input);
}

TEST_F(StrictProvider, BillsEmbeddings) {
  EXPECT_EQ(post("/v1/embeddings", {{"model", "m"}, {"input", {"four", "and more"}}})["data"].size(), 2);
  EXPECT_EQ(provider.get_billed_cost(), 3 * 2'000);
}

TEST(LimitedProvider, ReturnsRetryAfterWhenBucketIsEmpty) {
  const Provider provider({.rate_limit = {.requests_per_minute = 1}});
  Agent agent({.url = provider.get_url()});
  EXPECT_EQ(agent.run_turn("one").get_header("x-ratelimit-remaining-requests"), "0");
  const Turn refused = agent.run_turn("two");
  EXPECT_EQ(refused.status, 429);
  EXPECT_NE(refused.get_header("retry-after"), "");
  EXPECT_EQ(provider.get_stats().rate_limited_count, 1);
}

TEST(LenientProvider, FollowsDirectivesInEveryFormat) {
  const Provider provider({.lenient = true});
  for (const Format format : kFormats) {
    EXPECT_EQ(Agent({.url = provider.get_url(), .format = format, .stream = true}).run_turn("events=2").text,
              "word word ");
  }
}

}  // namespace
}  // namespace loopcurb::sim
