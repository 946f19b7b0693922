#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include "fixtures.hpp"

namespace loopcurb::net {
namespace {

TEST(Server, DrainRespondsToRequestsAlreadySent) {
  BlockingHandler blocking_handler;
  const TestServer test_server(blocking_handler.make_handler());
  RawConnection busy_client(test_server.get_port());
  busy_client.send(format_post_request("", "/block") + format_post_request("pipelined"));
  ASSERT_TRUE(wait_until([&] { return blocking_handler.blocked_count == 1; }));
  RawConnection idle(test_server.get_port());
  std::vector<RawConnection> late_clients;
  for (int i = 0; i < 20; ++i) late_clients.emplace_back(test_server.get_port()).send(format_post_request("late"));

  auto drained = std::async([&] { test_server.server->drain(1min); });
  EXPECT_EQ(idle.read_to_end(), "");
  for (RawConnection& client : late_clients) EXPECT_THAT(client.read_to_end(), EndsWith("<late>"));
  EXPECT_EQ(drained.wait_for(0s), std::future_status::timeout);
  blocking_handler.is_released = true;
  EXPECT_THAT(busy_client.read_to_end(), testing::AllOf(HasSubstr("<released>"), EndsWith("close\r\n\r\n<pipelined>")));
}

TEST(Server, DisconnectsOpenExchangesOnDestruction) {
  BlockingHandler blocking_handler;
  TestServer test_server(blocking_handler.make_handler());
  RawConnection client(test_server.get_port());
  client.send(format_post_request("", "/block"));
  ASSERT_TRUE(wait_until([&] { return blocking_handler.blocked_count == 1; }));
  test_server.server->drain(10ms);
  test_server.server.reset();
  EXPECT_EQ(client.read_to_end(), "");
}

TEST(Server, ReportsAddressInUse) {
  const TestServer test_server;
  EventLoop loop;
  const auto second = Server::listen({.port = test_server.get_port()}, std::array{&loop}, echo_body);
  EXPECT_EQ(get_error(second),
            "cannot listen on 127.0.0.1:" + std::to_string(test_server.get_port()) + ": Address already in use");
}

TEST(Server, RejectsClientsDuringFdExhaustionAndRecovers) {
  // UBSan opens a pipe the first time that it checks a type, so use the logger before file descriptors are exhausted.
  spdlog::warn("expected error: {}", std::generic_category().message(EMFILE));
  const TestServer test_server;
  RawConnection first(test_server.get_port());
  first.send(format_post_request("a") + "POST / HT");
  first.read_until(">");
  RawConnection second(test_server.get_port());
  second.send(format_post_request("b") + "POST / HT");
  second.read_until(">");
  RawConnection rejected_client;
  rlimit original_limit{};
  getrlimit(RLIMIT_NOFILE, &original_limit);
  const rlimit exhausted_limit{static_cast<rlim_t>(make_blocking_socket().get()), original_limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &exhausted_limit);
  rejected_client.connect(test_server.get_port());
  rejected_client.send(format_post_request("c"));
  const std::string response = rejected_client.read_to_end();
  setrlimit(RLIMIT_NOFILE, &original_limit);
  EXPECT_THAT(response, testing::AllOf(StartsWith("HTTP/1.1 503 "), EndsWith("}}")));
  EXPECT_THAT(response, HasSubstr("Content-Length: " + std::to_string(response.size() - response.find('{'))));

  EXPECT_TRUE(wait_until([&] {
    RawConnection accepted_client(test_server.get_port());
    accepted_client.send(format_post_request("d"));
    return accepted_client.read_until(">").ends_with("<d>");
  }));
}

}  // namespace
}  // namespace loopcurb::net
