#include "loopcurb/wire/api_key_header.hpp"

#include <gtest/gtest.h>

namespace loopcurb::wire {
namespace {

TEST(ApiKeyHeader, FollowsAuthStyleAndApi) {
  struct Case {
    std::string_view provider;
    std::string_view path;
    std::string_view expected;
    std::string_view api_key = "key";
    Headers client_headers{};
  };
  for (const auto& [provider, path, expected, api_key, client_headers] : std::vector<Case>{
           {"openai", "/v1/responses", "Authorization"},
           {"", "/v1/messages", "x-api-key"},
           {"", "/v1/models/m:generateContent", "x-goog-api-key"},
           {"anthropic", "/v1/files", "x-api-key"},
           {"anthropic",
            "/v1/messages",
            "Authorization",
            "key",
            {{"anthropic-version", "2026-10-21"}, {"Authorization", "Bearer x"}}},
           {"anthropic",
            "/v1/messages",
            "x-api-key",
            "key",
            {{"anthropic-version", "2023-06-01"}, {"Authorization", "Bearer x"}}},
           {"openrouter", "/api/v1/messages", "Authorization"},
           {"azure", "/openai/v1/responses", "api-key"},
           {"azure", "/anthropic/v1/messages", "x-api-key"},
           {"google", "/v1/models/m:rawPredict", "x-goog-api-key"},
           {"google", "/v1/models/m:rawPredict", "Authorization", "ya29.token"},
           {"google", "/v1beta/openai/chat/completions", "Authorization"},
       }) {
    EXPECT_EQ(select_api_key_header(make_built_in_profile(provider), api_key, classify_endpoint("POST", path, ""), path,
                                    client_headers),
              expected)
        << provider << ' ' << path;
  }
}

}  // namespace
}  // namespace loopcurb::wire
