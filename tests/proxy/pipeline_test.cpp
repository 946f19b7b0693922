// Runs the pipeline without an HTTP client, as any other transport would.
#include "pipeline.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <future>
#include <stdexcept>
#include <type_traits>

#include "admission_control.hpp"
#include "loopcurb/app/config_file.hpp"
#include "loopcurb/policy/budgets.hpp"
#include "loopcurb/sim/provider.hpp"
#include "request_parsing.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb::proxy {
namespace {

static_assert(std::is_move_constructible_v<Lease> && !std::is_copy_constructible_v<Lease>);

class MemorySink final : public ResponseSink {
 public:
  net::Task<bool> send_response(int response_status, const Headers& headers, std::string_view bytes) override {
    begin_response(response_status, headers, std::nullopt);
    return finish_response(bytes);
  }
  void begin_response(int response_status, const Headers& /*headers*/,
                      std::optional<std::uint64_t> /*length*/) override {
    status = response_status;
  }
  net::Task<bool> write_chunk(std::string_view chunk) override {
    if (should_throw) throw std::runtime_error("the sink failed");
    body += chunk;
    co_return true;
  }
  net::Task<bool> finish_response(std::string_view last_chunk) override {
    is_finished = true;
    return write_chunk(last_chunk);
  }

  bool should_throw = false;
  int status = 0;
  std::string body;
  bool is_finished = false;
};

class PipelineTest : public ::testing::Test {
 protected:
  PipelineTest() {
    auto snapshot = std::make_shared<ConfigSnapshot>(config_);
    const policy::Upstream& upstream = config_->upstreams.at("openai");
    snapshot->routes["openai"] = {&upstream, net::Origin::make({.url = upstream.url}).value()};
    state_.current_snapshot = std::move(snapshot);
  }

  /// The inputs of one call to Chat Completions.
  struct Call {
    Call(ProxyState& state, std::string_view extra_members)
        : context(state),
          body(fmt::format(R"({{"model":"gpt-4o",{}"messages":[{{"role":"user","content":"Hello"}}]}})", extra_members),
               state.decoded_request_bytes, nullptr) {}

    policy::Caller make_caller() const { return policy::identify_caller(context.get_config(), {"support"}).value(); }

    CallContext context;
    Headers headers{{"Authorization", "Bearer key"}};
    CallTarget target = resolve_target(*context.snapshot, {"POST", "/openai/v1/chat/completions", headers}).value();
    RequestBody body;
    CallRecorder recorder{context, target.endpoint};
  };

  using Scenario = std::function<net::Task<>(Call&)>;

  static net::Task<> run_scenario(ProxyState& state, std::string_view extra_members, Scenario scenario,
                                  std::promise<void>& completion) {
    try {
      Call call(state, extra_members);
      co_await scenario(call);
    } catch (const std::runtime_error& error) {
      EXPECT_STREQ(error.what(), "the sink failed");
    }
    completion.set_value();
  }

  void run_on_loop(std::string_view extra_members, Scenario scenario) {
    loop_.spawn(run_scenario(state_, extra_members, std::move(scenario), completion_));
    completion_.get_future().get();
  }

  void run_whole_call(std::string_view extra_members) {
    run_on_loop(extra_members, [this](Call& call) -> net::Task<> {
      policy::Caller caller = call.make_caller();
      co_await run_call(call.context, call.target, std::move(caller), call.body, call.recorder, sink_);
    });
  }

  /// Admits a call and passes its lease to `use_lease`.
  void run_with_lease(std::function<void(Call&, Lease)> use_lease) {
    run_on_loop("", [&](Call& call) -> net::Task<> {
      const auto admission = parse_request(call.context, call.target, call.make_caller(), call.body).value();
      std::expected<Lease, LocalResult> lease =
          co_await admit_request(call.context, call.target, call.recorder, admission);
      EXPECT_GT(load_budget().held, 0);
      use_lease(call, std::move(*lease));
    });
  }

  BudgetStatus load_budget() {
    BudgetStatus status = policy::list_configured_budgets(*config_, state_.clock()).at(0);
    store::transact_blocking(storage_->get_store(),
                             [&status](Transaction& tx) { policy::load_budget_usage(tx, status); });
    return status;
  }

  /// Also expects that the budget has spent exactly that call's cost, and holds nothing.
  CallRecord load_only_call() {
    const std::vector<CallRecord> calls = storage_->get_ledger_queries().query_calls({}).value().items;
    EXPECT_EQ(calls.size(), 1U);
    EXPECT_EQ(load_budget().held, 0);
    EXPECT_EQ(load_budget().spent, calls.at(0).cost);
    return calls.at(0);
  }

  sim::Provider provider_;
  std::shared_ptr<const policy::Config> config_ = std::make_shared<const policy::Config>(
      app::parse_config(provider_.make_config() + "\nteams: {support: {budgets: [{usd: 100, per: month}]}}").value());
  TempDirectory directory_;
  std::unique_ptr<store::Storage> storage_ = store::Storage::open({.data_dir = directory_.get_path()}).value();
  telemetry::Telemetry telemetry_;
  ProxyState state_{*storage_, telemetry_, get_system_time};
  MemorySink sink_;
  std::promise<void> completion_;
  net::EventLoop loop_;
};

TEST_F(PipelineTest, MetersBufferedCallWithoutHttpClient) {
  run_whole_call("");
  EXPECT_EQ(sink_.status, 200);
  EXPECT_THAT(sink_.body, ::testing::HasSubstr("chat.completion"));
  EXPECT_GT(provider_.get_billed_cost(), 0);
  EXPECT_EQ(load_only_call().cost, provider_.get_billed_cost());
}

TEST_F(PipelineTest, MetersStreamWithoutHttpClient) {
  run_whole_call(R"("stream":true,)");
  EXPECT_TRUE(sink_.is_finished);
  EXPECT_THAT(sink_.body, ::testing::EndsWith("data: [DONE]\n\n"));
  EXPECT_EQ(load_only_call().cost, provider_.get_billed_cost());
}

TEST_F(PipelineTest, ChargesStreamOnceWhenSinkThrows) {
  sink_.should_throw = true;
  run_whole_call(R"("stream":true,)");
  EXPECT_GT(load_only_call().cost, 0);
}

TEST_F(PipelineTest, ReleasesHoldWhenUnsentLeaseIsDestroyed) {
  run_with_lease([](Call& call, Lease /*lease*/) { call.context.cancel(); });
  const CallRecord record = load_only_call();
  EXPECT_EQ(record.outcome, CallOutcome::cancelled);
  EXPECT_EQ(record.cost, 0);
}

TEST_F(PipelineTest, ChargesEstimateWhenSentLeaseIsDestroyed) {
  run_with_lease([](Call& /*call*/, Lease lease) { lease.record_attempt({}); });
  const CallRecord record = load_only_call();
  EXPECT_EQ(record.outcome, CallOutcome::failed);
  EXPECT_TRUE(record.estimated);
  EXPECT_GT(record.cost, 0);
}

TEST_F(PipelineTest, ClosesLedgerEntryWhenCallIsAbandonedBetweenAdmissions) {
  run_with_lease([](Call& /*call*/, Lease lease) { std::move(lease).settle({SettlementStatus::not_sent}); });
  const CallRecord record = load_only_call();
  EXPECT_EQ(record.team, "support");
  EXPECT_EQ(record.outcome, CallOutcome::failed);
  EXPECT_EQ(record.cost, 0);
}

TEST_F(PipelineTest, DoesNotSettleAgainWhenSettledLeaseIsDestroyed) {
  const ResponseInfo response{.usage = {.input = 100, .output = 10}, .usage_final = true};
  run_with_lease([&response](Call& call, Lease lease) {
    lease.record_attempt({});
    lease.set_response_info(response);
    const auto settlement = std::move(lease).settle({SettlementStatus::completed}).settlement;
    call.recorder.record_call({*settlement->admission, ending::Relayed{200, false}, settlement.get()});
  });
  const CallRecord record = load_only_call();
  EXPECT_EQ(record.outcome, CallOutcome::ok);
  EXPECT_EQ(record.cost, 100 * 2'000 + 10 * 10'000);
}

}  // namespace
}  // namespace loopcurb::proxy
