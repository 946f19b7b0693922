#include <gmock/gmock.h>

#include <condition_variable>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "loopcurb/admin/admin.hpp"
#include "loopcurb/admin/span_exporter.hpp"
#include "loopcurb/policy/budgets.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb::admin {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;

/// A stub chat service or collector. It responds with 503 while `remaining_failures` is positive.
class WebhookReceiver {
 public:
  struct ReceivedRequest {
    std::string target;
    json body;
  };

  std::atomic<int> remaining_failures = 0;

  std::string get_url() const { return "http://127.0.0.1:" + std::to_string(server_->get_port()); }

  /// Waits until `count` requests have been accepted, and returns all accepted requests.
  std::vector<ReceivedRequest> wait_for_requests(std::size_t count) {
    std::unique_lock lock(mutex_);
    EXPECT_TRUE(request_received_.wait_for(lock, 60s, [&] { return requests_.size() >= count; }));
    return requests_;
  }

 private:
  net::Task<> handle_request(net::Exchange& exchange) {
    std::string body;
    const auto read_result = co_await exchange.read_body(body, 1U << 20U);
    const int status = !read_result || remaining_failures-- > 0 ? 503 : 200;
    if (status == 200) {
      const std::scoped_lock lock(mutex_);
      requests_.push_back({std::string(exchange.get_target()), json::parse(body)});
      request_received_.notify_all();
    }
    const Headers empty_headers;
    co_await exchange.send_response(status, empty_headers, "");
  }

  std::mutex mutex_;
  std::condition_variable request_received_;
  std::vector<ReceivedRequest> requests_;
  net::EventLoop loop_;
  std::unique_ptr<net::Server> server_ = net::Server::listen({}, std::array{&loop_}, [this](net::Exchange& exchange) {
                                           return handle_request(exchange);
                                         }).value();
};

class WebhooksTest : public ::testing::Test {
 protected:
  WebhooksTest() {
    config->alerts.webhook = receiver.get_url() + "/hook?key=1";
    config->teams.emplace()["<!channel>"].budgets = {{.limit = 10 * kNanoUsdPerUsd, .per = Period::day}};
    restart_storage();
  }

  void restart_storage() {
    replicas.clear();
    storage.reset();
    storage = store::Storage::open({.data_dir = data_dir.get_path(), .clock = clock}).value();
  }

  void add_replica() {
    replicas.push_back(std::make_unique<AdminHandler>(
        Services{*storage, *telemetry, [this] { return config; }, [] { return ProxyStatus{}; }, clock}));
  }

  void set_total_spend(double usd) {
    const QuotaClaim claim =
        policy::make_budget_claim(policy::list_configured_budgets(*config, clock()).at(0), from_usd(usd));
    ASSERT_TRUE(store::transact_blocking(storage->get_store(), [&](Transaction& tx) { tx.restore(claim); }));
  }

  std::vector<double> wait_for_thresholds(std::size_t count) {
    std::vector<double> thresholds;
    for (const WebhookReceiver::ReceivedRequest& request : receiver.wait_for_requests(count))
      thresholds.push_back(request.body["threshold"]);
    return thresholds;
  }

  /// Makes `clock` start at 2027-01-02T12:00:00Z and advance in real time.
  std::atomic<Duration> clock_offset =
      Time(std::chrono::sys_days(std::chrono::January / 2 / 2027) + 12h) - get_system_time();
  Clock clock = [this] { return get_system_time() + clock_offset.load(); };
  TempDirectory data_dir;
  WebhookReceiver receiver;
  std::shared_ptr<policy::Config> config = std::make_shared<policy::Config>();
  std::unique_ptr<telemetry::Telemetry> telemetry = std::make_unique<telemetry::Telemetry>();
  std::unique_ptr<store::Storage> storage;
  std::vector<std::unique_ptr<AdminHandler>> replicas;
};

TEST_F(WebhooksTest, PostsSlackMessageWithEscapedNames) {
  set_total_spend(8);
  add_replica();
  const WebhookReceiver::ReceivedRequest request = receiver.wait_for_requests(1).at(0);
  EXPECT_EQ(request.target, "/hook?key=1");
  EXPECT_EQ(request.body["text"],
            "loopcurb: &lt;!channel&gt; has used 80% of its budget for this day: $8.00 of $10.00 spent. It resets at "
            "2027-01-03T00:00:00Z.");
  EXPECT_EQ(request.body["team"], "<!channel>");
  EXPECT_EQ(request.body["spent"], 8);
}

TEST_F(WebhooksTest, SendsEachThresholdOncePerPeriodAcrossReplicas) {
  for (int i = 0; i < 3; ++i) add_replica();
  set_total_spend(9);
  receiver.wait_for_requests(1);
  set_total_spend(10);
  receiver.wait_for_requests(2);
  clock_offset = clock_offset.load() + 24h;
  set_total_spend(8);
  EXPECT_THAT(wait_for_thresholds(3), ::testing::ElementsAre(0.8, 1.0, 0.8));
}

TEST_F(WebhooksTest, DoesNotRepeatAlertAfterRestart) {
  config->alerts.budget_thresholds = {0.5, 0.8, 1.0};
  set_total_spend(9);
  add_replica();
  // The second request proves that the first was recorded; shutdown may occur before the second is recorded.
  receiver.wait_for_requests(2);
  restart_storage();
  config->alerts.budget_thresholds = {0.5, 1.0};
  clock_offset = clock_offset.load() + 1h;
  set_total_spend(10);
  add_replica();
  EXPECT_THAT(wait_for_thresholds(3), ::testing::ElementsAre(0.5, 0.8, 1.0));
}

TEST_F(WebhooksTest, CountsAndRetriesFailedAlert) {
  receiver.remaining_failures = 1;
  set_total_spend(8);
  add_replica();
  EXPECT_THAT(wait_for_thresholds(1), ::testing::ElementsAre(0.8));
  EXPECT_THAT(telemetry->scrape({}), ::testing::HasSubstr("\nloopcurb_alert_failures_total 1\n"));
}

TEST_F(WebhooksTest, SendsAlertForPeriodThatJustEnded) {
  set_total_spend(8);
  clock_offset = clock_offset.load() + 12h + 1min;
  add_replica();
  EXPECT_EQ(receiver.wait_for_requests(1).at(0).body["resets_at"], "2027-01-03T00:00:00Z");
}

TEST_F(WebhooksTest, RetriesSpansAndFlushesThemAtShutdown) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment now
  setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.get_url().c_str(), 1);
  telemetry = std::make_unique<telemetry::Telemetry>();
  unsetenv("OTEL_EXPORTER_OTLP_ENDPOINT");
  // NOLINTEND(concurrency-mt-unsafe)
  receiver.remaining_failures = 1;
  std::optional<SpanExporter> exporter(std::in_place, *telemetry);
  telemetry->record_call({.time = clock(), .model = "first", .operation = "chat"});
  EXPECT_EQ(receiver.wait_for_requests(1).at(0).target, "/v1/traces");
  telemetry->record_call({.time = clock(), .model = "last", .operation = "chat"});
  exporter.reset();
  EXPECT_EQ(receiver.wait_for_requests(2).at(1).body["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["name"],
            "chat last");
}

}  // namespace
}  // namespace loopcurb::admin
