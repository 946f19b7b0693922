#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

sim::AgentOptions make_idempotent_options(bool stream = false) {
  return {.stream = stream, .headers = {{"Idempotency-Key", "k1"}}};
}

TEST(Idempotency, ReplaysFirstSuccessfulResponseForRepeatedKey) {
  for (const bool stream : {false, true}) {
    ProxyFixture fixture;
    const sim::AgentOptions options = make_idempotent_options(stream);
    const std::vector<sim::Turn> turns = fixture.run_concurrent_agents(5, options, "delay=100");
    ASSERT_EQ(turns.at(0).text, "Done after 0 steps.") << turns[0];
    for (const sim::Turn& turn : turns) EXPECT_EQ(turn.body, turns[0].body);
    EXPECT_EQ(fixture.make_agent(options).run_turn("delay=100").get_header("Idempotent-Replayed"), "true");
    EXPECT_EQ(fixture.provider.get_stats().request_count, 1);
    EXPECT_EQ(fixture.get_total_cost(), fixture.provider.get_billed_cost());
  }
}

TEST(Idempotency, RefusesRepeatedKeyWithDifferentBody) {
  ProxyFixture fixture;
  ASSERT_EQ(fixture.make_agent(make_idempotent_options()).run_turn("first").status, 200);
  const sim::Turn turn = fixture.make_agent(make_idempotent_options()).run_turn("second");
  EXPECT_EQ(turn.status, 400);
  EXPECT_THAT(turn.error, HasSubstr("Idempotency-Key"));
}

TEST(Idempotency, ScopesKeyToCredentials) {
  ProxyFixture fixture;
  sim::AgentOptions options = make_idempotent_options();
  for (const char* api_key : {"first", "second"}) {
    options.api_key = api_key;
    EXPECT_EQ(fixture.make_agent(options).run_turn("hello").status, 200);
  }
  EXPECT_EQ(fixture.provider.get_stats().request_count, 2);
}

TEST(Idempotency, DoesNotReplayErrorsOrGatedResponses) {
  ProxyFixture fixture("defaults: {tools: {default: ask, approval: {wait: 0s}}}");
  for (const char* directives : {"status=500", "steps=1"}) {
    const std::int64_t previous_count = fixture.provider.get_stats().request_count;
    for (int i = 0; i < 2; ++i) fixture.make_agent({.headers = {{"Idempotency-Key", directives}}}).run_turn(directives);
    EXPECT_EQ(fixture.provider.get_stats().request_count, previous_count + 2);
  }
}

}  // namespace
}  // namespace loopcurb
