#include "client_fixtures.hpp"

namespace loopcurb::net {
namespace {

TEST_F(ClientTest, ReplacesFramingHeadersInRequest) {
  const Headers headers{{"Host", "other"}, {"X-A", "1"}, {"Transfer-Encoding", "chunked"}, {"expect", "100-continue"}};
  auto result = start_task(loop, fetch(origin, "POST", "/path?q", headers, "hi"));
  EXPECT_EQ(server.accept().read_until("\r\n\r\nhi"),
            "POST /path?q HTTP/1.1\r\nHost: " + std::string(origin->get_authority()) +
                "\r\nX-A: 1\r\nContent-Length: 2\r\n\r\nhi");
  EXPECT_FALSE(result.get());
}

TEST_F(ClientTest, ReadsChunkedAndCloseDelimitedBodiesAndSkipsInterimResponses) {
  for (const char* response :
       {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
        "HTTP/1.0 200 OK\r\n\r\nok",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\nok"}) {
    EXPECT_EQ(get_body_or_error(fetch_with_response(response)), "ok") << response;
  }
}

TEST_F(ClientTest, ReadsNoBodyForHead204Or304) {
  RawConnection peer = make_pooled_connection();
  for (const auto& [method, status] : {std::pair{"HEAD", 200}, {"GET", 204}, {"GET", 304}}) {
    auto result = send_request("", method);
    peer.read_head();
    peer.send("HTTP/1.1 " + std::to_string(status) + " X\r\nContent-Length: 9\r\n\r\n");
    EXPECT_EQ(result.get().value().status, status);
  }
}

TEST_F(ClientTest, FailsOnTruncatedOrMalformedResponse) {
  for (const auto& [response, cause] :
       {std::pair{"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok", "in mid-response"},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", "in mid-response"},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\nzz\r\n", "malformed chunk"},
        {"HTTP/1.1 200 OK\r\nContent-Le", "without a response"},
        {"SSH-2.0-OpenSSH\r\n", "not valid HTTP"}}) {
    const auto result = fetch_with_response(response);
    ASSERT_FALSE(result) << response;
    EXPECT_THAT(result.error().cause, HasSubstr(cause));
    EXPECT_TRUE(result.error().delivered);
  }
}

TEST_F(ClientTest, AcceptsResponseSentBeforeRequestIsFullyRead) {
  for (const bool server_closes : {false, true}) {
    auto result = send_request(std::string(std::size_t{32} << 20U, 'x'));
    RawConnection peer = server.accept();
    peer.read_head();
    peer.send("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno");
    if (server_closes) peer.close();
    EXPECT_EQ(get_body_or_error(result.get()), "no");
  }
}

TEST_F(ClientTest, EnforcesIdleTimeout) {
  origin = make_origin({.url = server.get_url(), .idle_timeout = 50ms});
  const NetworkError error = get_error(send_request().get());
  EXPECT_EQ(error.kind, NetworkError::Kind::timed_out);
  EXPECT_TRUE(error.delivered);
}

TEST_F(ClientTest, EnforcesTotalTimeoutOnSlowOrEndlessResponse) {
  origin = make_origin({.url = server.get_url(), .total_timeout = 100ms});
  for (const char* start : {"HTTP/1.1 200 OK\r\nX-Endless: ", "HTTP/1.1 200 OK\r\n\r\n"}) {
    auto result = send_request();
    RawConnection peer = server.accept();
    peer.read_until("hi");
    peer.send(start);
    for (int byte_count = 0; byte_count < 30'000 && result.wait_for(2ms) != std::future_status::ready; ++byte_count)
      peer.send("x");
    const NetworkError error = get_error(result.get());
    EXPECT_EQ(error.kind, NetworkError::Kind::timed_out);
    EXPECT_THAT(error.cause, EndsWith("within the total timeout of 0.1 s"));
  }
}

/// The exchange outlives `send`, so that its destructor is not what closes the connection.
Task<> send_and_keep_exchange(std::shared_ptr<const Origin> origin, std::promise<ClientExchange*> started,
                              std::promise<NetworkResult<>> result) {
  ClientExchange exchange(std::move(origin));
  started.set_value(&exchange);
  const Headers no_headers;
  const ClientRequest request{"GET", "/", no_headers};
  result.set_value(co_await exchange.send(request));
  co_await sleep_for(1h);
}

TEST_F(ClientTest, ClosesConnectionOnCancel) {
  std::promise<ClientExchange*> exchange_promise;
  std::promise<NetworkResult<>> result_promise;
  auto exchange = exchange_promise.get_future();
  auto result = result_promise.get_future();
  loop.spawn(send_and_keep_exchange(origin, std::move(exchange_promise), std::move(result_promise)));
  RawConnection peer = server.accept();
  peer.read_head();
  loop.post([pending_exchange = exchange.get()] { pending_exchange->cancel(); });
  EXPECT_EQ(get_error(result.get()).kind, NetworkError::Kind::cancelled);
  EXPECT_EQ(peer.read_to_end(), "");
}

}  // namespace
}  // namespace loopcurb::net
