#include "loopcurb/wire/endpoint.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace loopcurb::wire {
namespace {

TEST(Endpoint, ClassifiesByMethodAndPathSuffix) {
  using enum Endpoint::Kind;
  struct Case {
    std::string_view method;
    std::string_view path;
    Endpoint::Kind expected_kind;
    Api expected_api = Api::other;
    std::string_view expected_model{};
  };
  const std::vector<Case> cases = {
      {"POST", "/v1/chat/completions/", metered, Api::chat},
      {"POST", "/openai/deployments/prod/chat/completions", metered, Api::chat, "prod"},
      {"POST", "/v1/completions", metered, Api::completions},
      {"POST", "/v1/embeddings", metered, Api::embeddings},
      {"POST", "/v1/responses", metered, Api::responses},
      {"POST", "/v1/messages", metered, Api::messages},
      {"POST", "/v1/projects/p/publishers/anthropic/models/claude-x@1:streamRawPredict", metered, Api::messages,
       "claude-x@1"},
      {"POST", "/v1/projects/p/publishers/mistralai/models/m:rawPredict", metered, Api::chat, "m"},
      {"POST", "/v1beta/models/m:generateContent", metered, Api::gemini, "m"},
      {"POST", "/v1/messages/count_tokens", free, Api::messages},
      {"POST", "/v1/threads/t/messages", free},
      {"GET", "/v1/models", free},
      {"GET", "/v1/responses/resp_1", retrieval, Api::responses},
      {"POST", "/v1/responses/resp_1/cancel", retrieval, Api::responses},
      {"POST", "/v1/messages/batches", unmetered},
      {"POST", "/v1/threads/t/runs", unmetered},
      {"POST", "/v1/images/edits", unmetered},
      {"POST", "/v1/models/imagen:predict", unmetered, Api::other, "imagen"},
      {"POST", "/v1/interactions", unmetered},
  };
  for (const auto& [method, path, expected_kind, expected_api, expected_model] : cases) {
    const Endpoint endpoint = classify_endpoint(method, path, "");
    EXPECT_EQ(endpoint.kind, expected_kind) << path;
    EXPECT_EQ(endpoint.api, expected_api) << path;
    EXPECT_EQ(endpoint.model, expected_model) << path;
  }
}

TEST(Endpoint, ExtractsStoredIdOfRetrieval) {
  EXPECT_EQ(classify_endpoint("GET", "/v1/responses/resp_1", "").stored_id, "resp_1");
  EXPECT_EQ(classify_endpoint("GET", "/v1/conversations/conv_1/items", "").stored_id, "conv_1");
}

TEST(Endpoint, SelectsErrorFormatByEndpointThenProvider) {
  for (const auto& [path, provider_format, expected] : std::vector<std::tuple<std::string_view, ErrorFormat, Api>>{
           {"/v1/responses", ErrorFormat::anthropic, Api::responses},
           {"/v1/files", ErrorFormat::anthropic, Api::messages},
           {"/v1/files", ErrorFormat::google, Api::gemini},
           {"/v1/files", ErrorFormat::openai, Api::chat},
           {"/v1beta/openai/embeddings", ErrorFormat::google, Api::chat},
           {"/v1/models/m:embedContent", ErrorFormat::openai, Api::gemini},
       }) {
    EXPECT_EQ(get_error_format(classify_endpoint("POST", path, ""), provider_format, path), expected) << path;
  }
}

TEST(Endpoint, ReportsWhetherResponseCanContainToolCalls) {
  for (const char* path : {"/chat/completions", "/responses", "/messages", "/models/m:generateContent"})
    EXPECT_TRUE(classify_endpoint("POST", path, "").can_return_tool_calls()) << path;
  for (const char* path : {"/completions", "/embeddings"})
    EXPECT_FALSE(classify_endpoint("POST", path, "").can_return_tool_calls()) << path;
}

}  // namespace
}  // namespace loopcurb::wire
