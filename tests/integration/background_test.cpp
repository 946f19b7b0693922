#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

/// Returns the path at which to retrieve the response.
std::string start_background_response(const RunningProxy& proxy) {
  const net::Response response =
      proxy.post(kResponsesPath, R"({"model":"gpt-6.2-sol","input":"hello","background":true})");
  return kResponsesPath + "/" + Json::parse(response.body).at("id").get<std::string>();
}

/// The second retrieval of the completed response must not be charged.
void retrieve_twice(const RunningProxy& proxy, const std::string& target) {
  ASSERT_TRUE(wait_until([&] { return Json::parse(proxy.send("GET", target).body)["status"] == "completed"; }));
  EXPECT_EQ(proxy.send("GET", target).status, 200);
}

TEST(Background, KeepsHoldUntilRetrievalAndChargesOnce) {
  ProxyFixture fixture(make_budget_config("usd: 5, per: day"));
  const std::string target = start_background_response(fixture);
  EXPECT_GT(fixture.get_budget()["held"], 1);
  EXPECT_EQ(fixture.get_budget()["spent"], 0);
  retrieve_twice(fixture, target);
  EXPECT_EQ(fixture.get_budget()["held"], 0);
  EXPECT_EQ(fixture.get_total_cost(), fixture.provider.get_billed_cost());
  EXPECT_DOUBLE_EQ(fixture.get_metric("loopcurb_cost_usd_total"), to_usd(fixture.provider.get_billed_cost()));
}

TEST(Background, ChargesHoldAtRestartAndCorrectsOnRetrieval) {
  ProxyFixture fixture(make_budget_config("usd: 5, per: day"));
  const std::string target = start_background_response(fixture);
  fixture.restart();
  EXPECT_GT(fixture.get_budget()["spent"], 1);
  retrieve_twice(fixture, target);
  EXPECT_EQ(fixture.get_total_cost(), fixture.provider.get_billed_cost());
  EXPECT_EQ(fixture.get_budget()["spent"], to_usd(fixture.provider.get_billed_cost()));
  fixture.restart();
  EXPECT_EQ(fixture.get_budget()["spent"], to_usd(fixture.provider.get_billed_cost()));
}

}  // namespace
}  // namespace loopcurb
