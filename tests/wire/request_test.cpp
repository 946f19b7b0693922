#include "loopcurb/wire/request.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "loopcurb/wire/context.hpp"

namespace loopcurb::wire {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct ParsedRequest {
  ParsedRequest(std::string_view path, std::string text, ModelCapabilities capabilities = {}) : body(std::move(text)) {
    EXPECT_TRUE(
        request.parse(classify_endpoint("POST", path, ""), body, info, [&](std::string_view) { return capabilities; }));
  }

  std::string apply_edits(const RequestEdits& edits, std::string_view provider = "") {
    return fmt::format("{}", fmt::join(request.apply_edits(info, edits, make_built_in_profile(provider)), ""));
  }

  std::string body;
  Request request;
  RequestInfo info;
};

TEST(RequestParsing, IgnoresCacheMarkersInFingerprint) {
  const ParsedRequest marked(
      "/messages",
      R"({"messages":[{"role":"user","content":[{"type":"text","text":"hi","cache_control":{"type":"ephemeral"}}]}]})");
  const ParsedRequest moved(
      "/messages",
      R"({"messages":[{"role":"user","content":"hi"},{"role":"user","content":[{"type":"text","text":"x","cache_control":{}}]}]})");
  EXPECT_EQ(marked.info.prompt_fingerprints.messages.at(0), moved.info.prompt_fingerprints.messages.at(0));
  EXPECT_NE(marked.info.prompt_fingerprints.messages.at(0), moved.info.prompt_fingerprints.messages.at(1));
}

TEST(RequestParsing, EstimatesImageTokensIndependentlyOfSize) {
  const ParsedRequest image(
      "/chat/completions",
      fmt::format(
          R"({{"messages":[{{"role":"user","content":[{{"type":"image_url","image_url":{{"url":"data:image/png;base64,{}"}}}}]}}]}})",
          std::string(1'000'000, 'A')));
  EXPECT_THAT(image.info.text_bytes, ::testing::AllOf(::testing::Gt(50), ::testing::Lt(200)));
  EXPECT_EQ(image.info.media_tokens, 5000);
}

TEST(RequestParsing, EstimatesPdfTokensByPageCount) {
  // The base64 text decodes to "%PDF-1.4 /Type /Pages /Type /Page /Type /Page>>" and padding.
  const ParsedRequest pdf(
      "/messages",
      fmt::format(
          R"({{"messages":[{{"role":"user","content":[{{"type":"document","source":{{"type":"base64","data":"{}{}"}}}}]}}]}})",
          "JVBERi0xLjQgL1R5cGUgL1BhZ2VzIC9UeXBlIC9QYWdlIC9UeXBlIC9QYWdlPj4g", std::string(400'000, 'A')));
  EXPECT_EQ(pdf.info.media_tokens, 10000);
}

TEST(RequestParsing, ExcludesIdsAndSettingsFromContextText) {
  const std::string text =
      extract_context_text(R"({"max_tokens":250,"system":"caf\u00e9","messages":[{"role":"assistant","content":[
      {"type":"tool_use","id":"toolu_777","name":"f","input":{"id":42}}]}]})")
          .value();
  EXPECT_THAT(text, ::testing::AllOf(HasSubstr("café"), HasSubstr("42"), Not(HasSubstr("250")), Not(HasSubstr("777"))));
}

TEST(RequestParsing, TakesImageTokensFromCapabilities) {
  const ParsedRequest request("/responses", R"({"input":[{"role":"user","content":[{"type":"input_image"}]}]})",
                              {.max_image_tokens = 123});
  EXPECT_EQ(request.info.media_tokens, 123);
}

TEST(RequestParsing, TakesReasoningFromRequestThenModelThenApi) {
  struct Case {
    std::string_view path;
    std::string body;
    std::optional<bool> reasons_by_default;
    bool expected;
  };
  for (const auto& [path, body, reasons_by_default, expected] : std::vector<Case>{
           {"/chat/completions", "{}", {}, false},
           {"/chat/completions", "{}", true, true},
           {"/chat/completions", R"({"reasoning_effort":"none"})", true, false},
           {"/responses", R"({"reasoning":{"effort":"low"}})", false, true},
           {"/messages", "{}", {}, true},
           {"/messages", "{}", false, false},
           {"/messages", R"({"thinking":{"type":"adaptive"}})", false, true},
           {"/messages", R"({"thinking":{"type":"disabled"}})", true, false},
       }) {
    EXPECT_EQ(ParsedRequest(path, body, {.reasons_by_default = reasons_by_default}).info.may_reason, expected)
        << path << ' ' << body;
  }
}

TEST(RequestParsing, ReportsWhetherStreamUsageCanBeRequested) {
  for (const char* path : {"/chat/completions", "/completions"}) {
    EXPECT_TRUE(ParsedRequest(path, "{}").info.can_request_stream_usage) << path;
    EXPECT_FALSE(ParsedRequest(path, R"({"stream_options":{"include_usage":true}})").info.can_request_stream_usage)
        << path;
  }
  for (const char* path : {"/responses", "/messages", "/models/m:generateContent", "/embeddings"})
    EXPECT_FALSE(ParsedRequest(path, "{}").info.can_request_stream_usage) << path;
}

TEST(RequestParsing, ReportsMinimumOutputCap) {
  const ParsedRequest thinking("/messages", R"({"thinking":{"type":"enabled","budget_tokens":4000}})");
  EXPECT_EQ(thinking.info.min_output_cap, 1025);
  EXPECT_EQ(thinking.info.min_thinking_budget, 1024);
  EXPECT_EQ(ParsedRequest("/messages", "{}").info.min_output_cap, 0);
  EXPECT_EQ(ParsedRequest("/responses", "{}").apply_edits({.output_cap = 1}), R"({"max_output_tokens":16})");
}

TEST(RequestParsing, ReportsCacheFactsOfApi) {
  const RequestInfo messages = ParsedRequest("/messages", "{}").info;
  EXPECT_FALSE(messages.caches_without_markers);
  EXPECT_EQ(messages.max_cache_lifetime, std::chrono::hours(1));
  const RequestInfo responses = ParsedRequest("/responses", "{}").info;
  EXPECT_TRUE(responses.caches_without_markers);
  EXPECT_EQ(responses.max_cache_lifetime, std::chrono::hours(12));
}

TEST(RequestParsing, ReportsThatEmbeddingsAreNoStepAndHaveNoPromptOverhead) {
  const RequestInfo info = ParsedRequest("/embeddings", "{}").info;
  EXPECT_FALSE(info.can_be_step);
  EXPECT_FALSE(info.has_prompt_overhead);
}

TEST(RequestEditing, SetsChatOutputCapInFieldThatProviderAccepts) {
  constexpr std::string_view kMaxTokens = R"({"max_tokens":2000})";
  constexpr std::string_view kMaxCompletionTokens = R"({"max_completion_tokens":2000})";
  struct Case {
    std::string_view provider;
    std::string body;
    ModelCapabilities capabilities;
    std::string_view expected;
  };
  for (const auto& [provider, body, capabilities, expected] : std::vector<Case>{
           {"openai", "{}", {}, kMaxCompletionTokens},
           {"openai", R"({"max_tokens":9000})", {}, kMaxTokens},
           {"azure", "{}", {}, kMaxCompletionTokens},
           {"azure", "{}", {.accepts_max_completion_tokens = false}, kMaxTokens},
           {"mistral", "{}", {.reasons_by_default = true}, kMaxTokens},
           {"mistral", R"({"max_completion_tokens":9000})", {}, kMaxCompletionTokens},
           {"ollama", "{}", {}, kMaxTokens},
           {"ollama", R"({"max_completion_tokens":9000})", {}, R"({"max_completion_tokens":2000,"max_tokens":2000})"},
           {"", "{}", {}, kMaxTokens},
           {"", "{}", {.reasons_by_default = true}, kMaxCompletionTokens},
       }) {
    EXPECT_EQ(ParsedRequest("/chat/completions", body, capabilities).apply_edits({.output_cap = 2000}, provider),
              expected)
        << provider << ' ' << body;
  }
}

TEST(RequestEditing, KeepsChatToolChoiceIfChangeInvalidatesCache) {
  const std::string body = R"({"tools":[{"type":"function"}]})";
  EXPECT_THAT(ParsedRequest("/chat/completions", body).apply_edits({.forbid_tools = true}),
              HasSubstr(R"("tool_choice":"none")"));
  EXPECT_EQ(ParsedRequest("/chat/completions", body, {.tool_choice_invalidates_cache = true})
                .apply_edits({.forbid_tools = true}),
            "");
}

TEST(RequestEditing, SeparatesUserMessageFromToolMessageIfProviderRequires) {
  ParsedRequest request("/chat/completions", R"({"messages":[{"role":"tool"}]})");
  const RequestEdits edits{.injected_messages = {{0, "n"}}};
  EXPECT_EQ(request.apply_edits(edits, "openai"), R"({"messages":[{"role":"tool"},{"role":"user","content":"n"}]})");
  EXPECT_EQ(request.apply_edits(edits, "mistral"),
            R"({"messages":[{"role":"tool"},{"role":"assistant","content":"Noted."},{"role":"user","content":"n"}]})");
}

TEST(RequestEditing, WritesChatCacheHintInStyleOfProvider) {
  ParsedRequest request("/chat/completions",
                        R"({"messages":[{"role":"system","content":"s"},{"role":"user","content":"q"}]})");
  const RequestEdits edits{.hints = {.prefix = true}};
  EXPECT_THAT(request.apply_edits(edits, "openrouter"),
              ::testing::AllOf(HasSubstr("cache_control"), Not(HasSubstr("prompt_cache"))));
  EXPECT_THAT(request.apply_edits(edits, "openai"),
              ::testing::AllOf(HasSubstr("prompt_cache_breakpoint"), Not(HasSubstr("cache_control"))));
}

TEST(RequestEditing, SetsGeminiOutputCapInSpellingOfRequest) {
  const RequestEdits cap{.output_cap = 2000, .thinking_budget = std::nullopt};
  EXPECT_EQ(ParsedRequest("/models/m:generateContent", R"({"generation_config":{"max_output_tokens":"9000"}})")
                .apply_edits(cap),
            R"({"generation_config":{"max_output_tokens":2000}})");
  EXPECT_EQ(ParsedRequest("/models/m:generateContent", "{}").apply_edits(cap),
            R"({"generationConfig":{"maxOutputTokens":2000}})");
}

TEST(RequestEditing, AddsCacheMarkersToEligibleBlocksInKeyOrder) {
  ParsedRequest request(
      "/messages",
      R"({"system":"s","tools":[{"name":"a"},{"name":"b","defer_loading":true}],"messages":[)"
      R"({"role":"user","content":[{"type":"text","text":"q"},{"type":"text","text":""}]},)"
      R"({"role":"assistant","content":[{"type":"thinking","thinking":"t"},{"type":"redacted_thinking"}]}]})");
  EXPECT_EQ(
      request.apply_edits({.hints = {true, true}}),
      fmt::format(
          R"({{"system":[{{"type":"text","text":"s",{0}}}],"tools":[{{"name":"a",{0}}},{{"name":"b","defer_loading":true}}],"messages":[)"
          R"({{"role":"user","content":[{{"type":"text","text":"q",{0}}},{{"type":"text","text":""}}]}},)"
          R"({{"role":"assistant","content":[{{"type":"thinking","thinking":"t"}},{{"type":"redacted_thinking"}}]}}]}})",
          R"("cache_control":{"type":"ephemeral"})"));
}

}  // namespace
}  // namespace loopcurb::wire
