#pragma once

#include "fixtures.hpp"
#include "support/certificate.hpp"

namespace loopcurb::net {

inline constexpr std::string_view kOkResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

inline std::shared_ptr<const Origin> make_origin(const OriginOptions& options) { return Origin::make(options).value(); }

inline std::string get_body_or_error(const NetworkResult<Response>& result) {
  return result ? result->body : result.error().cause;
}

/// A client and a plain server whose responses the test writes.
class ClientTest : public testing::Test {
 protected:
  std::future<NetworkResult<Response>> send_request(std::string body = "hi", std::string method = "POST") {
    return start_task(loop, fetch(origin, std::move(method), "/path", {}, std::move(body)));
  }

  NetworkResult<Response> fetch_with_response(std::string_view response) {
    auto result = send_request();
    RawConnection peer = server.accept();
    peer.read_until("hi");
    peer.send(response);
    peer.close();
    return result.get();
  }

  /// Completes one request and returns the server side of the pooled connection.
  RawConnection make_pooled_connection() {
    auto result = send_request();
    RawConnection peer = server.accept();
    peer.read_until("hi");
    peer.send(kOkResponse);
    EXPECT_EQ(get_body_or_error(result.get()), "ok");
    return peer;
  }

  RawServer server;
  std::shared_ptr<const Origin> origin = make_origin({.url = server.get_url()});
  EventLoop loop;
};

/// A client and an echo server with a self-signed certificate.
class TlsTest : public testing::Test {
 protected:
  std::string send_request(const std::string& host, const std::string& ca_file, std::string body = "hi") {
    const auto origin =
        make_origin({.url = "https://" + host + ':' + std::to_string(test_server.get_port()), .ca_file = ca_file});
    return get_body_or_error(start_task(loop, fetch(origin, "POST", "/", {}, std::move(body))).get());
  }

  Certificate certificate{"DNS:localhost,DNS:provider.test"};
  TestServer test_server{echo_body, {.cert_file = certificate.get_cert_file(), .key_file = certificate.get_key_file()}};
  EventLoop loop;
};

}  // namespace loopcurb::net
