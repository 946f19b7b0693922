#include "command_line_fixture.hpp"
#include "loopcurb/app/config_file.hpp"
#include "loopcurb/core/hash.hpp"

namespace loopcurb::app {
namespace {

using testing::AllOf;

TEST_F(CommandLineTest, CheckSucceedsOnlyForValidFile) {
  EXPECT_THAT(run_command({"check", write_file("good.yaml", "threads: 2")}), HasSubstr("is valid"));
  EXPECT_THAT(run_command({"check", write_file("bad.yaml", "\nthread: 2")}, 1),
              HasSubstr("bad.yaml:2: thread: unknown key"));
  EXPECT_THAT(run_command({"check", directory.get_path() / "missing.yaml"}, 1), HasSubstr("No such file"));
  EXPECT_THAT(run_command({"chek"}, 2), HasSubstr("did you mean \"check\"?"));
}

TEST_F(CommandLineTest, KeyPrintsConfigEntryThatMatchesKey) {
  const std::string output = run_command({"key"});
  const std::string key = output.substr(output.find("lck_"), 52);
  const auto config = parse_config("teams:\n  support:\n    " + output.substr(output.find("keys:")));
  ASSERT_TRUE(config) << config.error();
  EXPECT_TRUE(config->keys.contains(compute_sha256_hex(key)));
}

TEST_F(CommandLineTest, PricesUpdateAddsModelAndRejectsInvalidFile) {
  EXPECT_THAT(run_command({"prices", "gpt-9"}, 1), AllOf(HasSubstr("`prices` key"), HasSubstr("2026-10-15")));
  run_command({"prices", "update", write_file("new.json", R"([{"id": "openai", "models": [
      {"id": "gpt-9", "match": {"equals": "gpt-9"}, "prices": {"input_mtok": 1.25, "output_mtok": 7}}]}])")});
  EXPECT_THAT(run_command({"prices", "update", write_file("bad.json", "<html>")}, 1),
              HasSubstr("not a genai-prices file"));
  EXPECT_THAT(run_command({"prices", "gpt-9"}), AllOf(HasSubstr("$1.25"), HasSubstr(", 0 days old")));
  EXPECT_THAT(run_command({"prices", "gpt-9", "--format", "csv"}), HasSubstr("standard,output,0,7"));
}

}  // namespace
}  // namespace loopcurb::app
