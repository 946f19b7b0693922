#include "stub_server.hpp"

#include <array>

namespace loopcurb {

StubServer::StubServer() {
  const std::array loops{&loop_};
  server_ =
      net::Server::listen({}, loops, [this](net::Exchange& exchange) { return serve_exchange(exchange); }).value();
}

void StubServer::set_response(Response response) {
  const std::scoped_lock lock(mutex_);
  response_ = std::move(response);
}

StubServer::Request StubServer::get_last_request() {
  const std::scoped_lock lock(mutex_);
  return last_request_;
}

net::Task<> StubServer::serve_exchange(net::Exchange& exchange) {
  std::string body;
  const auto read = co_await exchange.read_body(body, std::size_t{64} << 20U);
  if (!read) co_return;
  Response response;
  {
    const std::scoped_lock lock(mutex_);
    last_request_ = {std::string(exchange.get_method()), std::string(exchange.get_target()), exchange.get_headers(),
                     std::move(body)};
    response = response_;
  }
  int released_count = released_count_;
  ++request_count_;
  exchange.begin_response(response.status, response.headers);
  for (std::size_t i = 0; i < response.chunks.size(); ++i) {
    while (i > 0 && released_count_ <= released_count && !exchange.is_disconnected())
      co_await net::sleep_for(std::chrono::milliseconds(2));
    released_count += i > 0 ? 1 : 0;
    if (exchange.is_disconnected()) {
      ++disconnect_count_;
      co_return;
    }
    co_await exchange.write(response.chunks[i]);
  }
  if (!response.disconnect) co_await exchange.finish_response();
}

}  // namespace loopcurb
