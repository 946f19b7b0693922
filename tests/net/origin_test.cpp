#include "origin.hpp"

#include "client_fixtures.hpp"

namespace loopcurb::net {
namespace {

TEST(Origin, SplitsUrlIntoAuthorityAndTarget) {
  const auto origin = make_origin({.url = "https://example.test:443/a%20b?key=1"});
  EXPECT_EQ(origin->get_authority(), "example.test");
  EXPECT_EQ(origin->get_target(), "/a%20b?key=1");
  EXPECT_EQ(make_origin({.url = "http://[::1]:81"})->get_authority(), "[::1]:81");
}

TEST(Origin, RejectsInvalidUrl) {
  for (const char* url : {"", "example.test", "ftp://x", "http://", "http://x:99999", "http://u:p@x", "http://a b"}) {
    EXPECT_FALSE(Origin::make({.url = url})) << url;
  }
}

TEST(NoProxy, MatchesDomainsPortsAndRanges) {
  for (const char* list : {"*", "a.test", ".a.test", "*.A.test", "x, api.a.test", "a.test:443"}) {
    EXPECT_TRUE(should_bypass_proxy(list, {"api.a.test", 443})) << list;
  }
  for (const char* list : {"", ",", ".", "pi.a.test", "a.test:80", "test.a"}) {
    EXPECT_FALSE(should_bypass_proxy(list, {"api.a.test", 443})) << list;
  }
  EXPECT_TRUE(should_bypass_proxy("10.0.0.0/9", {"10.127.0.1", 443}));
  EXPECT_FALSE(should_bypass_proxy("10.0.0.0/9", {"10.128.0.1", 443}));
  EXPECT_TRUE(should_bypass_proxy("fd00::/8", {"fd12::1", 443}));
  EXPECT_TRUE(should_bypass_proxy("[fd12::1]:443", {"fd12::1", 443}));
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment concurrently
class ForwardProxyTest : public TlsTest {
 protected:
  void SetUp() override {
    const std::string url = "http://me:p%40ss@127.0.0.1:" + std::to_string(proxy.get_port());
    setenv("https_proxy", url.c_str(), 1);
    setenv("http_proxy", url.c_str(), 1);
    setenv("no_proxy", "exempt.test", 1);
  }
  void TearDown() override {
    for (const char* name : {"https_proxy", "http_proxy", "no_proxy"}) unsetenv(name);
  }

  static bool is_proxied(const std::string& url) {
    return std::static_pointer_cast<const OriginImpl>(make_origin({.url = url}))->proxy.has_value();
  }

  std::future<NetworkResult<Response>> start_request(const std::string& url) {
    return std::async(fetch_blocking, make_origin({.url = url, .ca_file = certificate.get_cert_file()}), "POST", "/x",
                      Headers(), "hi", kDefaultMaxResponseBytes);
  }

  std::string fetch_through_tunnel(const std::string& host) {
    auto result = start_request("https://" + host);
    RawConnection client = proxy.accept();
    EXPECT_EQ(client.read_head(), "CONNECT " + host + ":443 HTTP/1.1\r\nHost: " + host +
                                      ":443\r\nProxy-Authorization: Basic bWU6cEBzcw==\r\n\r\n");
    client.send("HTTP/1.1 200 Connection established\r\n\r\n");
    RawConnection server(test_server.get_port());
    const std::jthread upstream_relay([&] { client.relay_to(server); });
    server.relay_to(client);
    return get_body_or_error(result.get());
  }

  RawServer proxy;
};

TEST_F(ForwardProxyTest, BypassesProxyForLoopbackUnlessTlsAndProxyIsLocal) {
  EXPECT_TRUE(is_proxied("https://localhost"));
  EXPECT_FALSE(is_proxied("http://localhost"));
  EXPECT_FALSE(is_proxied("https://api.exempt.test"));
  setenv("https_proxy", "proxy.test:3128", 1);
  EXPECT_FALSE(is_proxied("https://localhost"));
  EXPECT_TRUE(is_proxied("https://provider.test"));
  setenv("https_proxy", "socks5://me:secret@proxy.test", 1);
  EXPECT_THAT(get_error(Origin::make({.url = "https://provider.test"})),
              testing::AllOf(HasSubstr("HTTPS_PROXY"), Not(HasSubstr("secret"))));
}
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(ForwardProxyTest, TunnelsTlsAndVerifiesCertificate) {
  EXPECT_EQ(fetch_through_tunnel("provider.test"), "<hi>");
  EXPECT_THAT(fetch_through_tunnel("other.test"), HasSubstr("hostname mismatch"));
}

TEST_F(ForwardProxyTest, ReportsStatusOfRejectedTunnel) {
  auto result = start_request("https://provider.test");
  RawConnection client = proxy.accept();
  client.read_head();
  client.send("HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 2\r\n\r\nno");
  EXPECT_THAT(get_body_or_error(result.get()), EndsWith("the proxy responded to CONNECT with status 407"));
}

TEST_F(ForwardProxyTest, SendsAbsoluteUrlForPlainHttp) {
  auto result = start_request("http://provider.test");
  RawConnection client = proxy.accept();
  EXPECT_THAT(client.read_until("hi"),
              StartsWith("POST http://provider.test/x HTTP/1.1\r\nHost: provider.test\r\nProxy-Authorization: Basic "));
  client.send(kOkResponse);
  EXPECT_EQ(get_body_or_error(result.get()), "ok");
}

}  // namespace
}  // namespace loopcurb::net
