#include "proxy_fixture.hpp"

#include <fmt/format.h>

#include <sstream>

#include "loopcurb/app/config_file.hpp"
#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb {
namespace {

template <class T>
T unwrap(Result<T> result) {
  if (!result) throw std::runtime_error(result.error());
  return std::move(*result);
}

Result<policy::Config> parse_test_config(const std::string& yaml) {
  return app::parse_config(
      "threads: 2\nlisten: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0', token: test-token-of-some-length}\n" + yaml);
}

net::Response send_request(const std::string& url, const std::string& method, const std::string& target,
                           Headers headers, std::string body) {
  auto response =
      net::fetch_blocking(unwrap(net::Origin::make({.url = url})), method, target, std::move(headers), std::move(body));
  return response ? std::move(*response) : net::Response{.body = response.error().cause};
}

}  // namespace

RunningProxy::RunningProxy(std::string yaml) : yaml_(std::move(yaml)) {
  telemetry::configure_logs(false, "error");
  restart();
}

void RunningProxy::restart() {
  service_.reset();
  service_ = unwrap(app::Service::start(unwrap(parse_test_config(yaml_)), directory_.get_path(),
                                        [this] { return clock.get_time(); }));
}

Result<> RunningProxy::reload(const std::string& yaml) {
  return service_->reload_config(parse_test_config(yaml_ = yaml));
}

net::Response RunningProxy::send(const std::string& method, const std::string& target, Headers headers,
                                 std::string body) const {
  return send_request(get_url(), method, target, std::move(headers), std::move(body));
}

Json RunningProxy::call_admin_api(const std::string& path, const std::string& method) const {
  const net::Response response = send_request(service_->get_admin_url(), method, path,
                                              {{"Authorization", "Bearer " + service_->get_admin_token()}}, "");
  EXPECT_EQ(response.status, 200) << method << ' ' << path << ": " << response.body;
  return Json::parse(response.body);
}

double RunningProxy::get_metric(const std::string& name, const std::string& labels) const {
  const net::Response response = send_request(service_->get_admin_url(), "GET", "/metrics", {}, "");
  EXPECT_EQ(response.status, 200) << response.body;
  std::istringstream lines(response.body);
  double sum = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.substr(0, line.find_first_of("{ ")) == name && line.contains(labels))
      sum += std::stod(line.substr(line.rfind(' ')));
  }
  return sum;
}

std::vector<CallRecord> RunningProxy::get_calls() const {
  EXPECT_TRUE(wait_until([this] { return get_metric("loopcurb_open_calls") == 0; }));
  std::vector<CallRecord> records;
  store::LedgerFilter filter{.limit = 1000};
  do {
    auto page = unwrap(service_->get_storage().get_ledger_queries().query_calls(filter));
    records.insert(records.begin(), page.items.rbegin(), page.items.rend());
    filter.cursor = page.next_cursor;
  } while (!filter.cursor.empty());
  return records;
}

CallRecord RunningProxy::get_last_call() const {
  return unwrap(service_->get_storage().get_ledger_queries().query_calls({.limit = 1})).items.at(0);
}

NanoUsd RunningProxy::get_total_cost() const {
  NanoUsd sum = 0;
  for (const CallRecord& call : get_calls()) sum += call.cost;
  return sum;
}

sim::AgentOptions ProxyFixture::route_through_proxy(sim::AgentOptions options) const {
  options.url = fmt::format("{}{}/{}", get_url(), options.url, sim::get_upstream_name(options.format));
  return options;
}

std::vector<sim::Turn> ProxyFixture::run_concurrent_agents(int agent_count, const sim::AgentOptions& options,
                                                           std::string_view text) const {
  std::vector<sim::Agent> agents;
  agents.reserve(static_cast<std::size_t>(agent_count));
  for (int i = 0; i < agent_count; ++i) agents.push_back(make_agent(options));
  return sim::run_turns_concurrently(agents, text);
}

StubUpstreamTest::StubUpstreamTest(const std::string& extra_yaml)
    : proxy(fmt::format("upstreams:\n  openai: {{url: '{0}'}}\n  anthropic: {{url: '{0}'}}\n  gemini: {{url: '{0}'}}\n"
                        "  xai: {{url: '{0}'}}\n  openrouter: {{url: '{0}'}}\n{1}",
                        server.get_url(), extra_yaml)) {
  server.set_json_response(R"({"usage":{"prompt_tokens":10,"completion_tokens":1}})");
}

std::ostream& operator<<(std::ostream& out, const ApiVariant& variant) {
  return out << get_enum_name(variant.format) << (variant.stream ? "_streamed" : "")
             << (variant.provider_history ? "_chained" : "");
}

std::vector<ApiVariant> ApiVariantTest::get_variants() {
  std::vector<ApiVariant> variants;
  for (const bool stream : {false, true}) {
    for (const sim::Format format : sim::kFormats) variants.push_back({format, stream});
    for (const sim::Format format : {sim::Format::responses, sim::Format::anthropic})
      variants.push_back({format, stream, true});
  }
  return variants;
}

sim::AgentOptions ApiVariantTest::make_agent_options(sim::AgentOptions options) {
  options.format = GetParam().format;
  options.stream = GetParam().stream;
  options.provider_history = GetParam().provider_history;
  return options;
}

std::filesystem::path get_shared_directory() {
  const char* directory = secure_getenv("LOOPCURB_SHARED");
  return directory != nullptr ? directory : "";
}

std::vector<Json> read_json_lines(const std::filesystem::path& file) {
  std::vector<Json> lines;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) lines.push_back(Json::parse(line));
  return lines;
}

std::string make_chat_request(std::string_view text, std::string_view extra_members) {
  return fmt::format(R"({{"model":"gpt-4o",{}"messages":[{{"role":"user","content":{}}}]}})", extra_members,
                     Json(text).dump());
}

std::string make_streaming_chat_request(std::string_view text) { return make_chat_request(text, R"("stream":true,)"); }

std::string make_budget_config(std::string_view budget, std::string_view extra_yaml) {
  return fmt::format("teams: {{default: {{budgets: [{{{}}}]}}}}\n{}", budget, extra_yaml);
}

std::vector<sim::Agent> make_agents(const std::vector<std::string>& urls, std::size_t count,
                                    const sim::AgentOptions& base_options) {
  std::vector<sim::Agent> agents;
  for (std::size_t i = 0; i < count; ++i) {
    sim::AgentOptions options = base_options;
    options.url = urls[i % urls.size()] + "/openai";
    options.stream = i % 2 == 0;
    agents.emplace_back(options);
  }
  return agents;
}

bool wait_for_stalled(const sim::Provider& provider, std::int64_t count) {
  return provider.wait_until([count](const sim::ProviderStats& stats) { return stats.stalled_count == count; });
}

}  // namespace loopcurb
