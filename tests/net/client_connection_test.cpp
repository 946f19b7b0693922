#include "client_fixtures.hpp"

namespace loopcurb::net {
namespace {

TEST_F(ClientTest, SharesConnectionsBetweenEqualOrigins) {
  RawConnection peer = make_pooled_connection();
  origin = make_origin({.url = server.get_url()});
  auto result = send_request();
  peer.read_until("hi");
  peer.send(kOkResponse);
  EXPECT_EQ(get_body_or_error(result.get()), "ok");
  EXPECT_FALSE(server.has_pending_connection());
}

TEST_F(ClientTest, ReconnectsWhenServerClosedPooledConnection) {
  make_pooled_connection().close();
  EXPECT_EQ(get_body_or_error(fetch_with_response(kOkResponse)), "ok");
}

// The event loop cannot observe the close before the request is sent.
Task<NetworkResult<Response>> close_and_fetch(RawConnection peer, std::shared_ptr<const Origin> origin) {
  peer.close();
  auto task = fetch(std::move(origin), "POST", "/", {}, "hi");
  co_return co_await std::move(task);
}

TEST_F(ClientTest, ResendsRequestThatRacesWithServerClose) {
  auto result = start_task(loop, close_and_fetch(make_pooled_connection(), origin));
  RawConnection peer = server.accept();
  peer.read_until("hi");
  peer.send(kOkResponse);
  EXPECT_EQ(get_body_or_error(result.get()), "ok");
}

TEST_F(ClientTest, DoesNotResendRequestThatServerRead) {
  RawConnection peer = make_pooled_connection();
  auto result = send_request();
  peer.read_until("hi");
  peer.close();
  EXPECT_TRUE(get_error(result.get()).delivered);
  EXPECT_FALSE(server.has_pending_connection());
}

TEST_F(ClientTest, ReportsRefusedConnectionAsUnreachable) {
  const ReservedPort unused;
  origin = make_origin({.url = "http://127.0.0.1:" + std::to_string(unused.get_number())});
  const NetworkError error = get_error(send_request().get());
  EXPECT_EQ(error.kind, NetworkError::Kind::unreachable);
  EXPECT_FALSE(error.delivered);
  EXPECT_THAT(error.cause, EndsWith("Connection refused"));
}

}  // namespace
}  // namespace loopcurb::net
