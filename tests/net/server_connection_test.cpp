#include "fixtures.hpp"

namespace loopcurb::net {
namespace {

constexpr std::string_view kChunkedHead = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

Task<> stream_two_chunks(Exchange& exchange) {
  const Headers no_headers;
  exchange.begin_response(200, no_headers);
  co_await exchange.write("one");
  if (exchange.get_target() != "/truncated") co_await exchange.finish_response("two");
}

TEST(ServerConnection, RespondsToPipelinedRequestsInOrder) {
  const TestServer test_server;
  RawConnection client(test_server.get_port());
  client.send(format_post_request("a") + format_post_request("b") + "\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_EQ(client.read_to_end(),
            "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n<a>HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n<b>"
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n<>");
}

TEST(ServerConnection, ReadsRequestSplitAtAnyOffset) {
  const TestServer test_server;
  RawConnection client(test_server.get_port());
  const std::string chunked(kChunkedHead);
  for (const auto& [request, response_body] :
       {std::pair{format_post_request("hello"), "<hello>"},
        {chunked + "2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n", "<hello>"},
        {chunked + "0\r\n\r\n", "<>"}}) {
    for (std::size_t split = 1; split < request.size(); ++split) {
      client.send(request.substr(0, split));
      std::this_thread::sleep_for(1ms);
      client.send(request.substr(split));
      ASSERT_THAT(client.read_until(">"), EndsWith(response_body)) << split;
    }
  }
}

TEST(ServerConnection, ReadsLargeBodyWithContentLengthOrChunked) {
  const TestServer test_server;
  RawConnection client(test_server.get_port());
  const std::string body = make_counting_text(0x300000);
  client.send(format_post_request(body));
  EXPECT_TRUE(client.read_until(">").ends_with('<' + body + '>'));
  client.send(std::string(kChunkedHead) + "300000\r\n" + body + "\r\n0\r\n\r\n");
  EXPECT_TRUE(client.read_until(">").ends_with('<' + body + '>'));
}

TEST(ServerConnection, ReportsAmbiguousFramingAsMalformedBody) {
  const TestServer test_server;
  for (const std::string request_suffix :
       {"1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "1.1\r\nTransfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
        "1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", "1.1\r\nContent-Length: -1\r\n\r\n",
        "1.1\r\nContent-Length : 1\r\n\r\na", "1.1\r\nTransfer-Encoding: gzip\r\n\r\n",
        "1.1\r\nTransfer-Encoding: chunked, gzip\r\n\r\n", "1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\nab\r\n",
        "1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nabcd\r\n"}) {
    RawConnection client(test_server.get_port());
    client.send("POST / HTTP/" + request_suffix + format_post_request("smuggled"));
    EXPECT_THAT(client.read_to_end(), EndsWith("Connection: close\r\n\r\nmalformed")) << request_suffix;
  }
}

TEST(ServerConnection, RejectsNonHttpInput) {
  const TestServer test_server;
  RawConnection client(test_server.get_port());
  client.send("\x16\x03\x01 hello");
  EXPECT_THAT(client.read_to_end(), StartsWith("HTTP/1.1 400 "));
}

TEST(ServerConnection, LimitsHeadersTo64KB) {
  const TestServer test_server;
  RawConnection client(test_server.get_port());
  client.send("GET / HTTP/1.1\r\nX: " + std::string(65'000, 'x') + "\r\n\r\n");
  EXPECT_THAT(client.read_until(">"), StartsWith("HTTP/1.1 200 "));
  client.send("GET / HTTP/1.1\r\nX: " + std::string(66'000, 'x') + "\r\n\r\n");
  EXPECT_THAT(client.read_to_end(), StartsWith("HTTP/1.1 431 "));
}

TEST(ServerConnection, SendsContinueOnlyForBodyWithinLimit) {
  const TestServer test_server;
  RawConnection client(test_server.get_port());
  client.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  EXPECT_EQ(client.read_head(), "HTTP/1.1 100 Continue\r\n\r\n");
  client.send("hi");
  EXPECT_THAT(client.read_until(">"), EndsWith("<hi>"));
  client.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 999999999\r\n\r\n");
  EXPECT_THAT(client.read_until("too_large"), StartsWith("HTTP/1.1 400 "));
}

TEST(ServerConnection, DeliversErrorResponseAfterOversizedBodyIsSent) {
  const TestServer test_server;
  const std::string body(0x1000000, 'x');  // NOLINT(bugprone-string-constructor): more than socket buffers hold
  for (const std::string& request : {format_post_request(body), std::string(kChunkedHead) + "1000000\r\n" + body}) {
    RawConnection client(test_server.get_port());
    EXPECT_TRUE(client.send(request));
    EXPECT_THAT(client.read_to_end(), EndsWith("too_large"));
  }
}

TEST(ServerConnection, ReplacesFramingHeadersInResponse) {
  const TestServer test_server([](Exchange& exchange) -> Task<> {
    static const Headers handler_headers{{"Connection", "upgrade"}, {"A", "1"}, {"content-length", "77"}, {"B", "2"}};
    const int status = exchange.get_target() == "/empty" ? 204 : 200;
    co_await exchange.send_response(status, handler_headers, "hi");
  });
  RawConnection client(test_server.get_port());
  client.send("HEAD / HTTP/1.1\r\n\r\nGET /empty HTTP/1.1\r\n\r\n" + format_post_request("never read") +
              "GET / HTTP/1.0\r\n\r\n");
  EXPECT_EQ(client.read_to_end(),
            "HTTP/1.1 200 OK\r\nA: 1\r\nB: 2\r\nContent-Length: 77\r\n\r\n"
            "HTTP/1.1 204 No Content\r\nA: 1\r\nB: 2\r\n\r\n"
            "HTTP/1.1 200 OK\r\nA: 1\r\nB: 2\r\nContent-Length: 2\r\n\r\nhi"
            "HTTP/1.1 200 OK\r\nA: 1\r\nB: 2\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi");
}

TEST(ServerConnection, DoesNotTerminateTruncatedStreamAsComplete) {
  const TestServer test_server(stream_two_chunks);
  for (const auto& [request, expected_suffix] : {std::pair{"/ HTTP/1.1", "3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n"},
                                                 {"/truncated HTTP/1.1", "\r\n\r\n3\r\none\r\n"},
                                                 {"/ HTTP/1.0", "\r\n\r\nonetwo"},
                                                 {"/truncated HTTP/1.0", "[reset]"}}) {
    RawConnection client(test_server.get_port());
    client.send(std::string("GET ") + request + "\r\nConnection: close\r\n\r\n");
    EXPECT_THAT(client.read_to_end(), EndsWith(expected_suffix));
  }
}

TEST(ServerConnection, RespondsWith500WhenHandlerThrows) {
  const TestServer test_server([](Exchange& /*exchange*/) -> Task<> { throw std::runtime_error("injected failure"); });
  RawConnection client(test_server.get_port());
  client.send(format_post_request(""));
  EXPECT_THAT(client.read_head(), StartsWith("HTTP/1.1 500 "));
}

TEST(ServerConnection, DetectsDisconnectWhileHandlerWaits) {
  std::promise<bool> disconnect_detected;
  const TestServer test_server([&](Exchange& exchange) -> Task<> {
    AsyncEvent disconnected_event;
    exchange.set_disconnect_callback([disconnected_event] { disconnected_event.notify(); });
    co_await stream_two_chunks(exchange);
    const bool notified = co_await disconnected_event.wait(1min);
    disconnect_detected.set_value(notified && exchange.is_disconnected());
  });
  RawConnection client(test_server.get_port());
  client.send(format_post_request("", "/truncated"));
  client.read_until("one\r\n");
  client.close();
  EXPECT_TRUE(disconnect_detected.get_future().get());
}

TEST(ServerConnection, TimesOutStalledClients) {
  const TestServer test_server(echo_body, {.read_timeout = 200ms, .idle_timeout = 2s});
  RawConnection stalled_in_head(test_server.get_port());
  stalled_in_head.send("POST / HT");
  RawConnection stalled_in_body(test_server.get_port());
  stalled_in_body.send("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc");
  RawConnection idle_client(test_server.get_port());
  EXPECT_THAT(stalled_in_head.read_to_end(), StartsWith("HTTP/1.1 408 "));
  EXPECT_THAT(stalled_in_body.read_to_end(), EndsWith("timed_out"));
  EXPECT_EQ(idle_client.read_to_end(), "");
}

TEST(ServerConnection, TimesOutBodyBelowMinimumRate) {
  const TestServer test_server(echo_body, {.read_timeout = 200ms});
  RawConnection client(test_server.get_port());
  client.send("POST / HTTP/1.1\r\nContent-Length: 50\r\n\r\n");
  for (int i = 0; i < 50 && client.send("x"); ++i) std::this_thread::sleep_for(50ms);
  EXPECT_THAT(client.read_until("timed_out"), EndsWith("timed_out"));
}

TEST(ServerConnection, FailsWriteWhenClientStopsReading) {
  std::promise<bool> written;
  const auto send_large_response = [&](Exchange& exchange) -> Task<> {
    const std::string body(std::size_t{64} << 20U, 'x');
    const Headers no_headers;
    written.set_value(co_await exchange.send_response(200, no_headers, body));
  };
  const TestServer test_server(send_large_response, {.write_timeout = 100ms});
  const RawConnection client(test_server.get_port());
  client.send(format_post_request(""));
  EXPECT_FALSE(written.get_future().get());
}

TEST(ServerConnection, LimitsMemoryOnlyForLargeBodies) {
  BlockingHandler blocking_handler;
  const TestServer test_server(blocking_handler.make_handler(), {.max_buffered_bytes = 1000});
  const std::string large = format_post_request(std::string(300'000, 'x'), "/block");
  RawConnection length_only_client(test_server.get_port());
  length_only_client.send("POST / HTTP/1.1\r\nContent-Length: 8000000\r\n\r\nx");
  RawConnection first(test_server.get_port());
  first.send(large);
  ASSERT_TRUE(wait_until([&] { return blocking_handler.blocked_count == 1; }));
  RawConnection second(test_server.get_port());
  auto sending = std::async([&] { return second.send(large); });
  RawConnection small(test_server.get_port());
  small.send(format_post_request(std::string(200'000, 'x')));
  EXPECT_THAT(small.read_until(">"), StartsWith("HTTP/1.1 200 "));
  EXPECT_EQ(blocking_handler.blocked_count, 1);
  blocking_handler.is_released = true;
  EXPECT_TRUE(sending.get());
  EXPECT_THAT(second.read_until(">"), EndsWith("<released>"));
}

TEST(ServerConnection, TimesOutWaitingForBodyMemory) {
  BlockingHandler blocking_handler;
  const TestServer test_server(blocking_handler.make_handler(), {.max_buffered_bytes = 1000, .read_timeout = 2s});
  const std::string body(300'000, 'x');
  const RawConnection first(test_server.get_port());
  first.send(format_post_request(body, "/block"));
  ASSERT_TRUE(wait_until([&] { return blocking_handler.blocked_count == 1; }));
  RawConnection second(test_server.get_port());
  second.send(format_post_request(body));
  EXPECT_THAT(second.read_to_end(), EndsWith("overloaded"));
}

}  // namespace
}  // namespace loopcurb::net
