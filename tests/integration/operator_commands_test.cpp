#include <gmock/gmock.h>

#include <future>
#include <nlohmann/json.hpp>

#include "command_line_fixture.hpp"
#include "loopcurb/app/config_file.hpp"
#include "loopcurb/app/service.hpp"
#include "loopcurb/sim/agent.hpp"
#include "loopcurb/sim/provider.hpp"

namespace loopcurb::app {
namespace {

using testing::AllOf;

class OperatorCommandsTest : public CommandLineTest {
 protected:
  void start_service(const std::string& extra_admin_yaml = {}) {
    config_text = "listen: 0\nadmin: {listen: 0" + extra_admin_yaml + "}\n" + provider.make_config() +
                  "\ndefaults: {tools: {rules: [{match: refund, action: ask}]}}";
    service = Service::start(parse_config(config_text).value(), data_dir).value();
  }

  sim::Agent make_agent(const std::string& team, sim::Tool tool = {"lookup"}) const {
    return sim::Agent({.url = service->get_proxy_url() + "/t/" + team + "/a/triage/openai",
                       .tools = {std::move(tool)},
                       .headers = {{"X-Loopcurb-Run", "r 1"}}});
  }

  nlohmann::json run_json_command(std::vector<std::string> arguments) const {
    arguments.insert(arguments.end(), {"--format", "json"});
    return nlohmann::json::parse(run_command(std::move(arguments)));
  }

  /// Records a step that cost $41, entirely due to a cache break, and made `tool_call_count` tool calls.
  void record_step(const std::string& user, std::int64_t tool_call_count = 1) const {
    const Time now = get_system_time();
    const ToolAudit tool_call{.tool = "lookup", .arguments = "=cmd|\x1b[2J\n"};
    service->get_storage().get_ledger().close_call(
        {.id = generate_call_id(now),
         .time = now,
         .team = "support",
         .agent = "triage",
         .user = user,
         .run = "r 1",
         .step = 2,
         .kind = CallKind::step,
         .cost = 41 * kNanoUsdPerUsd,
         .cache_break = {.cause = CacheCause::system, .cost = 41 * kNanoUsdPerUsd},
         .lost_facts = {"refund_limit"},
         .tool_calls = std::vector(static_cast<std::size_t>(tool_call_count), tool_call)});
  }

  sim::Provider provider;
  std::string config_text;
  std::unique_ptr<Service> service;
};

TEST_F(OperatorCommandsTest, ReportMatchesProviderBillWithAndWithoutRunningProxy) {
  start_service();
  make_agent("support").run_turn("steps=3");
  ASSERT_TRUE(
      wait_until([&] { return run_json_command({"report"})["total"]["calls"] == provider.get_stats().billed_count; }));
  const nlohmann::json rows = run_json_command({"report", "--by", "agent"})["rows"];
  EXPECT_EQ(rows[0]["usd"], to_usd(provider.get_billed_cost()));
  const std::string run = run_command({"runs", "r 1"});

  service.reset();
  EXPECT_EQ(run_json_command({"report", "--by", "agent"})["rows"], rows);
  EXPECT_EQ(run_command({"runs", "r 1"}), run);
  EXPECT_THAT(run_command({"audit"}), HasSubstr("lookup"));
  EXPECT_THAT(run_command({"approvals"}, 2), HasSubstr("No proxy is running"));
}

TEST_F(OperatorCommandsTest, DescribesCacheBreaksAndLostFacts) {
  start_service();
  record_step("ann");
  EXPECT_THAT(run_command({"report", "--since", "1h"}),
              HasSubstr("The system prompt of support/triage changes on nearly every step, which cost $41.00 since"));
  EXPECT_THAT(run_command({"runs", "r 1"}),
              HasSubstr("cache break: system prompt changed ($41.00); lost refund_limit"));
  EXPECT_THAT(run_command({"report", "--try-ceiling", "1"}), HasSubstr("would have cut 1 of 1 run (100%)"));
}

TEST_F(OperatorCommandsTest, EscapesUntrustedTextInEveryFormat) {
  start_service();
  record_step("@ann\x1b]0;x\a\u009b");
  const std::vector<std::vector<std::string>> commands{
      {"report", "--by", "user"}, {"runs"}, {"runs", "r 1"}, {"audit"}};
  for (std::vector<std::string> arguments : commands) {
    arguments.insert(arguments.end(), {"--format", ""});
    for (const char* format : {"table", "json", "csv"}) {
      arguments.back() = format;
      EXPECT_THAT(run_command(arguments),
                  AllOf(testing::AnyOf(HasSubstr("@ann"), HasSubstr("cmd|")), Not(HasSubstr("\x1b")),
                        Not(HasSubstr("\u009b")), Not(HasSubstr(",="))));
    }
  }
  EXPECT_THAT(run_command({"audit", "--format", "csv"}), AllOf(HasSubstr("'@ann"), HasSubstr(R"(,'=cmd|\x1b[2J\n,)")));
}

TEST_F(OperatorCommandsTest, ExportsAllRowsAndNotesTruncatedTable) {
  start_service();
  for (int i = 0; i < 3; ++i) record_step("ann", 400);
  EXPECT_EQ(run_json_command({"audit"})["tool_calls"].size(), 1200U);
  EXPECT_EQ(run_json_command({"audit", "--limit", "7"})["tool_calls"].size(), 7U);
  EXPECT_EQ(run_json_command({"audit", "--user", "bo"})["tool_calls"].size(), 0U);
  EXPECT_EQ(std::ranges::count(run_command({"audit", "--format", "csv"}), '\n'), 1201);
  EXPECT_THAT(run_command({"audit"}), HasSubstr("the newest 50"));
}

TEST_F(OperatorCommandsTest, StopEndsRunOfSpecifiedTeamOnly) {
  start_service();
  make_agent("sales").run_turn("steps=2");
  const auto stop_run = [&](const sim::ToolCall& /*call*/) {
    EXPECT_THAT(run_command({"stop", "r 1"}, 2), HasSubstr("sales, support. Use --team."));
    EXPECT_THAT(run_command({"stop", "r 1", "--team", "support"}), HasSubstr("Stopped run r 1 of support/triage"));
    return "done";
  };
  const sim::Turn turn = make_agent("support", {"lookup", stop_run}).run_turn("steps=9");
  EXPECT_EQ(turn.get_header("X-Loopcurb-Reason"), "stopped");
  EXPECT_EQ(run_json_command({"runs", "r 1", "--team", "support"})["outcome"], "stopped");
  EXPECT_NE(run_json_command({"runs", "r 1", "--team", "sales"})["outcome"], "stopped");
}

TEST_F(OperatorCommandsTest, RefusesPausedAgentUntilResumed) {
  start_service();
  run_command({"pause", "support", "triage"});
  EXPECT_THAT(run_command({"pause"}), HasSubstr("triage"));
  EXPECT_EQ(make_agent("support").run_turn("steps=2").get_header("X-Loopcurb-Reason"), "stopped");
  EXPECT_EQ(make_agent("sales").run_turn("steps=2").stop_reason, sim::StopReason::end);
  run_command({"resume", "--team", "support", "--agent", "triage"});
  const auto resumed_turn = make_agent("support").run_turn("steps=2");
  EXPECT_EQ(resumed_turn.stop_reason, sim::StopReason::end);
  EXPECT_EQ(resumed_turn.get_header("X-Loopcurb-Reason"), "");
}

TEST_F(OperatorCommandsTest, RunsToolOnlyIfApproved) {
  start_service();
  for (const std::string action : {"approve", "deny"}) {
    auto turn = std::async(std::launch::async, [&] { return make_agent(action, {"refund"}).run_turn("steps=1"); });
    nlohmann::json approvals;
    ASSERT_TRUE(wait_until([&] { return !(approvals = run_json_command({"approvals"})["approvals"]).empty(); }));
    const std::string id = approvals[0]["id"];
    EXPECT_THAT(run_command({action, id, "--by", "maria"}), HasSubstr(id + " as maria"));
    EXPECT_THAT(run_command({"approve", id}, 2), HasSubstr("has already been decided"));
    EXPECT_EQ(turn.get().executed_tool_calls.size(), action == "approve" ? 1U : 0U);
    EXPECT_THAT(run_command({"audit", "--team", action}), HasSubstr("maria"));
  }
}

TEST_F(OperatorCommandsTest, ReadsTokenFromConfigOrOption) {
  start_service(", token: a-long-enough-admin-token");
  EXPECT_THAT(run_command({"approvals"}, 2), HasSubstr("rejected the admin token"));
  EXPECT_THAT(run_command({"runs", "--token", "wrong"}, 2), HasSubstr("rejected the admin token"));
  EXPECT_THAT(run_command({"runs"}), HasSubstr("No runs"));
  run_command({"approvals", "--config", write_file("loopcurb.yaml", config_text)});
  run_command({"approvals", "--admin", service->get_admin_url() + '/', "--token", service->get_admin_token()});
}

TEST_F(OperatorCommandsTest, ProbeFailsBelowThreshold) {
  const std::string state =
      write_file("state.json", R"({"facts": {"limit": {"value": 250}, "owner": {"value": "Zoë"}}})");
  const std::string before =
      write_file("before.json", R"({"messages": [{"role": "user", "content": "Zo\u00eb: 250"}]})");
  const std::string after = write_file("after.json", R"({"contents": [{"parts": [{"text": "Zoë: 1250"}]}]})");
  EXPECT_EQ(run_json_command({"probe", "--state", state, before})["score"], 1);
  EXPECT_THAT(run_command({"probe", "--state", state, before, after}, 1), HasSubstr("50%  limit"));
  run_command({"probe", "--state", state, after, "--threshold", "0.5"});
  EXPECT_THAT(run_command({"probe", "--state", state, write_file("cut.json", "{")}, 2), HasSubstr("cut.json"));
  EXPECT_THAT(run_command({"probe", "--state", before, before}, 2), HasSubstr("unknown key"));
}

}  // namespace
}  // namespace loopcurb::app
