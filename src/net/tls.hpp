#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "loopcurb/core/result.hpp"
#include "loopcurb/core/tls_context.hpp"

namespace loopcurb::net {

class Socket;

enum class TlsStatus : std::uint8_t { done, blocked, closed, failed };

/// The OpenSSL state of one connection. It holds no buffers while idle.
class TlsSession {
 public:
  TlsSession() = default;
  explicit TlsSession(SSL* session);
  explicit operator bool() const { return session_ != nullptr; }

  void attach(Socket& socket);
  TlsStatus continue_handshake();
  /// Adds the number of bytes read to `read_size`.
  TlsStatus read(std::span<char> buffer, std::size_t& read_size);
  /// Writes at most one TLS record. After `blocked`, the caller must retry with the same `bytes`.
  TlsStatus write(std::string_view bytes);
  void send_close_notify();
  bool has_pending_bytes() const;
  /// The cause of the last failure; empty if the underlying socket failed.
  std::string get_error() const;

 private:
  static int read_socket(BIO* bio, char* data, int size);
  static int write_socket(BIO* bio, const char* data, int size);
  TlsStatus get_status(int return_value) const;

  std::unique_ptr<SSL, TlsDeleter> session_;
};

/// A listener's certificate and private key.
class TlsServerContext {
 public:
  static Result<TlsServerContext> load(const std::string& cert_file, const std::string& key_file);
  TlsSession make_session() const;

 private:
  TlsContext context_;
};

/// The CA certificates that a client trusts.
class TlsClientContext {
 public:
  static Result<std::shared_ptr<TlsClientContext>> make(const std::string& ca_file);

  /// Loads the system's CA certificates, once. This is slow and uses about 1 MB, so it is deferred until the first
  /// connection and must not run on an event loop.
  void load_system_certificates();
  /// Returns a session whose handshake requires a certificate for `host`, a DNS name or an IP address.
  TlsSession make_session(const std::string& host) const;

 private:
  std::once_flag load_once_;
  TlsContext context_;
};

}  // namespace loopcurb::net
