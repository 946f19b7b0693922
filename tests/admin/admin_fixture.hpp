#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <mutex>
#include <nlohmann/json.hpp>

#include "loopcurb/admin/admin.hpp"
#include "loopcurb/net/client.hpp"
#include "loopcurb/proxy/run_end.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb::admin {

/// Real storage in which a test can block ledger queries by locking `queries_mutex`.
class BlockableStorage final : public store::Storage {
 public:
  explicit BlockableStorage(std::unique_ptr<store::Storage> delegate) : delegate_(std::move(delegate)) {}

  store::Store& get_store() override { return delegate_->get_store(); }
  store::Ledger& get_ledger() override { return delegate_->get_ledger(); }
  const std::vector<CallRecord>& get_interrupted_calls() const override { return delegate_->get_interrupted_calls(); }
  bool take_restore_request() override { return delegate_->take_restore_request(); }

  store::LedgerQueries& get_ledger_queries() override {
    ++query_count;
    query_count.notify_all();
    const std::scoped_lock lock(queries_mutex);
    return delegate_->get_ledger_queries();
  }

  std::mutex queries_mutex;
  std::atomic<int> query_count = 0;

 private:
  std::unique_ptr<store::Storage> delegate_;
};

/// An admin server on loopback, with the clock fixed at 2027-01-02T12:00:00Z and the teams `sales` and `support`.
class AdminApiTest : public testing::Test {
 protected:
  static constexpr Time kNoon = std::chrono::sys_days(std::chrono::year(2027) / 1 / 2) + std::chrono::hours(12);

  AdminApiTest() {
    const Clock clock = [] { return kNoon; };
    storage = std::make_unique<BlockableStorage>(
        store::Storage::open({.data_dir = data_dir.get_path(), .clock = clock}).value());
    admin_ = std::make_unique<AdminHandler>(
        Services{.storage = *storage,
                 .telemetry = telemetry_,
                 .get_config = [this] { return config; },
                 .get_status = [this] { return ProxyStatus{.proxy_url = "http://127.0.0.1:1", .ready = ready}; },
                 .clock = clock,
                 .report_run_end = std::bind_front(proxy::report_run_end, std::ref(storage->get_ledger()),
                                                   std::ref(telemetry_), proxy::RunEndSource::external)});
    const std::array loops{&loop_};
    server_ = net::Server::listen({}, loops, [this](net::Exchange& exchange) {
                return admin_->handle_request(exchange);
              }).value();
    origin_ = net::Origin::make({.url = "http://127.0.0.1:" + std::to_string(server_->get_port())}).value();
  }

  net::Response send_request(const char* method, std::string target, std::string body = {},
                             std::string_view authorization = "Bearer secret") {
    return net::fetch_blocking(origin_, method, std::move(target), {{"Authorization", authorization}}, std::move(body))
        .value();
  }

  nlohmann::json request_json(const char* method, const std::string& target, std::string body = {}) {
    const net::Response response = send_request(method, target, std::move(body));
    EXPECT_EQ(response.status, 200) << target << ' ' << response.body;
    return nlohmann::json::parse(response.body);
  }

  nlohmann::json get_json(const std::string& target) { return request_json("GET", target); }

  /// Returns the value of `key` in each item of `list`.
  static nlohmann::json extract_field(const nlohmann::json& list, const char* key) {
    nlohmann::json values = nlohmann::json::array();
    for (const auto& item : list) values.push_back(item.at(key));
    return values;
  }

  /// Returns the record of a step that cost $1. Successive records are 1 s apart, starting at `kNoon` minus 1 h.
  CallRecord make_step_record(std::string team, std::string run, std::int64_t step_number) {
    const Time time = kNoon - std::chrono::hours(1) + std::chrono::seconds(step_count_++);
    return {.id = generate_call_id(time),
            .time = time,
            .team = std::move(team),
            .run = std::move(run),
            .step = step_number,
            .kind = CallKind::step,
            .upstream = "openai",
            .model = "gpt-6",
            .status = 200,
            .usage = {.input = 1000, .cache_read = 400, .output = 50},
            .cost = kNanoUsdPerUsd};
  }

  void record_call(const CallRecord& call) { storage->get_ledger().close_call(call); }

  void run_transaction(store::Store::TransactionBody body) {
    ASSERT_TRUE(store::transact_blocking(storage->get_store(), std::move(body)));
  }

  std::shared_ptr<const policy::Config> config = make_config();
  std::atomic<bool> ready = true;
  TempDirectory data_dir;
  std::unique_ptr<BlockableStorage> storage;

 private:
  static std::shared_ptr<const policy::Config> make_config() {
    policy::Config new_config{.admin = {.token = "secret"}, .calendar = *policy::Calendar::load_zone("Asia/Tokyo")};
    new_config.prices = std::make_shared<policy::PriceResolver>(policy::PriceTable::get_built_in(),
                                                                std::vector<policy::PriceOverride>{});
    new_config.upstreams["openai"] = {.name = "openai", .provider = "openai"};
    auto& teams = new_config.teams.emplace();
    teams["sales"] = {};
    teams["support"].budgets = {{.limit = 500 * kNanoUsdPerUsd},
                                {.unit = Unit::tokens, .limit = 9000, .per = Period::day, .each_user = true}};
    teams["support"].agents["triage"].policy.run.max_steps = 12;
    return std::make_shared<const policy::Config>(std::move(new_config));
  }

  int step_count_ = 0;
  telemetry::Telemetry telemetry_;
  std::unique_ptr<AdminHandler> admin_;
  net::EventLoop loop_;
  std::unique_ptr<net::Server> server_;
  std::shared_ptr<const net::Origin> origin_;
};

}  // namespace loopcurb::admin
