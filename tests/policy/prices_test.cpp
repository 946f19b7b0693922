#include "loopcurb/policy/prices.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;

constexpr Time kPricingTime = std::chrono::sys_days(2027y / 1 / 2) + 12h;
constexpr Usage kThousandEach{.input = 1000, .output = 1000};

class Prices : public testing::Test {
 protected:
  void set_prices(std::vector<PriceOverride> overrides,
                  std::shared_ptr<const PriceTable> table = PriceTable::get_built_in()) {
    resolver = std::make_unique<PriceResolver>(std::move(table), std::move(overrides));
  }

  std::string format_cost(std::string_view provider, std::string_view model, const Usage& usage = kThousandEach,
                          const PricingOptions& pricing_options = {}, Time time = kPricingTime) const {
    const auto found = resolver->find_model(provider, model);
    return found->is_priced() ? format_usd(found->compute_cost(usage, pricing_options, time)) : "unpriced";
  }

  std::unique_ptr<PriceResolver> resolver =
      std::make_unique<PriceResolver>(PriceTable::get_built_in(), std::vector<PriceOverride>{});
};

TEST_F(Prices, AppliesSeparateRatePerCacheLifetime) {
  const Usage anthropic{.input = 10'000, .cache_read = 4000, .cache_write = 5000, .cache_write_1h = 2000};
  EXPECT_EQ(format_cost("anthropic", "claude-sonnet-5-6", anthropic), "0.0179");
  const Usage openai{.input = 3000, .cache_write = 3000, .cache_write_12h = 1000};
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", openai), "0.01");
}

TEST_F(Prices, AppliesLongContextRateToEntireCall) {
  EXPECT_EQ(format_cost("anthropic", "claude-haiku-5-5", {.input = 100'000, .cache_write = 100'000}), "0.0125");
  EXPECT_EQ(format_cost("anthropic", "claude-haiku-5-5", {.input = 100'001, .cache_write = 100'000}), "0.0625005");
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", {.input = 300'000, .output = 1000}), "1.215");
}

TEST_F(Prices, CountsCachedAudioOnce) {
  const Usage usage{.input = 3000, .input_audio = 2000, .cache_read = 1500, .cache_read_audio = 1000};
  EXPECT_EQ(format_cost("google", "gemini-2.5-flash", usage), "0.001265");
}

TEST_F(Prices, ClampsUncachedInputWhenCacheCountsOverlap) {
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", {.input = 1000, .cache_read = 1000, .cache_write = 1000}), "0.0026");
}

TEST_F(Prices, ClampsCostForExtremeCounts) {
  constexpr auto kMaxCount = std::numeric_limits<std::int64_t>::max();
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", {.input = kMaxCount, .output = kMaxCount}), "1000000");
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", {.input = -5, .cache_read = -kMaxCount, .output = -1}), "0");
}

TEST_F(Prices, AppliesServiceTiersAndSurcharges) {
  EXPECT_EQ(format_cost("openai", "gpt-5.5", kThousandEach, {.tier = ServiceTier::priority}), "0.0875");
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", kThousandEach, {.tier = ServiceTier::flex}), "0.006");
  EXPECT_EQ(format_cost("google", "gemini-4-argon", kThousandEach, {.tier = ServiceTier::priority}), "0.0432");
  EXPECT_EQ(format_cost("anthropic", "claude-opus-5-5", kThousandEach, {.fast = true, .regional = true}), "0.0528");
  EXPECT_EQ(format_cost("google", "claude-sonnet-4-5@20250929", kThousandEach, {.regional = true}), "0.0198");
  EXPECT_EQ(format_cost("anthropic", "claude-sonnet-4-5", kThousandEach, {.regional = true}), "0.018");
  EXPECT_EQ(format_cost("google", "gemini-4-argon", kThousandEach, {.regional = true}), "0.024");
}

TEST_F(Prices, SelectsPriceByDateAndTimeOfDay) {
  const Time new_year = std::chrono::sys_days(2027y / 1 / 1);
  EXPECT_EQ(format_cost("google", "gemini-3.8-flash", kThousandEach, {}, new_year - 1s), "0.0045");
  EXPECT_EQ(format_cost("google", "gemini-3.8-flash", kThousandEach, {}, new_year), "0.009");
  EXPECT_EQ(format_cost("deepseek", "deepseek-v4-flash", kThousandEach, {}, new_year + 1h), "0.0015");
  EXPECT_EQ(format_cost("deepseek", "deepseek-v4-flash", kThousandEach, {}, new_year + 4h), "0.00075");
  const Time march = std::chrono::sys_days(2027y / 3 / 1);
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", kThousandEach, {.tier = ServiceTier::ultrafast}, march - 1s), "0.036");
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", kThousandEach, {.tier = ServiceTier::ultrafast}, march), "0.072");
}

TEST_F(Prices, BillsSearchesPerPromptOrPerQueryByModel) {
  EXPECT_EQ(format_cost("google", "gemini-2.5-flash", {.web_searches = 3}), "0.035");
  EXPECT_EQ(format_cost("google", "gemini-3.5-flash", {.web_searches = 3}), "0.042");
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", {.web_searches = 1, .file_searches = 2}, {.tier = ServiceTier::flex}),
            "0.015");
}

TEST_F(Prices, ResolvesProviderSpecificModelNames) {
  EXPECT_EQ(format_cost("azure", "gpt-6.2-sol-2026-11-30"), "0.012");
  EXPECT_EQ(format_cost("google", "claude-opus-5-6@20261201"), "0.024");
  EXPECT_EQ(format_cost("google", "models/gemini-4-neon"), "0.018");
  EXPECT_EQ(format_cost("openrouter", "anthropic/claude-sonnet-5.6:nitro"), "0.012");
  EXPECT_EQ(format_cost("openrouter", "anthropic/claude-5.6-opus-20261201"), "0.024");
}

TEST_F(Prices, InfersProviderFromModelName) {
  EXPECT_EQ(format_cost("", "GPT-4o"), "0.0125");
  EXPECT_EQ(format_cost("", "text-embedding-3-small", {.input = 1000}), "0.00002");
  EXPECT_EQ(format_cost("", "mistral-large-latest"), "0.008");
  EXPECT_EQ(format_cost("", "anthropic/claude-haiku-4.5"), "0.006");
  EXPECT_EQ(format_cost("", "house-model"), "unpriced");
}

TEST_F(Prices, DoesNotUseAnotherHostsPriceForOpenWeights) {
  EXPECT_EQ(format_cost("ollama", "gpt-4o"), "unpriced");
  EXPECT_EQ(format_cost("deepseek", "deepseek-chat"), "0.00137");
  EXPECT_EQ(format_cost("vllm", "deepseek-chat"), "unpriced");
  EXPECT_EQ(format_cost("groq", "deepseek-chat"), "unpriced");
  EXPECT_EQ(format_cost("openai", "gpt-oss-120b"), "0.000219");
  EXPECT_EQ(format_cost("mistral", "gpt-oss-120b"), "unpriced");
}

TEST_F(Prices, DistinguishesHourlyBilledFromFreeModels) {
  EXPECT_EQ(format_cost("openai", "whisper-1"), "unpriced");
  EXPECT_EQ(format_cost("google", "gemma-3-27b-it"), "0");
}

TEST_F(Prices, HonorsNegativeLookaheadInMatchers) {
  EXPECT_EQ(resolver->find_model("google", "gemini-2.5-pro-preview-05-06")->format_price_source(),
            "gemini-2.5-pro at google");
  EXPECT_EQ(resolver->find_model("google", "gemini-2.5-pro-preview-tts")->format_price_source(),
            "gemini-2.5-pro-tts at google");
}

TEST_F(Prices, ReturnsMaxOutputPerModel) {
  const std::vector<std::pair<const char*, std::int64_t>> expected{
      {"gpt-4o-mini", 16'384},       {"gpt-4o-2024-05-13", 4096},
      {"gpt-4.1-nano", 32'768},      {"gpt-4", 8192},
      {"gpt-5-chat-latest", 16'384}, {"gpt-5-2025-08-07", 128'000},
      {"o4-mini", 100'000},          {"claude-opus-4-20250514", 32'000},
      {"claude-opus-4-1", 32'000},   {"claude-opus-4-5", 64'000},
      {"claude-opus-4-6", 128'000},  {"claude-3-5-haiku-latest", 8192},
      {"claude-haiku-4-5", 64'000},  {"gemini-2.0-flash", 8192},
      {"gemini-3.5-flash", 65'536},  {"house-model", 128'000}};
  for (const auto& [model, max_output] : expected)
    EXPECT_EQ(resolver->find_model("", model)->get_max_output(), max_output) << model;
}

TEST_F(Prices, ListsOnlyLiteralModelNames) {
  set_prices({{.pattern = "house", .input = 1}, {.pattern = "lab-*", .input = 1}});
  EXPECT_TRUE(resolver->find_model("anthropic", "claude-haiku-4-5-20251001")->is_listed());
  EXPECT_TRUE(resolver->find_model("", "house")->is_listed());
  EXPECT_FALSE(resolver->find_model("anthropic", "claude-haiku-4-5-anything")->is_listed());
  EXPECT_FALSE(resolver->find_model("openai", "gPt-4O")->is_listed());
  EXPECT_FALSE(resolver->find_model("", "lab-17")->is_listed());
}

TEST_F(Prices, PrefersMostSpecificOverride) {
  set_prices({{.pattern = "*", .input = from_usd(9), .output = from_usd(9), .cache_read = from_usd(5)},
              {.pattern = "gpt-6-sol", .input = from_usd(1), .output = from_usd(2)}});
  EXPECT_EQ(format_cost("openai", "gpt-6-sol-2026-09-22", {.input = 300'000, .cache_read = 1000, .output = 1000}),
            "0.302");
  EXPECT_EQ(format_cost("openai", "gpt-6-sol", kThousandEach, {.tier = ServiceTier::priority}), "0.006");
  EXPECT_EQ(format_cost("ollama", "qwen3"), "0.018");
}

TEST_F(Prices, KeepsTablePricesWhenOverrideHasNone) {
  set_prices({{.pattern = "gpt-4o", .max_output = 500}, {.pattern = "house", .max_output = 500}});
  EXPECT_EQ(format_cost("openai", "gpt-4o"), "0.0125");
  EXPECT_EQ(resolver->find_model("openai", "gpt-4o")->get_max_output(), 500);
  EXPECT_EQ(format_cost("", "house"), "unpriced");
}

TEST_F(Prices, PrefersParsedFileAndFallsBackToBuiltIn) {
  const auto table = PriceTable::parse(R"([{"id": "openai", "api_pattern": "x", "models": [
      {"id": "gpt-6.2-sol", "match": {"equals": "gpt-6.2-sol"}, "prices": {"input_mtok": 1, "output_mtok": 3}},
      {"id": "odd", "match": {"sounds_like": "gpt"}, "prices": {"input_mtok": 99}}]}])",
                                       kPricingTime);
  set_prices({}, table.value());
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol"), "0.004");
  EXPECT_EQ(format_cost("openai", "gpt-6.2-sol", kThousandEach, {.tier = ServiceTier::ultrafast}), "0.012");
  EXPECT_EQ(format_cost("openai", "gpt-6.3-astra"), "0.048");
  EXPECT_EQ(format_cost("openai", "gpt-4o"), "0.0125");
}

TEST(PriceFile, RejectsInvalidFileWithErrorLocation) {
  for (const char* text : {"", "<html>", "{}", "[]", "[1]", R"([{"id": "a", "models": []}])"}) {
    EXPECT_FALSE(PriceTable::parse(text, {})) << text;
  }
  const auto negative = PriceTable::parse(
      R"([{"id": "a", "models": [{"id": "m", "match": {"equals": "m"}, "prices": {"input_mtok": -1}}]}])", {});
  ASSERT_FALSE(negative);
  EXPECT_THAT(negative.error(), testing::HasSubstr("model m of provider a: a price is negative"));
}

TEST(PriceFile, DetectsProviderByUrlBeforeName) {
  const auto table = PriceTable::get_built_in();
  EXPECT_EQ(table->detect_provider("openai", "https://acme.openai.azure.com"), "azure");
  EXPECT_EQ(table->detect_provider("eu", "https://eu.api.openai.com"), "openai");
  EXPECT_EQ(table->detect_provider("openai", "http://localhost:11434"), "ollama");
  EXPECT_EQ(table->detect_provider("azure-openai", "http://127.0.0.1:9"), "azure");
  EXPECT_EQ(table->detect_provider("openai-vllm", "http://127.0.0.1:9"), "vllm");
  EXPECT_EQ(table->detect_provider("vertex", "http://127.0.0.1:9"), "google");
  EXPECT_EQ(table->detect_provider("gateway", "http://127.0.0.1:9"), "");
}

/// Whether the cost of `recording` includes modalities, searches or a second model, whose counts are not in `expect`.
bool has_uncounted_charges(std::string_view recording) {
  return recording.contains("modality-rates") || recording.contains("web_search_tool_result") ||
         recording.contains("advisor_message");
}

PricingOptions get_recorded_pricing_options(const nlohmann::json& call) {
  if (call["flags"].dump().contains("priced-as-standard")) return {};
  const std::string body = call.value("response_body", nlohmann::json()).dump();
  const std::size_t tier_index = body.rfind("service_tier");
  const std::string tier_text = tier_index == std::string::npos ? "" : body.substr(tier_index, 30);
  if (tier_text.contains("flex")) return {.tier = ServiceTier::flex};
  return {.tier = tier_text.contains("priority") ? ServiceTier::priority : ServiceTier::standard};
}

TEST_F(Prices, MatchesListPriceOfRecordedTextCalls) {
  const char* shared_directory = std::getenv("LOOPCURB_SHARED");  // NOLINT(concurrency-mt-unsafe): no test sets it
  if (shared_directory == nullptr) GTEST_SKIP() << "LOOPCURB_SHARED is not set";
  int compared_count = 0;
  for (const auto& file : std::filesystem::directory_iterator(std::filesystem::path(shared_directory) / "recordings")) {
    if (file.path().extension() != ".jsonl") continue;
    std::ifstream stream(file.path());
    for (std::string line; std::getline(stream, line);) {
      const auto call = nlohmann::json::parse(line);
      const auto& expected = call["expect"];
      if (expected.is_null() || expected["usd"].is_null() || has_uncounted_charges(line)) continue;
      const Usage usage{.input = expected["input_tokens"],
                        .cache_read = expected["cache_read_tokens"],
                        .cache_write = expected["cache_write_tokens"],
                        .output = expected["output_tokens"]};
      const auto model =
          resolver->find_model(call["provider"].get<std::string>(), expected["model"].get<std::string>());
      EXPECT_NEAR(to_usd(model->compute_cost(usage, get_recorded_pricing_options(call), kPricingTime)),
                  expected["usd"].get<double>(), 2e-9)
          << call["conversation"] << expected << call["flags"];
      ++compared_count;
    }
  }
  EXPECT_GT(compared_count, 0);
}

}  // namespace
}  // namespace loopcurb::policy
