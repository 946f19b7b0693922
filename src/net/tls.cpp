#include "tls.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <new>

#include "socket.hpp"

namespace loopcurb::net {
namespace {

int to_bio_result(BIO* bio, IoResult io_result, int direction) {
  BIO_clear_retry_flags(bio);
  if (io_result.status == IoStatus::blocked) BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
  return io_result.status == IoStatus::ok ? static_cast<int>(io_result.size) : -1;
}

}  // namespace

TlsSession::TlsSession(SSL* session) : session_(session) {
  if (!session_) throw std::bad_alloc();
}

// OpenSSL's socket BIO would raise SIGPIPE, and would read until EAGAIN.
void TlsSession::attach(Socket& socket) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "loopcurb socket");
    BIO_meth_set_read(bio_method, read_socket);
    BIO_meth_set_write(bio_method, write_socket);
    BIO_meth_set_ctrl(bio_method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return bio_method;
  }();
  BIO* bio = BIO_new(method);
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, &socket);
  BIO_set_init(bio, 1);
  SSL_set_bio(session_.get(), bio, bio);
}

int TlsSession::read_socket(BIO* bio, char* data, int size) {
  auto& socket = *static_cast<Socket*>(BIO_get_data(bio));
  return to_bio_result(bio, socket.receive({data, static_cast<std::size_t>(size)}), BIO_FLAGS_READ);
}

int TlsSession::write_socket(BIO* bio, const char* data, int size) {
  const std::string_view bytes(data, static_cast<std::size_t>(size));
  return to_bio_result(bio, static_cast<Socket*>(BIO_get_data(bio))->send({&bytes, 1}), BIO_FLAGS_WRITE);
}

TlsStatus TlsSession::continue_handshake() {
  ERR_clear_error();
  return get_status(SSL_do_handshake(session_.get()));
}

TlsStatus TlsSession::read(std::span<char> buffer, std::size_t& read_size) {
  std::size_t size = 0;
  const int return_value = SSL_read_ex(session_.get(), buffer.data(), buffer.size(), &size);
  read_size += size;
  return get_status(return_value);
}

TlsStatus TlsSession::write(std::string_view bytes) {
  return get_status(SSL_write(session_.get(), bytes.data(), static_cast<int>(bytes.size())));
}

void TlsSession::send_close_notify() {
  SSL_shutdown(session_.get());
  ERR_clear_error();
}

bool TlsSession::has_pending_bytes() const { return SSL_has_pending(session_.get()) == 1; }

std::string TlsSession::get_error() const {
  const std::string cause = pop_openssl_error();
  const auto verify_result = SSL_get_verify_result(session_.get());
  if (verify_result != X509_V_OK)
    return fmt::format("certificate verification failed: {}", X509_verify_cert_error_string(verify_result));
  return cause.empty() ? cause : "TLS failed: " + cause;
}

// Unlike SSL_get_error, this ignores errors that other users of OpenSSL left in the thread's error queue.
TlsStatus TlsSession::get_status(int return_value) const {
  if (return_value > 0) return TlsStatus::done;
  if ((SSL_get_shutdown(session_.get()) & SSL_RECEIVED_SHUTDOWN) != 0) {
    return ERR_peek_error() == 0 ? TlsStatus::closed : TlsStatus::failed;
  }
  const bool wants_io = SSL_want_read(session_.get()) || SSL_want_write(session_.get());
  return wants_io && BIO_should_retry(SSL_get_rbio(session_.get())) ? TlsStatus::blocked : TlsStatus::failed;
}

Result<TlsServerContext> TlsServerContext::load(const std::string& cert_file, const std::string& key_file) {
  if (cert_file.empty() || key_file.empty())
    return std::unexpected("TLS requires both a certificate file and a key file");
  TlsServerContext server_context;
  server_context.context_ = make_tls_context(TlsRole::server);
  SSL_CTX* context = server_context.context_.get();
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });  // disables the passphrase prompt
  if (SSL_CTX_use_certificate_chain_file(context, cert_file.c_str()) != 1) {
    return std::unexpected(fmt::format("cannot read a PEM certificate from {}: {}", cert_file, pop_openssl_error()));
  }
  if (SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return std::unexpected(
        fmt::format("cannot use {} as the unencrypted PEM key of {}: {}", key_file, cert_file, pop_openssl_error()));
  }
  return server_context;
}

TlsSession TlsServerContext::make_session() const {
  SSL* ssl = SSL_new(context_.get());
  TlsSession session(ssl);
  SSL_set_accept_state(ssl);
  return session;
}

Result<std::shared_ptr<TlsClientContext>> TlsClientContext::make(const std::string& ca_file) {
  static const auto default_context = std::make_shared<TlsClientContext>();
  if (ca_file.empty()) return default_context;
  auto client_context = std::make_shared<TlsClientContext>();
  client_context->context_ = make_tls_context(TlsRole::client);
  if (const Result<> loaded = load_ca_file(client_context->context_.get(), ca_file); !loaded) {
    return std::unexpected(loaded.error());
  }
  // `ca_file` may contain an intermediate CA or the server's own certificate.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(client_context->context_.get()), X509_V_FLAG_PARTIAL_CHAIN);
  return client_context;
}

void TlsClientContext::load_system_certificates() {
  std::call_once(load_once_, [this] {
    if (!context_) context_ = make_tls_context(TlsRole::client);
    SSL_CTX_set_default_verify_paths(context_.get());
  });
  // The calling thread is detached, so the program may exit before OpenSSL frees its thread-local state.
  OPENSSL_thread_stop();
}

TlsSession TlsClientContext::make_session(const std::string& host) const {
  SSL* ssl = SSL_new(context_.get());
  TlsSession session(ssl);
  SSL_set_connect_state(ssl);
  require_peer_host(ssl, host);
  return session;
}

}  // namespace loopcurb::net
