#include "client_fixtures.hpp"

namespace loopcurb::net {
namespace {

TEST_F(TlsTest, TransfersBodiesAroundRecordAndBufferSizes) {
  for (const std::size_t size : {0UL, 1UL, 16'300UL, 16'384UL, 66'560UL, 300'000UL, 7'000'000UL}) {
    const std::string body = make_counting_text(size);
    EXPECT_TRUE(send_request("localhost", certificate.get_cert_file(), body) == '<' + body + '>') << size;
  }
}

TEST_F(TlsTest, RejectsUnknownCaAndMismatchedHost) {
  EXPECT_EQ(send_request("localhost", certificate.get_cert_file()), "<hi>");
  EXPECT_THAT(send_request("localhost", ""), HasSubstr("self-signed certificate"));
  EXPECT_THAT(send_request("127.0.0.1", certificate.get_cert_file()), HasSubstr("IP address mismatch"));
}

TEST_F(TlsTest, NamesInvalidFileInError) {
  EXPECT_THAT(get_error(Origin::make({.url = "https://localhost", .ca_file = "missing.pem"})),
              HasSubstr("missing.pem: No such file"));
  const Certificate other;
  const auto server = Server::listen({.cert_file = certificate.get_cert_file(), .key_file = other.get_key_file()},
                                     std::array{&loop}, echo_body);
  EXPECT_THAT(get_error(server), HasSubstr(other.get_key_file()));
}

}  // namespace
}  // namespace loopcurb::net
