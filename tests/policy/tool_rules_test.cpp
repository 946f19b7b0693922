#include "loopcurb/policy/tool_rules.hpp"

#include <gmock/gmock.h>

#include <random>

namespace loopcurb::policy {
namespace {

ToolAction evaluate_refund(const ToolPolicy& tools, std::string arguments, std::string_view user = "ann") {
  return evaluate_tool_rules(tools, user, {.name = "refund", .arguments = std::move(arguments)}).action;
}

ToolPolicy make_policy(ArgumentCondition condition, ToolAction action, ToolAction default_action = ToolAction::allow) {
  return {.default_action = default_action,
          .rules = {{.match = "refund", .args = {std::move(condition)}, .action = action}}};
}

TEST(ToolRules, AppliesFirstMatchingRule) {
  const ToolPolicy tools{.default_action = ToolAction::deny,
                         .rules = {{.match = "read_secret", .action = ToolAction::ask}, {.match = "read_*"}}};
  EXPECT_THAT(evaluate_tool_rules(tools, "", {.name = "read_secret"}), testing::FieldsAre(ToolAction::ask, "rule 1"));
  EXPECT_THAT(evaluate_tool_rules(tools, "", {.name = "read_file"}), testing::FieldsAre(ToolAction::allow, "rule 2"));
  EXPECT_THAT(evaluate_tool_rules(tools, "", {.name = "write_file"}), testing::FieldsAre(ToolAction::deny, "default"));
}

TEST(ToolRules, MatchesNameWithOrWithoutGroup) {
  const ToolCall call{.name = "delete", .group = "crm"};
  for (const char* match : {"delete", "crm.delete", "crm.*"}) {
    EXPECT_EQ(evaluate_tool_rules({.rules = {{.match = match, .action = ToolAction::deny}}}, "", call).action,
              ToolAction::deny);
  }
  EXPECT_EQ(evaluate_tool_rules({.rules = {{.match = "wiki.*", .action = ToolAction::deny}}}, "", call).action,
            ToolAction::allow);
}

TEST(ToolRules, AppliesOnlyRestrictiveUserRulesToAnonymousCaller) {
  const ToolPolicy trial{.rules = {{.users = {"trial-*"}, .action = ToolAction::deny}}};
  EXPECT_EQ(evaluate_refund(trial, "{}", "trial-7"), ToolAction::deny);
  EXPECT_EQ(evaluate_refund(trial, "{}", "ann"), ToolAction::allow);
  EXPECT_EQ(evaluate_refund(trial, "{}", ""), ToolAction::deny);

  const ToolPolicy named_users{.default_action = ToolAction::deny, .rules = {{.users = {"*"}}}};
  EXPECT_EQ(evaluate_refund(named_users, "{}", "ann"), ToolAction::allow);
  EXPECT_EQ(evaluate_refund(named_users, "{}", ""), ToolAction::deny);
}

TEST(ToolRules, ComparesNumbersInAnyNotation) {
  const ToolPolicy tools = make_policy({.pointer = "/amount", .above = 100}, ToolAction::ask);
  for (const std::string amount : {"100", "1e2", "99.99", "-5", "100.00000000000000000000"}) {
    EXPECT_EQ(evaluate_refund(tools, R"({"amount":)" + amount + "}"), ToolAction::allow) << amount;
  }
  for (const std::string amount :
       {"101", "100.01", "1e3", "18446744073709551615", "1e30", "100.00000000000000000001"}) {
    EXPECT_EQ(evaluate_refund(tools, R"({"amount":)" + amount + "}"), ToolAction::ask) << amount;
  }
}

TEST(ToolRules, ComparesEqualsByJsonValue) {
  const ToolPolicy tools = make_policy({.pointer = "/to", .equals = R"({"a":1,"b":"é"})"}, ToolAction::deny);
  EXPECT_EQ(evaluate_refund(tools, R"({"to": {"b": "\u00e9", "a": 1.0}})"), ToolAction::deny);
  EXPECT_EQ(evaluate_refund(tools, R"({"to": {"b": "e", "a": 1}})"), ToolAction::allow);

  const ToolPolicy allow_list = make_policy({.pointer = "/id", .equals = "-1"}, ToolAction::allow, ToolAction::deny);
  EXPECT_EQ(evaluate_refund(allow_list, R"({"id":-1})"), ToolAction::allow);
  EXPECT_EQ(evaluate_refund(allow_list, R"({"id":18446744073709551615})"), ToolAction::deny);
}

TEST(ToolRules, ResolvesPointersWithArraysAndEscapes) {
  const ToolPolicy tools = make_policy({.pointer = "/files/1/a~1b~0", .matches = "/etc/*"}, ToolAction::deny);
  EXPECT_EQ(evaluate_refund(tools, R"({"files":[0,{"a/b~":"\/etc\/passwd"}]})"), ToolAction::deny);
  EXPECT_EQ(evaluate_refund(tools, R"({"files":[0,{"a/b~":"/tmp/x"}]})"), ToolAction::allow);
  EXPECT_EQ(evaluate_refund(tools, R"({"files":[0]})"), ToolAction::allow);
}

TEST(ToolRules, MatchesRootAndFreeTextWithEmptyPointer) {
  const ToolPolicy tools = make_policy({.matches = "*DROP*"}, ToolAction::deny);
  EXPECT_EQ(evaluate_refund(tools, R"({"sql":"\u0044ROP TABLE t"})"), ToolAction::deny);
  EXPECT_EQ(evaluate_tool_rules(tools, "", {.name = "refund", .arguments = "DROP it", .type = "custom"}).action,
            ToolAction::deny);
  EXPECT_EQ(evaluate_tool_rules(tools, "", {.name = "refund", .arguments = "keep it", .type = "custom"}).action,
            ToolAction::allow);
}

TEST(ToolRules, NeverAllowsUnevaluableArguments) {
  const std::vector<std::string> invalid_arguments{
      R"({"amount":5)",
      R"({"amount":5}x)",
      std::string(R"({"amount":5})") + '\0' + "x",
      R"({"amount":500,"amount":5})",
      R"({"amount":500,"\u0061mount":5})",
      R"({"amount":5,"Amount":500})",
      R"({"amount":"5"})",
      R"({"amount":null})",
      R"({"amount":[5]})",
      R"({"amount":1e999})",
      R"({"amount":NaN})",
      R"([{"amount":5}])",
      R"("{\"amount\":5}")",
      R"({"amount":5,"x":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}",
      R"({"amount":5,"x":")" + std::string(2'000'000, 'x') + "\"}"};
  const ArgumentCondition large{.pointer = "/amount", .above = 100};
  const ArgumentCondition small{.pointer = "/amount", .below = 100};
  ASSERT_EQ(evaluate_refund(make_policy(large, ToolAction::deny), R"({"amount":5})"), ToolAction::allow);
  ASSERT_EQ(evaluate_refund(make_policy(small, ToolAction::allow), R"({"amount":5})"), ToolAction::allow);
  for (const std::string& arguments : invalid_arguments) {
    SCOPED_TRACE(arguments.substr(0, 40));
    EXPECT_EQ(evaluate_refund(make_policy(large, ToolAction::deny), arguments), ToolAction::deny);
    EXPECT_EQ(evaluate_refund(make_policy(large, ToolAction::ask), arguments), ToolAction::ask);
    EXPECT_EQ(evaluate_refund(make_policy(large, ToolAction::ask, ToolAction::deny), arguments), ToolAction::deny);
    EXPECT_EQ(evaluate_refund(make_policy(small, ToolAction::allow), arguments), ToolAction::deny);
    EXPECT_EQ(evaluate_refund(make_policy(small, ToolAction::allow, ToolAction::ask), arguments), ToolAction::ask);
  }
  const ToolCall truncated_call{.name = "refund", .arguments = R"({"amount":5})", .oversized = true};
  EXPECT_EQ(evaluate_tool_rules(make_policy(large, ToolAction::deny), "", truncated_call).action, ToolAction::deny);
}

TEST(ToolRules, DoesNotBypassNumericLimitWhenValueIsMissing) {
  EXPECT_EQ(evaluate_refund(make_policy({.pointer = "/amount", .above = 100}, ToolAction::ask), "{}"), ToolAction::ask);
  EXPECT_EQ(evaluate_refund(make_policy({.pointer = "/amount", .below = 100}, ToolAction::allow, ToolAction::deny), ""),
            ToolAction::deny);
  EXPECT_EQ(evaluate_refund(make_policy({.pointer = "/force", .equals = "true"}, ToolAction::deny), ""),
            ToolAction::allow);
}

TEST(ToolRules, SkipsRuleWhenAnyConditionFails) {
  const ToolPolicy tools{
      .rules = {{.args = {{.pointer = "/op", .equals = R"("pay")"}, {.pointer = "/amount", .above = 100}},
                 .action = ToolAction::deny}}};
  EXPECT_EQ(evaluate_refund(tools, R"({"op":"look"})"), ToolAction::allow);
  EXPECT_EQ(evaluate_refund(tools, R"({"op":"pay"})"), ToolAction::deny);
}

TEST(ToolRules, AllowsByNameOnlyIfNoArgumentConditionApplies) {
  const ToolPolicy tools = make_policy({.pointer = "/amount", .below = 100}, ToolAction::allow);
  EXPECT_FALSE(is_allowed_by_name(tools, "", {.name = "refund"}));
  EXPECT_TRUE(is_allowed_by_name(tools, "", {.name = "search"}));
  EXPECT_FALSE(is_allowed_by_name({.default_action = ToolAction::ask}, "", {.name = "search"}));
  EXPECT_TRUE(
      is_allowed_by_name({.default_action = ToolAction::ask, .rules = {{.match = "s*"}}}, "", {.name = "search"}));
}

TEST(AuditedArguments, MasksCredentials) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"user":"ann","password":"a \"b\" c"})", R"({"user":"ann","password":"[masked]"})"},
      {R"({"X-Api-Key" : "abc", "n":1})", R"({"X-Api-Key" : "[masked]", "n":1})"},
      {R"({"pass":1234,"credentials":{"a":["}"]},"n":1})", R"({"pass":"[masked]","credentials":"[masked]","n":1})"},
      {R"({"body":"{\"accessToken\":\"abc\"}"})", R"({"body":"{\"accessToken\":\"[masked]\"}"})"},
      {R"({"cmd":"curl -H 'Authorization: Basic YTpi' x"})", R"({"cmd":"curl -H 'Authorization: Basic [masked]' x"})"},
      {R"({"cmd":"DB_PASSWORD=p@ss db --token abc"})", R"({"cmd":"DB_PASSWORD=[masked] db --token [masked]"})"},
      {R"({"url":"postgres://ann:s3cret@db/x?token=a&b=1"})",
       R"({"url":"postgres://ann:[masked]@db/x?token=[masked]&b=1"})"},
      {R"({"note":"key:\nsk-abcdefghijklmnop0123 ok"})", R"({"note":"key:\n[masked] ok"})"},
      {R"({"h":"Bearer abcdefghijklmnop0123"})", R"({"h":"Bearer [masked]"})"},
      {R"("-----BEGIN EC PRIVATE KEY-----\nMHc+\n-----END")", R"("-----BEGIN EC PRIVATE KEY-----[masked]-----END")"},
  };
  for (const auto& [arguments, expected] : cases) EXPECT_EQ(format_audit_arguments({}, arguments), expected);
}

TEST(AuditedArguments, LeavesNonCredentialTextUnchanged) {
  for (const char* arguments :
       {R"({"max_tokens":5,"q":"reset my password please","url":"http://db:5432/a@b"})",
        R"({"secret":true,"task":"risk-assessment-for-the-quarter"})", R"x({"cmd":"PASSWORD=$(rm -r data) run"})x"}) {
    EXPECT_EQ(format_audit_arguments({}, arguments), arguments);
  }
}

TEST(AuditedArguments, TruncatesWithoutExposingPartialKey) {
  const std::string masked = format_audit_arguments({}, std::string(2040, ' ') + "sk-" + std::string(1'000'000, 'a'));
  EXPECT_EQ(masked, std::string(2040, ' ') + "[masked]…");
}

TEST(AuditedArguments, TruncatesAtTwoKibibytes) {
  EXPECT_EQ(format_audit_arguments({}, std::string(2048, 'x')), std::string(2048, 'x'));
  EXPECT_EQ(format_audit_arguments({}, std::string(2049, 'x')), std::string(2048, 'x') + "…");
}

TEST(AuditedArguments, OmitsArgumentsIfDisabled) {
  EXPECT_EQ(format_audit_arguments({.audit_arguments = false}, "{}"), "");
}

TEST(AuditedArguments, BoundsOutputSizeForRandomInput) {
  const std::vector<std::string> fragments{"\"",
                                           "\\",
                                           "token",
                                           ":",
                                           "=",
                                           " ",
                                           "://",
                                           "@",
                                           "{",
                                           "]",
                                           "--",
                                           "é",
                                           "Bearer",
                                           "-----BEGIN",
                                           "PRIVATE KEY-----",
                                           "sk-abcdefghijklmnop",
                                           "1"};
  std::mt19937 random(7);
  for (int iteration = 0; iteration < 2000; ++iteration) {
    std::string text;
    for (auto count = random() % (iteration % 50 == 0 ? 10'000 : 12); count > 0; --count) {
      text += fragments[random() % fragments.size()];
    }
    EXPECT_LE(format_audit_arguments({}, text).size(), 8192U) << text;
  }
}

}  // namespace
}  // namespace loopcurb::policy
