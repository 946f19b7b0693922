#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "address.hpp"
#include "event_loop.hpp"
#include "loopcurb/net/client.hpp"
#include "tls.hpp"

namespace loopcurb::net {

struct Endpoint {
  std::string host{};  // without brackets
  std::uint16_t port = 0;

  std::string to_string() const;
};

/// Resolves an endpoint and loads the CA certificates on a separate thread. Concurrent requests share one lookup.
class Resolver : public std::enable_shared_from_this<Resolver> {
 public:
  using ResolveResult = Result<std::vector<SocketAddress>>;

  Resolver(Endpoint endpoint, std::shared_ptr<TlsClientContext> tls_context)
      : endpoint_(std::move(endpoint)), tls_context_(std::move(tls_context)) {}

  /// Notifies `resolved_event` when `get_result` is up to date, immediately if the cached result has not expired.
  void request_resolution(const AsyncEvent& resolved_event);
  ResolveResult get_result();

 private:
  void resolve();

  Endpoint endpoint_;
  std::shared_ptr<TlsClientContext> tls_context_;
  std::mutex mutex_;
  ResolveResult result_;
  Deadline expires_at_;
  std::vector<AsyncEvent> waiters_;
};

struct ForwardProxy {
  Endpoint endpoint{};
  std::string authorization{};  // a complete header line, or empty
};

/// The only implementation of `Origin`: everything needed to connect to it.
struct OriginImpl final : Origin {
  std::string_view get_authority() const override { return host_header; }
  std::string_view get_target() const override { return path_and_query; }

  OriginOptions options;
  Endpoint endpoint;
  std::string host_header;
  std::string path_and_query;
  std::shared_ptr<TlsClientContext> tls_context;  // null for plain HTTP
  std::optional<ForwardProxy> proxy;
  std::shared_ptr<Resolver> resolver;
  std::string pool_key;
};

/// Whether `endpoint` matches an entry of `no_proxy`, a list in the format of `NO_PROXY`.
bool should_bypass_proxy(std::string_view no_proxy, const Endpoint& endpoint);

}  // namespace loopcurb::net
