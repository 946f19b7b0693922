#include <fmt/format.h>

#include <future>

#include "tool_gate_fixture.hpp"

namespace loopcurb {
namespace {

void decide_pending_approval(const ProxyFixture& fixture, const std::string& verb) {
  ASSERT_TRUE(wait_until([&] { return !fixture.call_admin_api("/api/approvals")["approvals"].empty(); }));
  fixture.call_admin_api(
      fmt::format("/api/approvals/{}/{}?by=tester",
                  fixture.call_admin_api("/api/approvals")["approvals"][0]["id"].get<std::string>(), verb),
      "POST");
}

class Approvals : public ApiVariantTest {
 protected:
  static sim::Turn request_refund(const ProxyFixture& fixture, const char* session = "s", int amount = 250) {
    return fixture.make_agent(make_agent_options({.tools = kTools, .headers = {{"X-Loopcurb-Session", session}}}))
        .run_turn(fmt::format(R"(call=refund:{{"amount":{}}})", amount));
  }

  static void expect_approval_required(const sim::Turn& turn) {
    EXPECT_THAT(turn.text, HasSubstr("A person must confirm")) << turn;
    EXPECT_TRUE(turn.executed_tool_calls.empty());
  }
};
INSTANTIATE_FOR_API_VARIANTS(Approvals);

TEST_P(Approvals, AppliesApprovalDecisionToWaitingCall) {
  for (const std::string verb : {"approve", "deny"}) {
    ProxyFixture fixture(make_rules_config("wait: 1m"));
    sim::Agent agent = fixture.make_agent(make_agent_options({.tools = kTools, .thinking = true}));
    auto turn =
        std::async(std::launch::async, [&] { return agent.run_turn(R"(think talk call=refund:{"amount":250})"); });
    decide_pending_approval(fixture, verb);
    const sim::Turn result = turn.get();
    EXPECT_EQ(result.stop_reason, sim::StopReason::end) << result;
    EXPECT_EQ(result.executed_tool_calls.size(), verb == "approve" ? 1 : 0);
    const Json audit = fixture.call_admin_api("/api/tool-calls")["tool_calls"].at(0);
    EXPECT_EQ(audit["outcome"], verb == "approve" ? "ran" : "denied");
    EXPECT_EQ(audit["decided_by"], "tester");
    EXPECT_EQ(fixture.call_admin_api("/api/runs")["runs"].at(0)["outcome"], "completed");
    expect_next_turn_succeeds(fixture, agent);
  }
}

TEST_P(Approvals, PersistsPendingApprovalAcrossRestart) {
  ProxyFixture fixture(make_rules_config("wait: 0s"));
  expect_approval_required(request_refund(fixture));
  fixture.restart();
  decide_pending_approval(fixture, "approve");
  EXPECT_EQ(request_refund(fixture).executed_tool_calls.size(), 1);
}

TEST_P(Approvals, ConsumesApprovalOnceAndOnlyForSameSessionAndArguments) {
  ProxyFixture fixture(make_rules_config("wait: 0s"));
  expect_approval_required(request_refund(fixture));
  decide_pending_approval(fixture, "approve");
  expect_approval_required(request_refund(fixture, "another"));
  expect_approval_required(request_refund(fixture, "s", 251));
  EXPECT_EQ(request_refund(fixture).executed_tool_calls.size(), 1);
  expect_approval_required(request_refund(fixture));
}

class ApprovalWebhook : public ::testing::Test {
 protected:
  sim::Turn request_refund() const {
    return fixture.make_agent({.tools = kTools}).run_turn(R"(call=refund:{"amount":250})");
  }

  StubServer webhook;
  ProxyFixture fixture{
      make_rules_config(fmt::format("wait: 2s, webhook: '{}/ask', secret: webhook-secret-123456", webhook.get_url()))};
};

TEST_F(ApprovalWebhook, AppliesWebhookDecision) {
  webhook.set_json_response(R"({"decision":"approve"})");
  EXPECT_EQ(request_refund().executed_tool_calls.size(), 1);
  webhook.set_json_response(R"({"decision":"deny"})");
  EXPECT_EQ(request_refund().get_header("X-Loopcurb-Reason"), "tool_denied");
}

TEST_F(ApprovalWebhook, SendsSignedToolCall) {
  webhook.set_json_response(R"({"decision":"deny"})");
  request_refund();
  const StubServer::Request request = webhook.get_last_request();
  EXPECT_EQ(request.target, "/ask");
  EXPECT_EQ(request.headers.get("X-Loopcurb-Signature"),
            "sha256=" + compute_hmac_sha256_hex("webhook-secret-123456", request.body));
  EXPECT_EQ(Json::parse(request.body)["arguments"], R"({"amount":250})");
}

TEST_F(ApprovalWebhook, DoesNotApproveOnWebhookFailure) {
  webhook.set_response({.status = 500, .chunks = {R"({"decision":"approve"})"}});
  EXPECT_EQ(request_refund().get_header("X-Loopcurb-Reason"), "needs_human");
  EXPECT_GT(webhook.get_request_count(), 0);
  EXPECT_EQ(fixture.call_admin_api("/api/approvals")["approvals"].size(), 1);
}

}  // namespace
}  // namespace loopcurb
