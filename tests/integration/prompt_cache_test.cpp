#include <fmt/format.h>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

using namespace std::chrono_literals;

std::string make_filler_text(char letter, std::size_t token_count) {
  std::string text(4 * token_count, letter);
  return text;
}

sim::AgentOptions make_large_prompt_options(sim::Format format = sim::Format::anthropic) {
  return {.format = format,
          .system = make_filler_text('s', 4000),
          .tools = {{"lookup", [](auto&) { return make_filler_text('r', 1000); }}}};
}

TEST(CacheHints, TwelveStepRunCostsWithinTenPercentOfOptimum) {
  ProxyFixture fixture;
  ASSERT_EQ(fixture.make_agent(make_large_prompt_options()).run_turn("steps=11").steps.size(), 12);
  const Usage usage = fixture.provider.get_stats().usage;
  const sim::Prices prices;
  // In the optimum, each token is written once and read on every later step, and the last step's tokens are not
  // written.
  const std::vector<CallRecord> calls = fixture.get_calls();
  const Usage optimal{.input = usage.input,
                      .cache_read = usage.input - calls.back().usage.input,
                      .cache_write = calls.at(10).usage.input};
  const auto input_cost = static_cast<double>(fixture.provider.get_billed_cost() - usage.output * prices.output);
  std::cout << "paid " << input_cost / static_cast<double>(prices.compute_cost(optimal)) << " of the optimum, and "
            << input_cost / static_cast<double>(usage.input * prices.input) << " of the uncached cost\n";
  EXPECT_LE(input_cost, 1.1 * static_cast<double>(prices.compute_cost(optimal)));
  EXPECT_NEAR(fixture.get_metric("loopcurb_cache_savings_usd", "hints"),
              to_usd(usage.input * prices.input) - input_cost / 1e9, 1e-9);
  EXPECT_EQ(fixture.get_metric("loopcurb_cache_breaks_total"), 0);
}

TEST(CacheHints, ReadsCacheAfterParallelToolCallsAndOnWrapUp) {
  ProxyFixture fixture("defaults: {run: {max_steps: 3}}", {.script = [](const sim::Request&) {
                         return sim::ResponsePlan{.tool_calls = std::vector<sim::ToolCall>(15, {"lookup"})};
                       }});
  EXPECT_THAT(fixture.make_agent(make_large_prompt_options()).run_turn("go").text, EndsWith(kClosingMessage));
  const std::vector<CallRecord> calls = fixture.get_calls();
  ASSERT_EQ(calls.size(), 3);
  EXPECT_GT(calls[0].usage.input, 4000);
  for (std::size_t i = 1; i < calls.size(); ++i) EXPECT_EQ(calls[i].usage.cache_read, calls[i - 1].usage.input);
}

TEST(CacheHints, CachesSystemPromptOnlyFromSecondUse) {
  ProxyFixture fixture;
  const auto get_usage = [&fixture](char system, char question) {
    fixture.make_agent({.format = sim::Format::anthropic, .system = make_filler_text(system, 4000), .tools = {}})
        .run_turn(make_filler_text(question, 2000));
    return fixture.get_last_call().usage;
  };
  for (const char letter : {'a', 'b', 'c'}) EXPECT_EQ(get_usage(letter, letter).cache_write, 0);
  EXPECT_NEAR(static_cast<double>(get_usage('c', 'd').cache_write), 4000, 10);
  const Usage third = get_usage('c', 'e');
  EXPECT_NEAR(static_cast<double>(third.cache_read), 4000, 10);
  EXPECT_EQ(third.cache_write, 0);
}

TEST(CacheHints, DisablesUnreadWritesUntilAgentRunsToolLoop) {
  ProxyFixture fixture;
  sim::AgentOptions options = make_large_prompt_options();
  for (char letter = 'a'; letter < 'k'; ++letter) {
    options.system = make_filler_text(letter, 4000);
    fixture.make_agent(options).run_turn("hello");
  }
  EXPECT_GT(fixture.get_calls().front().usage.cache_write, 0);
  EXPECT_EQ(fixture.get_last_call().usage.cache_write, 0);
  fixture.make_agent(make_large_prompt_options()).run_turn("steps=3");
  EXPECT_GT(fixture.get_last_call().usage.cache_read, 5000);
}

TEST(CacheHints, CachesToolsButNotChangingSystemPrompt) {
  ProxyFixture fixture;
  sim::AgentOptions options{.format = sim::Format::anthropic, .tools = {}};
  for (int i = 0; i < 80; ++i) options.tools.push_back({fmt::format("tool_number_{}", i)});
  for (char letter = 'a'; letter < 'i'; ++letter) {
    options.system = make_filler_text(letter, 4000);
    fixture.make_agent(options).run_turn("hello");
  }
  EXPECT_GT(fixture.get_last_call().usage.cache_read, 0);
  EXPECT_EQ(fixture.get_last_call().usage.cache_write, 0);
}

class CacheHintsOnStub : public StubUpstreamTest {
 protected:
  CacheHintsOnStub() : StubUpstreamTest("teams: {default: {}, plain: {cache: off}}") {}

  /// Returns the body that the provider received, or "unchanged" if it is the client's.
  std::string get_forwarded_body(const std::string& base_path, const sim::AgentOptions& options) {
    const sim::HttpRequest request = sim::make_first_request(options, "hello");
    EXPECT_EQ(proxy.post(base_path + request.target, request.body).status, 200);
    const std::string forwarded = server.get_last_request().body;
    return forwarded == request.body ? "unchanged" : forwarded;
  }
};

TEST_F(CacheHintsOnStub, AddsNoHintsWhenDisabledOrClientManagesCache) {
  sim::AgentOptions options = make_large_prompt_options();
  EXPECT_THAT(get_forwarded_body("/anthropic", options), HasSubstr("cache_control"));
  EXPECT_EQ(get_forwarded_body("/t/plain/anthropic", options), "unchanged");
  options.extra_body = R"({"cache_control":{"type":"ephemeral"}})";
  EXPECT_EQ(get_forwarded_body("/anthropic", options), "unchanged");
}

TEST_F(CacheHintsOnStub, AddsNoHintsForUnknownProvider) {
  ASSERT_TRUE(proxy.reload(fmt::format("upstreams: {{local: {{url: '{}'}}}}", server.get_url())));
  EXPECT_EQ(get_forwarded_body("/local", make_large_prompt_options()), "unchanged");
}

TEST_F(CacheHintsOnStub, AddsIdenticalMarkersToIdenticalAnthropicRequests) {
  const std::string first = get_forwarded_body("/anthropic", make_large_prompt_options());
  EXPECT_THAT(first, HasSubstr("cache_control"));
  EXPECT_EQ(get_forwarded_body("/anthropic", make_large_prompt_options()), first);
}

TEST_F(CacheHintsOnStub, AddsSameCacheKeyToIdenticalOpenAiRequests) {
  const auto get_cache_key = [this]() -> std::string {
    return Json::parse(get_forwarded_body("/openai", make_large_prompt_options(sim::Format::chat)))
        .at("prompt_cache_key");
  };
  const std::string first = get_cache_key();
  EXPECT_NE(first, "");
  EXPECT_EQ(get_cache_key(), first);
}

TEST_F(CacheHintsOnStub, AddsMarkersOnOpenRouterOnlyForClaude) {
  sim::AgentOptions options = make_large_prompt_options(sim::Format::chat);
  EXPECT_EQ(get_forwarded_body("/openrouter", options), "unchanged");
  options.model = "anthropic/claude-sonnet-5.6";
  EXPECT_THAT(get_forwarded_body("/openrouter", options), HasSubstr("cache_control"));
}

TEST(CacheBreaks, RecordsCauseAndCost) {
  using Change = std::function<void(sim::Agent&, AdjustableClock&)>;
  const std::vector<std::pair<CacheCause, Change>> cases{
      {CacheCause::model, [](auto& agent, auto&) { agent.get_options().model = "claude-opus-5-6"; }},
      {CacheCause::tools,
       [](auto& agent, auto&) {
         agent.get_options().extra_body = R"({"tools":[{"name":"other","input_schema":{"type":"object"}}]})";
       }},
      {CacheCause::system, [](auto& agent, auto&) { agent.get_options().system += " It is noon."; }},
      {CacheCause::history, [](auto& agent, auto&) { agent.compact("Summary; steps=1"); }},
      {CacheCause::settings,
       [](auto& agent, auto&) { agent.get_options().extra_body = R"({"tool_choice":{"type":"none"}})"; }},
      {CacheCause::expired, [](auto&, auto& clock) { clock.advance(6min); }}};
  for (const auto& [cause, change] : cases) {
    SCOPED_TRACE(get_enum_name(cause));
    AdjustableClock provider_clock;
    ProxyFixture fixture("", {.clock = [&provider_clock] { return provider_clock.get_time(); }});
    sim::Agent agent = fixture.make_agent(make_large_prompt_options());
    int result_count = 0;
    agent.get_options().tools[0].handler = [&](auto&) {
      if (++result_count == 3) change(agent, provider_clock);
      return make_filler_text('r', 1000);
    };
    agent.run_turn("steps=3");
    const CallRecord step = fixture.get_calls().at(3);
    EXPECT_EQ(step.cache_break.cause, cause);
    EXPECT_GT(step.cache_break.cost, 0);
    EXPECT_EQ(step.context.compacted, cause == CacheCause::history);
    EXPECT_EQ(step.context.largest_tool, "lookup");
    EXPECT_EQ(fixture.get_metric("loopcurb_cache_breaks_total"), 1);
  }
}

}  // namespace
}  // namespace loopcurb
