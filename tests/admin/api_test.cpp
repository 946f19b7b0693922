#include "loopcurb/admin/api.hpp"

#include <thread>

#include "admin_fixture.hpp"
#include "loopcurb/policy/approvals.hpp"
#include "loopcurb/policy/budgets.hpp"

namespace loopcurb::admin {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;
using testing::HasSubstr;

json parse_json(std::string_view text) { return json::parse(text); }

policy::ApprovalStatus request_test_approval(Transaction& tx, const std::string& id, const std::string& team,
                                             Time time) {
  return policy::request_approval(tx, {.id = id, .team = team, .run = "r1", .created_at = time},
                                  {.name = "refund", .arguments = R"({"case":")" + id + "\"}"}, {});
}

TEST_F(AdminApiTest, RequiresTokenOnlyForApiPaths) {
  for (const char* authorization : {"", "Bearer", "Bearer secre", "Bearer secrets", "Basic secret"}) {
    EXPECT_EQ(send_request("GET", "/api/runs", "", authorization).status, 401) << authorization;
    EXPECT_EQ(send_request("POST", "/api/approvals/a/approve", "", authorization).status, 401) << authorization;
  }
  EXPECT_EQ(send_request("GET", "/%61pi/runs", "", "").status, 404);
  EXPECT_EQ(send_request("GET", "/api/runs", "", "bearer secret").status, 200);
  for (const char* path : {"/healthz", "/readyz", "/metrics", "/"})
    EXPECT_EQ(send_request("GET", path, "", "").status, 200);
}

TEST_F(AdminApiTest, ReportsLiveButNotReadyWhileDraining) {
  ready = false;
  EXPECT_THAT(send_request("GET", "/readyz"), testing::FieldsAre(503, testing::_, "draining\n"));
  EXPECT_EQ(send_request("GET", "/healthz").status, 200);
}

TEST_F(AdminApiTest, RejectsInvalidRequestWithCause) {
  const std::vector<std::tuple<const char*, const char*, int, const char*>> cases{
      {"GET", "/nothing", 404, R"(Unknown path "/nothing")"},
      {"GET", "/api/nothing", 404, R"(Unknown API path "/api/nothing")"},
      {"GET", "/api/runs/nobody", 404, R"(Run "nobody" was not found)"},
      {"POST", "/api/runs/nobody/stop?team=sales", 404, R"(Run "nobody" was not found)"},
      {"GET", "/api/runs/r1/stop", 405, "expected POST"},
      {"GET", "/api/runs?taem=x", 400, R"(Unknown parameter "taem")"},
      {"GET", "/api/runs?team=a&team=b", 400, R"(Duplicate parameter "team")"},
      {"GET", "/api/runs?team=%zz", 400, "percent-encoded"},
      {"GET", "/api/runs?limit=0", 400, R"("limit" is "0")"},
      {"GET", "/api/runs?outcome=good", 400, R"("outcome" is "good")"},
      {"GET", "/api/calls?cursor=x", 400, R"(parameter "cursor")"},
      {"GET", "/api/approvals?cursor=x", 400, R"("cursor" is "x")"},
      {"GET", "/api/calls?since=2027-02-30", 400, R"("since" is "2027-02-30")"},
      {"GET", "/api/calls?since=1h&until=2h", 400, R"("until" is "2h"; expected a time after since)"},
      {"GET", "/api/report?by=colour", 400, R"("by" is "colour")"},
      {"GET", "/api/report?by=minute&since=3d", 400, "last 2 days"},
      {"GET", "/api/report?by=hour&until=999999-01-01&since=1h", 400, "at most 1500 hours"},
      {"GET", "/api/ceiling", 400, R"("max_steps" is missing)"},
      {"GET", "/api/tool-calls/export?format=xml", 400, R"("format" is "xml")"},
      {"POST", "/api/pause", 400, R"("team" is missing)"},
      {"POST", "/api/pause?team=suport", 404, R"(no team "suport")"},
      {"POST", "/api/pause?team=support&agent=triag", 404, R"(no agent "triag")"},
  };
  for (const auto& [method, target, status, expected_message] : cases) {
    const net::Response response = send_request(method, target);
    EXPECT_EQ(response.status, status) << target;
    EXPECT_THAT(parse_json(response.body)["error"]["message"].get<std::string>(), HasSubstr(expected_message));
  }
  EXPECT_EQ(send_request("POST", "/api/pause", "team=sales").status, 400);
  EXPECT_EQ(send_request("POST", "/api/pause", std::string(20'000, ' ')).status, 413);
}

TEST_F(AdminApiTest, StatusReportsBaseUrlsAndCallsSeen) {
  EXPECT_EQ(get_json("/api/status")["upstreams"][0]["base_url"], "http://127.0.0.1:1/openai");
  EXPECT_EQ(get_json("/api/status")["calls_seen"], false);
  record_call(make_step_record("sales", "r1", 1));
  EXPECT_EQ(get_json("/api/status")["calls_seen"], true);
}

TEST_F(AdminApiTest, FiltersAndPaginatesCallsNewestFirst) {
  for (int i = 1; i <= 3; ++i) record_call(make_step_record("support", "r1", i));
  record_call(make_step_record("sales", "r2", 1));
  const json first_page = get_json("/api/calls?team=support&limit=2");
  EXPECT_EQ(extract_field(first_page["calls"], "step"), parse_json("[3,2]"));
  const json second_page =
      get_json("/api/calls?team=support&limit=2&cursor=" + first_page["next_cursor"].get<std::string>());
  EXPECT_EQ(extract_field(second_page["calls"], "step"), parse_json("[1]"));
  EXPECT_EQ(second_page["next_cursor"], nullptr);
  EXPECT_EQ(get_json("/api/calls?since=2027-01-02T20:00:02%2B09:00")["calls"].size(), 2U);
  EXPECT_EQ(get_json("/api/calls?since=30m")["calls"].size(), 0U);
}

TEST_F(AdminApiTest, ReturnsRunWithItsSteps) {
  for (int i = 1; i <= 2; ++i) {
    CallRecord call = make_step_record("support", "a/b c", i);
    call.agent = "triage";
    if (i == 2) call.cache_break = {CacheCause::history, 3, kNanoUsdPerUsd / 2};
    if (i == 2) call.lost_facts = {"refund_limit"};
    record_call(call);
  }
  const json run = get_json("/api/runs/a%2Fb%20c");
  EXPECT_EQ(run["usd"], 2);
  EXPECT_EQ(run["max_steps"], 12);
  EXPECT_EQ(extract_field(run["calls"], "cache_break"),
            parse_json(R"([null, {"cause": "history", "message": 3, "usd": 0.5}])"));
  EXPECT_EQ(extract_field(run["calls"], "lost_facts"), parse_json(R"([[], ["refund_limit"]])"));
}

TEST_F(AdminApiTest, RequiresTeamForAmbiguousRunId) {
  record_call(make_step_record("support", "r1", 1));
  record_call(make_step_record("sales", "r1", 1));
  for (const net::Response& response :
       {send_request("GET", "/api/runs/r1"), send_request("POST", "/api/runs/r1/stop")}) {
    EXPECT_EQ(response.status, 409);
    EXPECT_EQ(parse_json(response.body)["error"]["teams"], parse_json(R"(["sales", "support"])"));
  }
  EXPECT_EQ(get_json("/api/runs/r1?team=sales")["team"], "sales");
}

TEST_F(AdminApiTest, ReplacesInvalidUtf8InNames) {
  CallRecord call = make_step_record("sales", "r\xff", 1);
  call.user = "\xc3";
  record_call(call);
  EXPECT_EQ(get_json("/api/runs/r%FF")["user"], "\uFFFD");
  EXPECT_EQ(get_json("/api/report?by=user")["rows"][0]["name"], "\uFFFD");
  EXPECT_TRUE(parse_json(send_request("GET", "/api/runs?%FF=1").body).contains("error"));
}

TEST_F(AdminApiTest, ReportIncludesTotalsAndCacheBreakCause) {
  for (int i = 1; i <= 8; ++i) {
    CallRecord call = make_step_record("support", "r1", i);
    call.agent = "triage";
    if (i > 1) call.cache_break = {.cause = CacheCause::system, .cost = kNanoUsdPerUsd / 2};
    if (i == 8) call.run_outcome = {RunState::limited, Reason::max_steps};
    record_call(call);
  }
  record_call(make_step_record("sales", "r2", 1));
  const json report = get_json("/api/report?by=team&since=7d");
  EXPECT_EQ(extract_field(report["rows"], "name"), parse_json(R"(["support", "sales"])"));
  EXPECT_EQ(report["rows"][0]["median_steps"], 8);
  EXPECT_EQ(report["rows"][0]["share_at_ceiling"], 1);
  EXPECT_EQ(report["total"]["usd"], 9);
  EXPECT_EQ(report["cache_breaks"][0]["summary"],
            "The system prompt of support/triage changes on nearly every step, which cost $3.50");
  EXPECT_EQ(get_json("/api/ceiling?max_steps=5&team=support"),
            parse_json(R"({"max_steps": 5, "runs": 1, "runs_cut": 1, "share_cut": 1, "usd": 8, "saved_usd": 3})"));
}

TEST_F(AdminApiTest, ReportIntervalsUseConfiguredZoneAndIncludeEmptyOnes) {
  record_call(make_step_record("sales", "r1", 1));
  const json days = get_json("/api/report?by=day&since=2027-01-01")["rows"];
  EXPECT_EQ(extract_field(days, "name"), parse_json(R"(["2027-01-01", "2027-01-02"])"));
  EXPECT_EQ(days[1]["begin"], "2027-01-01T15:00:00Z");
  EXPECT_EQ(extract_field(days, "usd"), parse_json("[0, 1]"));
  const json minutes = get_json("/api/report?by=minute")["rows"];
  EXPECT_EQ(minutes.size(), 61U);
  EXPECT_EQ(minutes[0]["calls"], 1);
}

TEST_F(AdminApiTest, ParsesDatesInConfiguredZoneAndClampsTimes) {
  const std::vector<std::pair<std::string, std::string>> cases{{"2027-01-02", "2027-01-01T15:00:00Z"},
                                                               {"2027-01-02T01:02:03.9-01:00", "2027-01-02T02:02:03Z"},
                                                               {"1900-01-01", "1970-01-01T00:00:00Z"},
                                                               {"1900-01-01T00:00:00Z", "1970-01-01T00:00:00Z"}};
  for (const auto& [since, expected_time] : cases) {
    EXPECT_EQ(get_json("/api/report?since=" + since)["since"], expected_time) << since;
  }
}

TEST_F(AdminApiTest, ListsBudgetRowPerUserWithSpend) {
  EXPECT_EQ(extract_field(get_json("/api/budgets")["budgets"], "each"), parse_json(R"(["", "user"])"));
  for (const char* user : {"ann", "bo", "bo"}) {
    CallRecord call = make_step_record("support", "r1", 1);
    call.user = user;
    record_call(call);
  }
  BudgetStatus user_budget = policy::list_configured_budgets(*config, kNoon).at(1);
  user_budget.user = "bo";
  run_transaction([&](Transaction& tx) { tx.restore(policy::make_budget_claim(user_budget, 2100)); });

  const json budgets = get_json("/api/budgets")["budgets"];
  EXPECT_EQ(extract_field(budgets, "user"), parse_json(R"(["", "bo", "ann"])"));
  EXPECT_EQ(extract_field(budgets, "limit"), parse_json("[500, 9000, 9000]"));
  EXPECT_EQ(budgets[1]["spent"], 2100);
  EXPECT_EQ(get_json("/api/budgets?limit=1")["budgets"].size(), 2U);
  EXPECT_EQ(get_json("/api/budgets?team=sales")["budgets"].size(), 0U);
  EXPECT_THAT(send_request("GET", "/metrics").body, HasSubstr("loopcurb_budget_limit_usd{"));
}

TEST_F(AdminApiTest, PausesAndResumesAgent) {
  EXPECT_EQ(request_json("POST", "/api/pause", R"({"team": "support", "agent": "triage"})")["changed"], true);
  EXPECT_EQ(request_json("POST", "/api/pause?team=support&agent=triage")["changed"], false);
  EXPECT_EQ(extract_field(get_json("/api/pauses")["pauses"], "agent"), parse_json(R"(["triage"])"));
  EXPECT_EQ(request_json("POST", "/api/resume?team=support&agent=triage")["changed"], true);
  EXPECT_EQ(get_json("/api/pauses")["pauses"].size(), 0U);
}

TEST_F(AdminApiTest, ContinuesApprovalPaginationAfterCursorIsDecided) {
  run_transaction([](Transaction& tx) {
    request_test_approval(tx, "a", "support", kNoon - 3s);
    request_test_approval(tx, "b", "sales", kNoon - 2s);
    request_test_approval(tx, "c", "support", kNoon - 1s);
  });
  const json first_page = get_json("/api/approvals?team=support&limit=1");
  EXPECT_EQ(extract_field(first_page["approvals"], "id"), parse_json(R"(["c"])"));
  request_json("POST", "/api/approvals/c/deny");
  EXPECT_EQ(extract_field(
                get_json("/api/approvals?cursor=" + first_page["next_cursor"].get<std::string>())["approvals"], "id"),
            parse_json(R"(["b", "a"])"));
}

TEST_F(AdminApiTest, KeepsFirstDecisionAndRecordsItInAuditTrail) {
  run_transaction([](Transaction& tx) { request_test_approval(tx, "a", "support", kNoon); });
  CallRecord call = make_step_record("support", "r1", 1);
  call.tool_calls = {{.tool = "refund", .action = ToolAction::ask, .outcome = ToolOutcome::pending, .approval = "a"}};
  record_call(call);

  EXPECT_EQ(request_json("POST", "/api/approvals/a/deny", R"({"by": "maria"})")["decision"], "denied");
  EXPECT_EQ(send_request("POST", "/api/approvals/a/approve").status, 409);
  EXPECT_EQ(send_request("POST", "/api/approvals/z/approve").status, 404);
  const json audit_entry = get_json("/api/tool-calls")["tool_calls"][0];
  EXPECT_EQ(audit_entry["outcome"], "denied");
  EXPECT_EQ(audit_entry["decided_by"], "maria");
}

TEST_F(AdminApiTest, ExportsEveryToolCallOnce) {
  for (int i = 1; i <= 3; ++i) {
    CallRecord call = make_step_record("support", "r1", i);
    call.tool_calls.assign(400, {.tool = "search", .arguments = "=1+1"});
    record_call(call);
  }
  const std::string csv = send_request("GET", "/api/tool-calls/export").body;
  EXPECT_THAT(csv, testing::StartsWith("time,team,"));
  EXPECT_THAT(csv, HasSubstr(",search,'=1+1,"));
  EXPECT_EQ(std::ranges::count(csv, '\n'), 1201);
  EXPECT_EQ(std::ranges::count(send_request("GET", "/api/tool-calls/export?format=jsonl").body, '\n'), 1200);
}

TEST_F(AdminApiTest, ServesHealthChecksAndApprovalsWhileLedgerIsBlocked) {
  run_transaction([](Transaction& tx) { request_test_approval(tx, "a", "support", kNoon); });
  std::jthread report_thread;
  const std::scoped_lock lock(storage->queries_mutex);
  report_thread = std::jthread([this] { get_json("/api/report"); });
  storage->query_count.wait(0);

  for (const char* path : {"/readyz", "/metrics", "/api/approvals"}) EXPECT_EQ(send_request("GET", path).status, 200);
  EXPECT_EQ(send_request("POST", "/api/approvals/a/approve").status, 200);
  EXPECT_EQ(send_request("POST", "/api/pause?team=sales").status, 200);
}

TEST(Csv, EscapesTextButNotNumbers) {
  EXPECT_EQ(format_csv_row(Json::array({"=A1", " @x", "-1", -1, 2.6e-05, nullptr, "a,\"b\"", "\t+1\n\x1b[2J"})),
            R"('=A1,' @x,'-1,-1,0.000026,,"a,""b""",\t+1\n\x1b[2J)"
            "\n");
}

}  // namespace
}  // namespace loopcurb::admin
