#include "step_runner.hpp"

#include <gtest/gtest.h>

#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <format>

#include "loopcurb/app/config_file.hpp"
#include "loopcurb/net/client.hpp"
#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::compatibility {
namespace {

template <class T>
T get_value_or_throw(Result<T> result) {
  if (!result) throw std::runtime_error(result.error());
  return std::move(*result);
}

/// One line for each difference. An object in `actual` may have more members, since later versions add API fields.
std::string format_differences(const Json& expected, const Json& actual) {
  std::string differences;
  for (const Json& change : Json::diff(expected, actual)) {
    const Json::json_pointer path(change.at("path").get<std::string>());
    if (change.at("op") == "add" && actual.at(path.parent_pointer()).is_object()) continue;
    differences += std::format("{}: expected {}, actual {}\n", path.to_string(),
                               expected.contains(path) ? expected.at(path).dump() : "no value",
                               change.contains("value") ? change.at("value").dump() : "no value");
  }
  return differences;
}

}  // namespace

StepRunner::StepRunner(std::filesystem::path data_dir, std::string redis_url, Time start_time)
    : data_dir_(std::move(data_dir)), redis_url_(std::move(redis_url)), time_(start_time) {
  telemetry::configure_logs(false, "error");
  const std::array loops{&provider_loop_};
  provider_ = get_value_or_throw(
      net::Server::listen({}, loops, [this](net::Exchange& exchange) { return serve_provider_request(exchange); }));
  restart_service();
}

void StepRunner::run_steps(const Json& steps) {
  ASSERT_FALSE(steps.empty());
  const Json wait_for_settlement =
      Json::parse(R"({"request": "GET /api/status", "poll": true, "expected": {"body": {"open_calls": 0}}})");
  for (const Json& step : steps) {
    if (step.contains("request")) {
      ASSERT_NO_FATAL_FAILURE(run_request_step(step));
      ASSERT_NO_FATAL_FAILURE(run_request_step(wait_for_settlement));
    } else if (step.contains("time")) {
      time_ = Time(std::chrono::seconds(step.at("time").get<std::int64_t>()));
    } else if (step.contains("restart")) {
      restart_service();
    }
  }
}

void StepRunner::restart_service() {
  service_.reset();
  std::string yaml = read_text_file(get_fixture_path("config.yaml"));
  boost::replace_all(yaml, "PROVIDER_URL", get_provider_url());
  if (!redis_url_.empty()) yaml += std::format("store:\n  url: {}\n", redis_url_);
  service_ = get_value_or_throw(
      app::Service::start(get_value_or_throw(app::parse_config(yaml)), data_dir_, [this] { return time_.load(); }));
}

void StepRunner::run_request_step(const Json& step) {
  Json result;
  const auto is_finished = [&] {
    result = send_request(step);
    return !step.contains("poll") || format_differences(step.at("expected"), result).empty();
  };
  wait_until(is_finished);
  const std::string differences = format_differences(step.at("expected"), result);
  ASSERT_TRUE(differences.empty()) << step.at("request") << '\n' << differences;

  const Json pointers = step.value("save", Json::object());
  for (const auto& [variable, pointer] : pointers.items()) {
    variables_[variable] = result.at(Json::json_pointer(pointer.get<std::string>())).get<std::string>();
  }
}

Json StepRunner::send_request(const Json& step) {
  {
    const std::scoped_lock lock(provider_mutex_);
    provider_response_ = step.value("provider", Json{{"status", 500}, {"body", Json::object()}});
    provider_request_ = nullptr;
  }
  std::string request_line = step.at("request").get<std::string>();
  for (const auto& [variable, value] : variables_) boost::replace_all(request_line, '{' + variable + '}', value);
  const std::string method = request_line.substr(0, request_line.find(' '));
  const std::string target = request_line.substr(method.size() + 1);

  Headers headers;
  const Json step_headers = step.value("headers", Json::object());
  for (const auto& [header_name, value] : step_headers.items()) headers.add(header_name, value.get<std::string>());
  std::string url = target == "/alerts" ? get_provider_url() : service_->get_proxy_url();
  if (target.starts_with("/api/")) {
    url = service_->get_admin_url();
    headers.add("Authorization", "Bearer " + service_->get_admin_token());
  }
  const auto response = net::fetch_blocking(get_value_or_throw(net::Origin::make({.url = url})), method, target,
                                            std::move(headers), step.contains("body") ? step.at("body").dump() : "");
  if (!response) throw std::runtime_error(request_line + " failed: " + response.error().cause);

  Json result{{"status", response->status},
              {"body", Json::accept(response->body) ? Json::parse(response->body) : Json(response->body)}};
  for (const Header header : response->headers.get_fields()) {
    result["headers"][boost::to_lower_copy(std::string(header.name))] = header.value;
  }
  const std::scoped_lock lock(provider_mutex_);
  result["provider_request"] = provider_request_;
  return result;
}

net::Task<> StepRunner::serve_provider_request(net::Exchange& exchange) {
  std::string request_body;
  if (!co_await exchange.read_body(request_body, std::size_t{1} << 20U)) co_return;
  Json response;
  {
    const std::scoped_lock lock(provider_mutex_);
    if (exchange.get_target() != "/alerts") {
      provider_request_ = request_body.empty() ? Json() : Json::parse(request_body);
      response = provider_response_;
    } else if (exchange.get_method() == "POST") {
      alerted_teams_.push_back(Json::parse(request_body).at("team"));
      response = {{"status", alerted_teams_.back() == "trial" ? 500 : 200}, {"body", nullptr}};
    } else {
      response = {{"body", alerted_teams_}};
    }
  }
  const bool is_stream = response.contains("stream");
  Headers headers;
  headers.add("Content-Type", is_stream ? "text/event-stream" : "application/json");
  if (response.contains("disconnect")) {
    exchange.begin_response(200, headers, 99);
    co_await exchange.write("{");
    co_return;
  }
  const std::string body = is_stream ? response.at("stream").get<std::string>() : response.at("body").dump();
  const int status = response.value("status", 200);
  co_await exchange.send_response(status, headers, body);
}

std::string StepRunner::get_provider_url() const { return std::format("http://127.0.0.1:{}", provider_->get_port()); }

}  // namespace loopcurb::compatibility
