#include <gtest/gtest.h>

#include <format>
#include <optional>

#include "redis_dump.hpp"
#include "step_runner.hpp"

namespace loopcurb::compatibility {
namespace {

constexpr Time kScenarioStartTime{std::chrono::seconds(1'799'323'200)};  // 2027-01-07T12:00:00Z
/// One minute after the process that wrote the fixture was killed.
constexpr Time kOpenTime = kScenarioStartTime + std::chrono::minutes(31);

/// A private copy of the fixture for one store.
class FixtureCopy {
 public:
  explicit FixtureCopy(const std::string& store_name) {
    extract_fixture(store_name, directory_.get_path());
    if (store_name == "redis") load_redis_dump(redis_.emplace());
  }

  Json get_recorded_steps(const std::string& group) const {
    return read_json_file(directory_.get_path() / "responses.json").at(group);
  }

  void run_steps(const Json& steps, const std::string& data_dir_name = "data") const {
    StepRunner(directory_.get_path() / data_dir_name, redis_ ? redis_->get_url() : "", kOpenTime).run_steps(steps);
  }

 private:
  TempDirectory directory_;
  std::optional<RedisServer> redis_;
};

TEST(Version1Data, ReturnsRecordedResponsesWithEmbeddedStore) {
  const FixtureCopy fixture("embedded");
  fixture.run_steps(fixture.get_recorded_steps("reads"));
}

TEST(Version1Data, ReturnsRecordedResponsesWithRedis) {
  const FixtureCopy fixture("redis");
  fixture.run_steps(fixture.get_recorded_steps("reads"));
}

TEST(Version1Data, ReturnsRecordedResponsesWithRedisAndEmptyDataDir) {
  const FixtureCopy fixture("redis");
  fixture.run_steps(fixture.get_recorded_steps("new_proxy_reads"), "empty");
}

TEST(Version1Data, ScenarioWritesSameKeysAndRecords) {
  const RedisServer redis;
  const TempDirectory data_dir;
  StepRunner runner(data_dir.get_path(), redis.get_url(), kScenarioStartTime);
  ASSERT_NO_FATAL_FAILURE(runner.run_steps(read_json_file(get_fixture_path("scenario.json"))));

  const RedisDump dump = read_redis_dump();
  ASSERT_FALSE(dump.entries.empty());
  std::string mismatches;
  // The result of an alert is saved by a background task.
  const auto is_equal_to_dump = [&] {
    mismatches.clear();
    for (const RedisDump::Entry& entry : dump.entries) {
      if (entry.comment.ends_with("none")) continue;
      const std::string command = entry.comment.ends_with("value")
                                      ? std::format(R"(EVAL "return redis.call('GET', KEYS[1]) == ARGV[1]" 1 {} {})",
                                                    entry.get_key(), entry.get_quoted_value())
                                      : "EXISTS " + entry.get_key();
      if (redis.send_command(command) != ":1\r\n") mismatches += std::format("{} {}\n", entry.get_key(), entry.comment);
    }
    return mismatches.empty();
  };
  EXPECT_TRUE(wait_until(is_equal_to_dump)) << "missing or different:\n" << mismatches;
}

struct Check {
  std::string store_name{};
  std::string check_name{};
  Json steps{};
};

std::ostream& operator<<(std::ostream& out, const Check& check) {
  return out << check.check_name << '_' << check.store_name;
}

std::vector<Check> read_checks() {
  const Json groups = read_json_file(get_fixture_path("checks.json"));
  std::vector<Check> checks;
  const auto add_group = [&](const std::string& store_name, const std::string& group) {
    for (const auto& [check_name, steps] : groups.at(group).items()) {
      Check& check = checks.emplace_back(store_name, check_name);
      check.steps = steps;
    }
  };
  add_group("embedded", "any_store");
  add_group("redis", "any_store");
  add_group("redis", "redis");
  return checks;
}

class Version1Check : public ::testing::TestWithParam<Check> {};

TEST_P(Version1Check, Passes) { FixtureCopy(GetParam().store_name).run_steps(GetParam().steps); }

INSTANTIATE_TEST_SUITE_P(, Version1Check, ::testing::ValuesIn(read_checks()), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace loopcurb::compatibility
