#include <gmock/gmock.h>

#include <fstream>

#include "config_source.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb::app {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Records each reload as the config's `max_steps`, or as the error message.
class ReloadRecorder final : public Service {
 public:
  const std::string& get_proxy_url() const override { return url_; }
  const std::string& get_admin_url() const override { return url_; }
  std::string get_admin_token() const override { return {}; }
  store::Storage& get_storage() override { std::abort(); }
  void drain_until(const std::function<bool()>& /*give_up*/) override {}

  Result<> reload_config(Result<policy::Config> config) override {
    reloads.push_back(config ? std::to_string(config->defaults.run.max_steps) : config.error());
    if (!config) return std::unexpected(config.error());
    prices = config->prices;
    return {};
  }

  std::vector<std::string> reloads;
  std::shared_ptr<const policy::PriceResolver> prices;

 private:
  std::string url_;
};

class ReloadTest : public testing::Test {
 protected:
  static std::string make_config_yaml(int max_steps) {
    return "defaults: {run: {max_steps: " + std::to_string(max_steps) + "}}\n";
  }

  void create_source() {
    source.emplace(file, directory.get_path());
    ASSERT_TRUE(source->load());
  }

  void SetUp() override {
    std::ofstream(file) << make_config_yaml(1);
    create_source();
  }

  std::vector<std::string> poll_reloads_for(std::chrono::milliseconds duration) {
    for (const auto end = now + duration; now < end; now += 200ms) source->reload_if_changed(service, now);
    return std::exchange(service.reloads, {});
  }

  TempDirectory directory;
  fs::path file = directory.get_path() / "loopcurb.yaml";
  std::optional<ConfigSource> source;
  ReloadRecorder service;
  FileWatcher::TimePoint now = FileWatcher::TimePoint() + 1h;
};

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST_F(ReloadTest, ReloadsOncePerEdit) {
  EXPECT_THAT(poll_reloads_for(5s), IsEmpty());
  std::ofstream(file) << make_config_yaml(20);
  EXPECT_THAT(poll_reloads_for(5s), ElementsAre("20"));
}

TEST_F(ReloadTest, ForcedReloadSkipsDebounceInterval) {
  std::ofstream(file) << make_config_yaml(20);
  source->force_reload();
  EXPECT_THAT(poll_reloads_for(200ms), ElementsAre("20"));
  EXPECT_THAT(poll_reloads_for(5s), IsEmpty());
}

TEST_F(ReloadTest, DetectsConfigMapSymlinkSwap) {
  const auto publish_version = [&](int max_steps) {
    const fs::path version = directory.get_path() / std::to_string(max_steps);
    fs::create_directory(version);
    std::ofstream(version / "loopcurb.yaml") << make_config_yaml(max_steps);
    fs::create_directory_symlink(version, directory.get_path() / "..data_tmp");
    fs::rename(directory.get_path() / "..data_tmp", directory.get_path() / "..data");
  };
  publish_version(2);
  fs::remove(file);
  fs::create_symlink("..data/loopcurb.yaml", file);
  create_source();
  publish_version(3);
  EXPECT_THAT(poll_reloads_for(1s), ElementsAre("3"));
  publish_version(4);
  EXPECT_THAT(poll_reloads_for(1s), ElementsAre("4"));
}

TEST_F(ReloadTest, IgnoresValidPrefixWhileFileIsOpenForWriting) {
  std::ofstream writer(file);
  writer << "threads: 1\n" << std::flush;
  source->force_reload();
  EXPECT_THAT(poll_reloads_for(5s), ElementsAre(HasSubstr("is still being written")));
  writer << make_config_yaml(9);
  writer.close();
  EXPECT_THAT(poll_reloads_for(1s), ElementsAre("9"));
}

TEST_F(ReloadTest, RejectsEmptyOrMissingFile) {
  std::ofstream(file) << "# budgets\n";
  EXPECT_THAT(poll_reloads_for(1s), ElementsAre(HasSubstr("is empty")));
  fs::remove(file);
  EXPECT_THAT(poll_reloads_for(1s), ElementsAre(HasSubstr("No such file")));
  std::ofstream(file) << "{}";
  EXPECT_THAT(poll_reloads_for(1s), ElementsAre("25"));
}

TEST_F(ReloadTest, AppliesNewPricesToActiveConfigWhileFileIsInvalid) {
  std::ofstream(file) << "defaults: [";
  EXPECT_THAT(poll_reloads_for(1s), ElementsAre(HasSubstr("not valid YAML")));
  ASSERT_TRUE(install_prices(directory.get_path(), R"([{"id": "openai", "models": [
      {"id": "gpt-9", "match": {"equals": "gpt-9"}, "prices": {"input_mtok": 1}}]}])"));
  EXPECT_THAT(poll_reloads_for(1s), ElementsAre("1"));
  EXPECT_TRUE(service.prices->find_model("openai", "gpt-9")->is_priced());
}

}  // namespace
}  // namespace loopcurb::app
