#include <gmock/gmock.h>

#include <cstdlib>

#include "files.hpp"
#include "loopcurb/app/config_file.hpp"
#include "loopcurb/core/hash.hpp"

namespace loopcurb::app {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

policy::Config parse_valid_config(std::string_view yaml) {
  Result<policy::Config> config = parse_config(yaml);
  EXPECT_TRUE(config) << config.error();
  return config.value_or(policy::Config{});
}

std::string get_parse_errors(std::string_view yaml) {
  const Result<policy::Config> config = parse_config(yaml, "my.yaml");
  return config ? "accepted" : config.error();
}

void set_environment_variable(const char* name, const char* value) {
  ::setenv(name, value, 1);  // NOLINT(concurrency-mt-unsafe): these tests start no thread
}

TEST(Config, DefaultsToLoopbackAndWellKnownUpstreams) {
  const policy::Config config = parse_valid_config("");
  EXPECT_EQ(config.listen.host, "127.0.0.1");
  EXPECT_EQ(config.admin.listen.host, "127.0.0.1");
  EXPECT_EQ(config.upstreams.at("gemini").provider, "google");
  for (const auto& [name, upstream] : config.upstreams) EXPECT_NE(upstream.provider, "") << name;
  EXPECT_FALSE(config.teams);
}

TEST(Config, AcceptsEveryExampleFile) {
  std::size_t file_count = 0;
  for (const auto& example : std::filesystem::directory_iterator(LOOPCURB_SOURCE_DIR "/config")) {
    EXPECT_EQ(get_parse_errors(read_file(example).value()), "accepted") << example;
    ++file_count;
  }
  EXPECT_GT(file_count, 0U);
}

// The file sets each key to its default, so only an edit can show that the key is read.
TEST(Config, AppliesEditToDefaultConfigFile) {
  std::string yaml = read_file(LOOPCURB_SOURCE_DIR "/config/loopcurb.yaml").value();
  const std::string default_setting = "max_steps: " + std::to_string(policy::RunLimits().max_steps) + "\n";
  const std::size_t offset = yaml.find(default_setting);
  ASSERT_NE(offset, std::string::npos);
  yaml.replace(offset, default_setting.size(), "max_steps: 7\n");
  EXPECT_EQ(parse_valid_config(yaml).defaults.run.max_steps, 7);
}

TEST(Config, ParsesEverySection) {
  const policy::Config config =
      parse_valid_config(read_file(LOOPCURB_SOURCE_DIR "/tests/fuzz/seeds/config/everything.yaml").value());
  EXPECT_EQ(config.listen.host, "::1");
  EXPECT_EQ(config.admin.listen.port, 9001);
  EXPECT_EQ(config.calendar.get_zone_name(), "Asia/Tokyo");
  EXPECT_TRUE(config.store.allow_on_outage);
  EXPECT_EQ(config.retention, 720h);
  EXPECT_EQ(config.max_body_bytes, 8U << 20U);
  EXPECT_TRUE(config.json_logs);
  EXPECT_EQ(config.threads, 2);
  EXPECT_EQ(config.drain_timeout, 45s);
  EXPECT_THAT(config.allowed_origins, ElementsAre("https://*.example.com"));
  EXPECT_THAT(config.alerts.budget_thresholds, ElementsAre(0.5, 1.0));

  ASSERT_EQ(config.upstreams.size(), 2U);
  const policy::Upstream& openai = config.upstreams.at("openai");
  EXPECT_EQ(openai.url, "https://api.openai.com");
  EXPECT_EQ(openai.rate.tokens_per_minute, 800'000);
  EXPECT_EQ(openai.idle_timeout, 90min);
  EXPECT_EQ(config.upstreams.at(openai.fallback).url, "https://acme.openai.azure.com/openai");
  EXPECT_EQ(config.upstreams.at(openai.fallback).provider, "azure");
  EXPECT_EQ(config.prices->find_model("", "my-model-2")->compute_cost({.input = 1'000'000}, {}, {}), from_usd(2));

  const policy::ToolPolicy& tools = config.defaults.tools;
  ASSERT_EQ(tools.rules.size(), 2U);
  EXPECT_EQ(tools.rules[1].action, ToolAction::ask);
  ASSERT_EQ(tools.rules[1].args.size(), 4U);
  EXPECT_EQ(tools.rules[1].args[0].above, 100);
  EXPECT_EQ(tools.rules[1].args[1].equals, R"("007")");
  EXPECT_EQ(tools.rules[1].args[2].equals, R"({"a":[1.5,true,null,"x"]})");

  const policy::Team& support = config.teams->at("support");
  ASSERT_EQ(support.budgets.size(), 3U);
  EXPECT_EQ(support.budgets[1].unit, Unit::tokens);
  EXPECT_TRUE(support.budgets[2].each_user);
  EXPECT_EQ(config.keys.at(compute_sha256_hex("triage-key")).agent, "triage");
}

TEST(Config, InheritsPolicyPerKeyRegardlessOfOrder) {
  const policy::Config config = parse_valid_config(R"(
teams:
  support:
    agents:
      triage: {run: {max_usd: none, subagents: {max_count: 2}}}
    run: {max_steps: 12}
    budgets: [{usd: 1, per: day}]
defaults:
  run: {max_steps: 40, max_usd: 5, subagents: {max_depth: 1}}
)");
  const policy::Team& team = config.teams->at("support");
  const policy::Scope& agent = team.agents.at("triage");
  EXPECT_EQ(team.policy.run.max_usd, from_usd(5));
  EXPECT_EQ(agent.policy.run.max_steps, 12);
  EXPECT_EQ(agent.policy.run.max_usd, std::nullopt);
  EXPECT_EQ(agent.policy.run.subagents.max_count, 2);
  EXPECT_EQ(agent.policy.run.subagents.max_depth, 1);
  EXPECT_TRUE(agent.budgets.empty());
}

TEST(Config, ParsesEquivalentEncodingsAndYamlStyles) {
  const std::string plain_yaml = "defaults:\n  run:\n    max_steps: 7\n    max_duration: 10m\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : plain_yaml) utf16.append({c, '\0'});
  for (const std::string& yaml : std::vector<std::string>{
           plain_yaml, utf16, "\xEF\xBB\xBF" + plain_yaml, "---\n" + plain_yaml + "...\n",
           "defaults:\r\n  run:\r\n    max_steps: \"7\"\r\n    max_duration: '600s'",
           R"({"defaults": {"run": {"max_steps": 7.0, "max_duration": "9m 60s"}}})",
           "x-short: &short {max_steps: 9, max_duration: 10 minutes}\ndefaults:\n  run: {max_steps: 7, <<: *short}"}) {
    const policy::RunLimits run = parse_valid_config(yaml).defaults.run;
    EXPECT_EQ(run.max_steps, 7) << yaml;
    EXPECT_EQ(run.max_duration, 10min) << yaml;
  }
}

TEST(Config, ExpandsEnvironmentVariablesWithoutReparsing) {
  set_environment_variable("LOOPCURB_TEST_TEXT", "a: b # ${c}\n");
  const policy::RunLimits run =
      parse_valid_config(
          R"(defaults: {run: {closing_message: "${LOOPCURB_TEST_TEXT}$${x}", max_steps: "${LOOPCURB_UNSET:-3}"}})")
          .defaults.run;
  EXPECT_EQ(run.closing_message, "a: b # ${c}\n${x}");
  EXPECT_EQ(run.max_steps, 3);
}

TEST(Config, ReportsFileLineKeyAndSuggestionForEachError) {
  EXPECT_EQ(get_parse_errors("threads: many\ndefaults:\n  run:\n    max_step: 3\n    at_limit: wrapup\n"),
            "my.yaml:1: threads: expected an integer from 1 to 256, not \"many\"\n"
            "my.yaml:4: defaults.run.max_step: unknown key; did you mean \"max_steps\"?\n"
            "my.yaml:5: defaults.run.at_limit: unknown value \"wrapup\"; did you mean \"wrap_up\"?");
}

TEST(Config, RejectsInvalidConfigWithCause) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"threads: 1\nthreads: 2", ":2: threads: duplicate key; it is already set on line 1"},
      {"threads: 1\n---\nthreads: 2", ":3: not valid YAML: a second document"},
      {"admin:\n  token: \"cut\n", "not valid YAML"},
      {"admin:\n\ttoken: x", "tab"},
      {",", "not valid YAML"},
      {"teams: &a {x: *a}", "inside its own anchor"},
      {"admin: {token: \"${LOOPCURB_UNSET}\"}", "admin.token: the environment variable LOOPCURB_UNSET is not set"},
      {"listen: 127.0.0.1:70000", "listen: expected HOST:PORT"},
      {"admin: {listen: 8640}", "must differ"},
      {"timezone: Mars/Olympus", R"(timezone: unknown time zone "Mars/Olympus")"},
      {"tls: {cert_file: missing.pem}", "tls.cert_file: cannot read the file missing.pem"},
      {"store: {url: localhost:6379}", "store.url: expected a URL that starts with redis://"},
      {"defaults: {run: {max_duration: 600}}", "max_duration: expected a duration with its unit"},
      {"defaults: {run: {max_steps: 2.5}}", "max_steps: expected an integer of at least 1"},
      {"defaults: {run: {max_usd: -1}}", "max_usd: expected dollars"},
      {"defaults: {run: {max_usd: \"1,500\"}}", "max_usd: expected dollars"},
      {"defaults: {run: {max_usd: }}", "max_usd: has no value"},
      {"defaults: {run: {closing_message: caf\xE9}}", "is not UTF-8"},
      {"defaults: {tools: {rules: [{match: x}]}}", "rules[0]: \"action\" is missing"},
      {"defaults: {tools: {rules: [{args: {amount: {above: 1}}, action: ask}]}}", "did you mean \"/amount\"?"},
      {"teams:", "teams: has no value"},
      {"teams: {a/b: {}}", "no slash"},
      {"teams: {a: {budgets: [{usd: 1, tokens: 1, per: day}]}}", R"(either "usd" or "tokens")"},
      {"teams: {a: {budgets: [{usd: 1}]}}", "\"per\" is missing"},
      {"teams: {a: {budgets: [{usd: 1, per: day}, {usd: 2, per: day}]}}",
       "budgets[1]: duplicate budget in usd per day"},
      {"teams: {a: {keys: [k]}, b: {keys: [k]}}", "teams.b.keys[0]: the same key already belongs to teams.a"},
      {"teams: {a: {keys: [\"sha256:abc\"]}}", "64 hexadecimal digits"},
      {"admin: {token: k}\nteams: {a: {keys: [k]}}", "equals admin.token"},
      {"upstreams: {t: {url: \"http://localhost\"}}", "upstreams.t: the names t, a and loopcurb"},
      {"upstreams: {opneai: {}}", R"(needs a "url", or the name of a well-known upstream; did you mean "openai"?)"},
      {"upstreams: {openai: {fallback: openai}}", "an upstream cannot be its own fallback"},
      {"upstreams: {openai: {fallback: spare}}", R"(fallback: unknown fallback upstream "spare")"},
      {"upstreams: {openai: {provider: antropic}}", "did you mean \"anthropic\"?"},
      {"prices: {m: {output: 1}}", "prices.m: \"input\" is missing"},
      {"alerts: {budget_thresholds: [80]}", "expected a ratio"},
  };
  for (const auto& [yaml, expected_error] : cases)
    EXPECT_THAT(get_parse_errors(yaml), HasSubstr(expected_error)) << yaml;
}

TEST(Config, RejectsExponentialAliasExpansion) {
  std::string yaml = "x-0: &a0 [x, x]\n";
  for (int level = 1; level < 30; ++level) {
    const std::string inner = "*a" + std::to_string(level - 1);
    yaml.append("x-").append(std::to_string(level)).append(": &a").append(std::to_string(level));
    yaml.append(" [").append(inner).append(", ").append(inner).append("]\n");
  }
  EXPECT_THAT(get_parse_errors(yaml), HasSubstr("aliases expand to more than"));
}

TEST(Config, OmitsSecretsFromErrors) {
  set_environment_variable("LOOPCURB_TEST_SECRET", "hunter2");
  for (const char* yaml :
       {"upstreams: {openai: {api_key:hunter2}}", "upstreams: {openai: hunter2}", "admin: {token: [hunter2]}",
        R"(admin: {token: "hunter2\nx"})", "store: {url: \"redis://:hunter2@bad host\"}",
        "teams: {a: {keys: [hunter2]}, b: {keys: [hunter2]}}", "teams: {a: {keys: {hunter2: 1}}}",
        "threads: ${LOOPCURB_TEST_SECRET}", "defaults:\n  mode: ${LOOPCURB_TEST_SECRET}"}) {
    EXPECT_THAT(get_parse_errors(yaml), AllOf(HasSubstr("my.yaml:"), Not(HasSubstr("hunter2"))));
  }
}

TEST(Config, RequiresLoopbackOrTeamKeysForApiKey) {
  const std::string api_key_yaml = "upstreams: {openai: {api_key: sk-1}}\n";
  EXPECT_THAT(get_parse_errors(api_key_yaml + "listen: 0.0.0.0:8640"),
              HasSubstr(":1: upstreams.openai.api_key: any client that can"));
  EXPECT_THAT(get_parse_errors(api_key_yaml + "listen: \":8640\"\nteams: {a: {keys: []}}"),
              HasSubstr("any client that can"));
  EXPECT_EQ(get_parse_errors(api_key_yaml + "listen: 0.0.0.0:8640\nteams: {a: {keys: [k]}}"), "accepted");
  EXPECT_EQ(get_parse_errors(api_key_yaml + "listen: localhost:8640"), "accepted");
  EXPECT_EQ(get_parse_errors("listen: 0.0.0.0:8640"), "accepted");
}

}  // namespace
}  // namespace loopcurb::app
