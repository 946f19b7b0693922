#include <future>

#include "command_line_fixture.hpp"

namespace loopcurb {
namespace {

class ServeTest : public CommandLineTest {
 protected:
  std::string write_config(const std::string& extra_yaml) const {
    return write_file("loopcurb.yaml", "listen: 0\nadmin: {listen: 0}\n" + provider.make_config() + "\n" + extra_yaml);
  }

  /// Returns status 0 if no complete response arrived.
  static net::Response send_request(const std::string& url, const char* method, const std::string& body = {}) {
    const auto origin = net::Origin::make({.url = url}).value();
    return net::fetch_blocking(origin, method, std::string(origin->get_target()), {}, body).value_or(net::Response{});
  }

  std::string read_data_file(const char* name) const {
    std::string line;
    std::getline(std::ifstream(data_dir / name), line);
    EXPECT_NE(line, "") << name;
    return line;
  }

  net::Response get_admin_path(const std::string& path) const {
    return send_request(read_data_file("admin-url") + path, "GET");
  }

  int send_chat_request(const std::string& prompt) const {
    return send_request(proxy.get_url() + kChatPath, "POST", make_chat_request(prompt)).status;
  }

  std::future<int> start_stalled_call() {
    auto call = std::async(std::launch::async, [this] { return send_chat_request("stall=0"); });
    EXPECT_TRUE(wait_for_stalled(provider, 1));
    return call;
  }

  sim::Provider provider;
  ProxyProcess proxy{write_config(""), data_dir};
};

TEST_F(ServeTest, StoresTokenInPrivateFileAndOmitsItFromLog) {
  using enum std::filesystem::perms;
  EXPECT_EQ(status(data_dir / "admin-token").permissions(), owner_read | owner_write);
  EXPECT_THAT(proxy.read_output(), Not(HasSubstr(read_data_file("admin-token"))));
}

TEST_F(ServeTest, RejectsSecondProxyOnDataDirectoryAndKeepsAdminUrl) {
  EXPECT_THAT(run_command({"serve", "--config", directory.get_path() / "loopcurb.yaml"}, 1),
              HasSubstr(data_dir.string()));
  EXPECT_EQ(get_admin_path("/healthz").status, 200);
}

TEST_F(ServeTest, CompletesOpenCallAfterSigterm) {
  std::future<int> call = start_stalled_call();
  proxy.send_signal(SIGTERM);
  EXPECT_TRUE(wait_until([&] { return get_admin_path("/readyz").status == 503; }));
  provider.resume_stalled();
  EXPECT_EQ(call.get(), 200);
  EXPECT_EQ(proxy.wait(), 0) << proxy.read_output();
}

TEST_F(ServeTest, DisconnectsAndRecordsOpenCallOnSecondSignal) {
  std::future<int> call = start_stalled_call();
  proxy.send_signal(SIGTERM);
  EXPECT_TRUE(proxy.wait_for_output("a second signal"));
  proxy.send_signal(SIGINT);
  EXPECT_EQ(proxy.wait(), 0) << proxy.read_output();
  EXPECT_NE(call.get(), 200);
  EXPECT_THAT(run_command({"report", "--by", "model"}), HasSubstr("gpt-4o"));
}

TEST_F(ServeTest, AppliesReloadedConfigOnlyToNewCalls) {
  std::future<int> call = start_stalled_call();
  write_config("threads: 2\ndefaults: {call: {models: [other]}}");
  EXPECT_TRUE(proxy.wait_for_output("require a restart: threads"));
  EXPECT_EQ(send_chat_request("hello"), 402);

  provider.resume_stalled();
  EXPECT_EQ(call.get(), 200);
}

TEST_F(ServeTest, KeepsActiveConfigAndSetsMetricOnFailedReload) {
  write_config("defaults: {call: {models: [other]}}");
  proxy.send_signal(SIGHUP);
  EXPECT_TRUE(proxy.wait_for_output("config reloaded"));
  EXPECT_THAT(get_admin_path("/metrics").body, HasSubstr("loopcurb_config_last_reload_successful 1"));

  write_config("defaults: {cal: {}}");
  proxy.send_signal(SIGHUP);
  EXPECT_TRUE(proxy.wait_for_output("defaults.cal: unknown key"));
  EXPECT_THAT(get_admin_path("/metrics").body, HasSubstr("loopcurb_config_last_reload_successful 0"));
  EXPECT_EQ(send_chat_request("hello"), 402);
}

}  // namespace
}  // namespace loopcurb
