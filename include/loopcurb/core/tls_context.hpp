#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>

#include "loopcurb/core/result.hpp"

/// The OpenSSL settings of every TLS connection: listeners, HTTP clients and the Redis client.
namespace loopcurb {

struct TlsDeleter {
  void operator()(SSL* session) const;
  void operator()(SSL_CTX* context) const;
};

using TlsContext = std::unique_ptr<SSL_CTX, TlsDeleter>;

enum class TlsRole : std::uint8_t { client, server };

/// Returns a context for TLS 1.2 or later, without renegotiation, a session cache or any trusted certificate.
TlsContext make_tls_context(TlsRole role);

/// Adds the PEM certificates in `ca_file` to the trust store of `context`.
Result<> load_ca_file(SSL_CTX* context, const std::string& ca_file);

/// Makes the handshake of the client `session` fail unless the peer has a trusted certificate for `host`, a DNS name
/// or an IP address. A DNS name is also sent as SNI.
void require_peer_host(SSL* session, const std::string& host);

/// Returns the first error in this thread's OpenSSL error queue, or an empty string, and clears the queue.
std::string pop_openssl_error();

}  // namespace loopcurb
