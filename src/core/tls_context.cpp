#include "loopcurb/core/tls_context.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <new>

#include "loopcurb/core/file_descriptor.hpp"

namespace loopcurb {

void TlsDeleter::operator()(SSL* session) const { SSL_free(session); }
void TlsDeleter::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }

TlsContext make_tls_context(TlsRole role) {
  // No atexit cleanup: another thread may still be loading CA certificates when the process exits.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  TlsContext context(SSL_CTX_new(role == TlsRole::client ? TLS_client_method() : TLS_server_method()));
  if (!context) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_read_ahead(context.get(), 1);  // reads a record's header and body in one system call
  return context;
}

Result<> load_ca_file(SSL_CTX* context, const std::string& ca_file) {
  if (SSL_CTX_load_verify_file(context, ca_file.c_str()) == 1) return {};
  return std::unexpected(fmt::format("cannot read PEM certificates from {}: {}", ca_file, pop_openssl_error()));
}

void require_peer_host(SSL* session, const std::string& host) {
  SSL_set_verify(session, SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM* parameters = SSL_get0_param(session);
  if (X509_VERIFY_PARAM_set1_ip_asc(parameters, host.c_str()) == 1) return;
  X509_VERIFY_PARAM_set_hostflags(parameters, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  if (X509_VERIFY_PARAM_set1_host(parameters, host.c_str(), host.size()) != 1) throw std::bad_alloc();
  SSL_set_tlsext_host_name(session, host.c_str());
}

std::string pop_openssl_error() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (code == 0) return {};
  if (ERR_SYSTEM_ERROR(code)) return format_errno(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "unknown error";
}

}  // namespace loopcurb
