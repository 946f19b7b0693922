#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "loopcurb/app/service.hpp"
#include "loopcurb/net/client.hpp"
#include "loopcurb/sim/agent.hpp"
#include "loopcurb/sim/provider.hpp"
#include "raw_client.hpp"
#include "stub_server.hpp"
#include "support/temp_directory.hpp"
#include "support/wait_until.hpp"

namespace loopcurb {

using Json = nlohmann::ordered_json;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

inline const std::string kChatPath = "/openai/v1/chat/completions";
inline const std::string kResponsesPath = "/openai/v1/responses";
inline const std::string kMessagesPath = "/anthropic/v1/messages";
inline constexpr std::string_view kClosingMessage = "This run reached its limit, so the work may be unfinished.";

/// The system clock plus an adjustable offset.
class AdjustableClock {
 public:
  Time get_time() const { return get_system_time() + Duration(offset_); }
  void advance(Duration duration) { offset_ += duration.count(); }
  void set(Time time) { offset_ = (time - get_system_time()).count(); }

 private:
  std::atomic<Duration::rep> offset_ = 0;
};

/// The complete service, in this process, on free ports and with a temporary data directory.
class RunningProxy {
 public:
  explicit RunningProxy(std::string yaml);

  void restart();
  Result<> reload(const std::string& yaml);
  app::Service& get_service() { return *service_; }
  const std::string& get_url() const { return service_->get_proxy_url(); }

  net::Response send(const std::string& method, const std::string& target, Headers headers = {},
                     std::string body = {}) const;
  net::Response post(const std::string& target, std::string body, Headers headers = {}) const {
    return send("POST", target, std::move(headers), std::move(body));
  }
  /// Fails the test unless the status is 200.
  Json call_admin_api(const std::string& path, const std::string& method = "GET") const;
  /// Returns the sum of the series of `name` whose line contains `labels`.
  double get_metric(const std::string& name, const std::string& labels = {}) const;

  /// Waits until no call is open, then returns the ledger's calls, oldest first.
  std::vector<CallRecord> get_calls() const;
  CallRecord get_last_call() const;
  NanoUsd get_total_cost() const;
  /// Returns the admin API's view of the first configured budget.
  Json get_budget() const { return call_admin_api("/api/budgets")["budgets"].at(0); }

  AdjustableClock clock;

 private:
  std::string yaml_;
  TempDirectory directory_;
  std::unique_ptr<app::Service> service_;
};

struct ProviderHolder {
  sim::Provider provider;
};

/// A proxy whose upstreams are one simulated provider.
// NOLINTNEXTLINE(misc-multiple-inheritance): the first base constructs the provider before the proxy
class ProxyFixture : public ProviderHolder, public RunningProxy {
 public:
  explicit ProxyFixture(const std::string& yaml = {}, sim::ProviderOptions options = {},
                        const std::string& upstream_options = {})
      : ProviderHolder{sim::Provider(std::move(options))},
        RunningProxy(provider.make_config(upstream_options) + "\n" + yaml) {}

  /// Completes `options.url`, which on entry is the path between the proxy's URL and the upstream's name, such as
  /// `/t/support`.
  sim::AgentOptions route_through_proxy(sim::AgentOptions options) const;
  sim::Agent make_agent(sim::AgentOptions options = {}) const {
    return sim::Agent(route_through_proxy(std::move(options)));
  }
  std::vector<sim::Turn> run_concurrent_agents(int agent_count, const sim::AgentOptions& options,
                                               std::string_view text) const;
};

/// A proxy whose upstreams are one stub server, which by default returns a minimal Chat Completions response.
class StubUpstreamTest : public ::testing::Test {
 protected:
  explicit StubUpstreamTest(const std::string& extra_yaml = {});

  StubServer server;
  RunningProxy proxy;
};

struct ApiVariant {
  sim::Format format = sim::Format::chat;
  bool stream = false;
  bool provider_history = false;
};

std::ostream& operator<<(std::ostream& out, const ApiVariant& variant);

/// Runs a test for each format, streamed and buffered, and with provider-stored history where the format supports it.
class ApiVariantTest : public ::testing::TestWithParam<ApiVariant> {
 public:
  static std::vector<ApiVariant> get_variants();

 protected:
  static sim::AgentOptions make_agent_options(sim::AgentOptions options = {});
};

#define INSTANTIATE_FOR_API_VARIANTS(suite)                                              \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(ApiVariantTest::get_variants()), \
                           ::testing::PrintToStringParamName())

/// Returns the value of LOOPCURB_SHARED, or an empty path if it is not set.
std::filesystem::path get_shared_directory();
std::vector<Json> read_json_lines(const std::filesystem::path& file);

/// `extra_members` are JSON object members, each followed by a comma.
std::string make_chat_request(std::string_view text, std::string_view extra_members = {});
std::string make_streaming_chat_request(std::string_view text);

/// Returns a config in which the default team has one budget, whose keys are `budget`.
std::string make_budget_config(std::string_view budget, std::string_view extra_yaml = {});

/// Distributes `count` agents over the proxies at `urls`. Every second agent streams.
std::vector<sim::Agent> make_agents(const std::vector<std::string>& urls, std::size_t count,
                                    const sim::AgentOptions& base_options);

/// Returns false if the number of stalled responses does not reach `count` within 60 s.
bool wait_for_stalled(const sim::Provider& provider, std::int64_t count);

}  // namespace loopcurb
