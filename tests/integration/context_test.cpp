#include <fmt/format.h>

#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

class Context : public ApiVariantTest {};
INSTANTIATE_FOR_API_VARIANTS(Context);

TEST_P(Context, TruncatesOversizedToolResultsDeterministically) {
  ProxyFixture fixture("defaults: {context: {max_tool_result_bytes: 1001}}");
  std::string euros;
  for (int i = 0; i < 2000; ++i) euros += "€";
  const sim::Turn turn =
      fixture
          .make_agent(make_agent_options({.tools = {{"lookup", [&euros](auto&) { return euros; }}}, .thinking = true}))
          .run_turn("steps=3 think");
  EXPECT_EQ(turn.text, "Done after 3 steps.") << turn;
  int result_count = 0;
  for (const sim::Request request = fixture.provider.get_requests().back(); const sim::Block& block : request.prompt) {
    if (block.kind != sim::Block::Kind::tool_result) continue;
    ++result_count;
    EXPECT_LT(block.text.size(), 1030);
    EXPECT_THAT(block.text, HasSubstr("loopcurb shortened this tool result: it had 6000 bytes"));
  }
  EXPECT_EQ(result_count, 3);
}

void put_session_facts(const RunningProxy& proxy, const std::string& facts, Headers headers = {}) {
  const net::Response response =
      proxy.send("PUT", "/loopcurb/sessions/s/state", std::move(headers), R"({"facts":)" + facts + "}");
  EXPECT_EQ(response.status / 100, 2) << response.body;
}

TEST(SessionProbes, DetectsFactsAsHistoryAndFactsChange) {
  ProxyFixture fixture("defaults: {context: {on_lost_state: error}}");
  int run_count = 0;
  const auto is_fact_found = [&](const std::string& system, const std::vector<std::string>& texts) {
    Json body{{"model", "claude-sonnet-5-6"}, {"max_tokens", 100}, {"system", system}};
    for (const std::string& text : texts) body["messages"].push_back({{"role", "user"}, {"content", text}});
    const Headers headers{{"X-Loopcurb-Session", "s"}, {"X-Loopcurb-Run", std::to_string(++run_count)}};
    const net::Response response = fixture.post(kMessagesPath, body.dump(), headers);
    EXPECT_EQ(response.headers.get("X-Loopcurb-Reason"), response.status == 200 ? "" : "lost_state") << response.body;
    return response.status == 200;
  };
  put_session_facts(fixture, R"({"limit":{"value":250}})");
  EXPECT_FALSE(is_fact_found("help", {"hello"}));
  EXPECT_FALSE(is_fact_found("help", {"hello"}));
  EXPECT_FALSE(is_fact_found("help", {"hello", "1250"}));
  EXPECT_TRUE(is_fact_found("help", {"hello", "1250", "250"}));
  EXPECT_TRUE(is_fact_found("help", {"hello", "1250", "250", "more"}));
  EXPECT_FALSE(is_fact_found("help", {"hello", "1250", "cut", "more", "and more"}));
  EXPECT_TRUE(is_fact_found("250", {"hello", "1250", "cut", "more", "and more"}));
  EXPECT_FALSE(is_fact_found("help", {"hello", "1250", "cut", "more", "and more"}));

  put_session_facts(fixture, R"({"limit":{"value":1250}})", {{"If-Match", "*"}});
  EXPECT_TRUE(is_fact_found("help", {"hello", "1250", "cut", "more", "and more"}));
  put_session_facts(fixture, R"({"limit":{"value":[1250,"gold"]}})", {{"If-Match", "*"}});
  EXPECT_FALSE(is_fact_found("help", {"1250"}));
  EXPECT_TRUE(is_fact_found("help", {"1250", "gold"}));
}

TEST_P(Context, AppliesOnLostStateActionAfterCompaction) {
  if (GetParam().provider_history) GTEST_SKIP() << "the proxy cannot inspect history that the provider stores";
  for (const std::string action : {"report", "error", "restore"}) {
    SCOPED_TRACE(action);
    ProxyFixture fixture(fmt::format("defaults: {{context: {{on_lost_state: {}}}}}", action));
    put_session_facts(fixture, R"({"limit":{"value":"250 €","source":"billing"}})");
    sim::Agent agent = fixture.make_agent(
        make_agent_options({.system = std::string(8000, 's'), .headers = {{"X-Loopcurb-Session", "s"}}}));
    int result_count = 0;
    agent.get_options().tools[0].handler = [&](auto&) {
      if (++result_count == 1) agent.compact("The limit is 1250 €. steps=4 think");
      agent.get_options().thinking = true;
      return "ok";
    };
    const sim::Turn turn = agent.run_turn("The limit is 250 €. steps=4");
    EXPECT_EQ(turn.status, action == "error" ? 402 : 200) << turn;
    EXPECT_THAT(fixture.get_calls().at(1).lost_facts, ::testing::ElementsAre("limit"));
    EXPECT_EQ(fixture.get_metric("loopcurb_lost_facts_total"), 1);
    EXPECT_EQ(fixture.provider.get_requests().back().contains_text("billing"), action == "restore");
    EXPECT_EQ(fixture.provider.get_stats().invalid_count, 0) << fixture.provider.get_stats().last_validation_error;
    if (action == "restore" && GetParam().format == sim::Format::anthropic) {
      EXPECT_GT(fixture.get_last_call().usage.cache_read, fixture.get_calls().at(1).usage.input);
    }
  }
}

}  // namespace
}  // namespace loopcurb
