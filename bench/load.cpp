#include "load.hpp"

#include <fmt/format.h>

#include <array>
#include <stdexcept>

#include "loopcurb/core/text.hpp"

namespace loopcurb::bench {

std::shared_ptr<const net::Origin> make_loopback_origin(std::uint16_t port) {
  return net::Origin::make({.url = fmt::format("http://127.0.0.1:{}", port), .idle_timeout = std::chrono::minutes(5)})
      .value();
}

LoadGenerator::LoadGenerator(Target target, const Workload& workload, ExpectedResult expected)
    : target_(std::move(target)), expected_(expected) {
  if (target_.has_upstream_prefix) {
    prefix_ =
        fmt::format("/{}", workload.upstream.empty() ? sim::get_upstream_name(workload.format) : workload.upstream);
  }
  for (int i = 0; i < workload.client_count; ++i) conversations_.emplace_back(workload, i);
}

void LoadGenerator::start(Seconds duration) {
  done_ = {};
  active_client_count_ = conversations_.size();
  const TimePoint deadline = get_steady_time() + std::chrono::duration_cast<Duration>(duration);
  for (Conversation& conversation : conversations_) loop_.spawn(run_client(conversation, deadline));
}

std::vector<Seconds> LoadGenerator::finish() {
  done_.get_future().wait();
  if (!first_error_.empty())
    throw std::runtime_error(fmt::format("a call to {} failed: {}", target_.name, first_error_));
  return std::exchange(latencies_, {});
}

net::Task<> LoadGenerator::run_client(Conversation& conversation, TimePoint deadline) {
  std::string response;
  try {
    do {
      response.clear();
      const TimePoint start_time = get_steady_time();
      co_await send_call(conversation, response);
      latencies_.emplace_back(get_steady_time() - start_time);
      conversation.advance(response);
    } while (first_error_.empty() && get_steady_time() < deadline);
  } catch (const std::runtime_error& error) {
    if (first_error_.empty()) first_error_ = error.what();
  }
  if (--active_client_count_ == 0) done_.set_value();
}

net::Task<> LoadGenerator::send_call(const Conversation& conversation, std::string& response) {
  const std::string path = prefix_ + std::string(conversation.get_path());
  const std::array body{std::string_view(conversation.get_body())};
  const net::ClientRequest request{"POST", path, conversation.get_headers(), body};
  net::ClientExchange exchange(target_.origin);
  const auto send_result = co_await exchange.send(request);
  if (!send_result) throw std::runtime_error(send_result.error().cause);

  while (!exchange.is_done()) {
    const auto chunk = co_await exchange.read_some();
    if (!chunk && expected_ == ExpectedResult::truncated_response) co_return;
    if (!chunk) throw std::runtime_error(chunk.error().cause);
    response += *chunk;
    if (expected_ == ExpectedResult::client_disconnect && exchange.get_status() == 200) co_return;
  }
  const bool is_expected = exchange.get_status() == 200 ? expected_ == ExpectedResult::success
                                                        : expected_ == ExpectedResult::error_status ||
                                                              expected_ == ExpectedResult::truncated_response;
  const std::string_view reason = exchange.get_headers().get("x-loopcurb-reason");
  if (!is_expected || (expected_ == ExpectedResult::success && !reason.empty())) {
    throw std::runtime_error(fmt::format("status {} {} {}", exchange.get_status(), reason,
                                         escape_control_characters(truncate_utf8(response, 500))));
  }
  const auto step = parse_integer(exchange.get_headers().get("x-loopcurb-step"));
  if (expected_ == ExpectedResult::success && step && step != conversation.get_step()) {
    throw std::runtime_error(fmt::format("expected X-Loopcurb-Step {}, got {}", conversation.get_step(), *step));
  }
}

}  // namespace loopcurb::bench
