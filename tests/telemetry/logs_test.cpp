#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "loopcurb/telemetry/telemetry.hpp"
#include "records.hpp"

namespace loopcurb::telemetry {
namespace {

using nlohmann::json;

std::string capture_logs(bool as_json, std::string_view level, const std::function<void()>& action) {
  configure_logs(as_json, level);
  flush_logs();
  ::testing::internal::CaptureStderr();
  action();
  flush_logs();
  return ::testing::internal::GetCapturedStderr();
}

TEST(Logs, FormatsRunEndAsOneLine) {
  RunSummary run = make_sample_run();
  run.last_tool = "a b\n\x1b[2J";
  const std::string line = capture_logs(false, "info", [&] { Telemetry().record_run_end(run, true); });
  EXPECT_THAT(line, ::testing::MatchesRegex("[0-9-]{10}T[0-9:]{8}\\.[0-9]{3}Z .*"));
  EXPECT_EQ(line.substr(25),
            "info run ended run=run-1 team=support agent=triage outcome=max_steps steps=12 tool_calls=11 tokens=15400 "
            "usd=0.0612 last_tool=\"a b\\n\\x1b[2J\"\n");
}

TEST(Logs, EscapesCallerTextInJson) {
  RunSummary run = make_sample_run();
  run.last_tool = "\"}\n\xff";
  const json line = json::parse(capture_logs(true, "info", [&] { Telemetry().record_run_end(run, true); }));
  EXPECT_EQ(line.at("last_tool"), "\"}\n\uFFFD");
  EXPECT_EQ(line.at("steps"), 12);
  EXPECT_EQ(line.at("usd"), 0.0612);
}

TEST(Logs, EscapesAndFiltersDefaultLoggerMessages) {
  const auto log = [] {
    Telemetry().record_run_end(make_sample_run(), true);
    spdlog::warn("one\ntwo");
  };
  EXPECT_EQ(capture_logs(false, "warn", log).substr(25), "warning one\\ntwo\n");
  EXPECT_EQ(json::parse(capture_logs(true, "warn", log)).at("message"), "one\ntwo");
}

}  // namespace
}  // namespace loopcurb::telemetry
