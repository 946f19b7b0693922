#include "origin.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <boost/url/parse.hpp>
#include <boost/url/url_view.hpp>
#include <cstdlib>

#include "loopcurb/core/text.hpp"
#include "loopcurb/net/server.hpp"

namespace loopcurb::net {
namespace {

constexpr Duration kAddressCacheTtl = std::chrono::seconds(10);

std::string_view get_environment_variable(const char* lowercase_name, const char* uppercase_name) {
  for (const char* name : {lowercase_name, uppercase_name}) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the program never changes its environment
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

std::optional<Endpoint> parse_endpoint(const boost::urls::url_view& url, std::uint16_t default_port) {
  const std::int64_t port = url.port().empty() ? default_port : parse_integer(url.port()).value_or(0);
  std::string host(strip_brackets(std::string_view(url.encoded_host())));
  if (host.empty() || port < 1 || port > 65535) return std::nullopt;
  return Endpoint{std::move(host), static_cast<std::uint16_t>(port)};
}

std::string format_proxy_authorization(const std::string& credentials) {
  std::string encoded(4 * ((credentials.size() + 2) / 3), '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                  reinterpret_cast<const unsigned char*>(credentials.data()), static_cast<int>(credentials.size()));
  return fmt::format("Proxy-Authorization: Basic {}\r\n", encoded);
}

std::optional<ForwardProxy> parse_proxy(std::string_view proxy_url) {
  const std::string text = proxy_url.contains("://") ? std::string(proxy_url) : fmt::format("http://{}", proxy_url);
  const auto url = boost::urls::parse_uri(text);
  if (!url || url->scheme_id() != boost::urls::scheme::http) return std::nullopt;
  const auto endpoint = parse_endpoint(*url, 80);
  if (!endpoint) return std::nullopt;
  return ForwardProxy{*endpoint,
                      url->has_userinfo() ? format_proxy_authorization(url->user() + ':' + url->password()) : ""};
}

Result<std::optional<ForwardProxy>> choose_proxy(const Endpoint& endpoint, bool uses_tls) {
  const std::string_view proxy_url = uses_tls ? get_environment_variable("https_proxy", "HTTPS_PROXY")
                                              : get_environment_variable("http_proxy", "HTTP_PROXY");
  if (proxy_url.empty() || should_bypass_proxy(get_environment_variable("no_proxy", "NO_PROXY"), endpoint))
    return std::nullopt;
  auto proxy = parse_proxy(proxy_url);
  // A remote proxy would connect to its own loopback interface, and plain HTTP to loopback must not leave this machine.
  if (is_loopback(endpoint.host) && !(uses_tls && proxy && is_loopback(proxy->endpoint.host))) return std::nullopt;
  if (proxy) return proxy;
  return std::unexpected(
      fmt::format("{} must have the form http://[USER:PASSWORD@]HOST:PORT", uses_tls ? "HTTPS_PROXY" : "HTTP_PROXY"));
}

bool matches_no_proxy_entry(std::string_view entry, const Endpoint& endpoint) {
  if (entry == "*" || is_in_network(endpoint.host, entry)) return true;
  if (const std::size_t colon = entry.rfind(':'); colon != std::string_view::npos) {
    if (parse_integer(entry.substr(colon + 1)) != endpoint.port) return false;
    entry = entry.substr(0, colon);
    if (is_in_network(endpoint.host, entry)) return true;
  }
  entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
  const std::string_view host = endpoint.host;
  if (entry.empty() || entry.size() > host.size()) return false;
  const std::size_t start = host.size() - entry.size();
  return equals_ignoring_case(host.substr(start), entry) && (start == 0 || host[start - 1] == '.');
}

}  // namespace

std::string Endpoint::to_string() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

void Resolver::request_resolution(const AsyncEvent& resolved_event) {
  const std::scoped_lock lock(mutex_);
  if (get_steady_time() < expires_at_) {
    resolved_event.notify();
    return;
  }
  // getaddrinfo cannot be cancelled, so the thread is detached.
  if (waiters_.empty()) std::thread(&Resolver::resolve, shared_from_this()).detach();
  waiters_.push_back(resolved_event);
}

Resolver::ResolveResult Resolver::get_result() {
  const std::scoped_lock lock(mutex_);
  return result_;
}

void Resolver::resolve() {
  if (tls_context_) tls_context_->load_system_certificates();
  ResolveResult resolved = resolve_host(endpoint_.host, endpoint_.port);
  const std::scoped_lock lock(mutex_);
  result_ = std::move(resolved);
  if (result_) expires_at_ = compute_deadline(kAddressCacheTtl);
  for (const AsyncEvent& resolved_event : std::exchange(waiters_, {})) resolved_event.notify();
}

bool should_bypass_proxy(std::string_view no_proxy, const Endpoint& endpoint) {
  while (!no_proxy.empty()) {
    const std::string_view entry = no_proxy.substr(0, no_proxy.find_first_of(", "));
    if (matches_no_proxy_entry(entry, endpoint)) return true;
    no_proxy.remove_prefix(std::min(entry.size() + 1, no_proxy.size()));
  }
  return false;
}

// Error messages omit `options.url`, since a webhook's URL is a secret.
Result<std::shared_ptr<const Origin>> Origin::make(const OriginOptions& options) {
  const auto url = boost::urls::parse_uri(options.url);
  const bool uses_tls = url && url->scheme_id() == boost::urls::scheme::https;
  if (!url || (!uses_tls && url->scheme_id() != boost::urls::scheme::http)) {
    return std::unexpected("not a valid http:// or https:// URL");
  }
  if (url->has_userinfo()) return std::unexpected("a user name or password in the URL is not supported");
  const std::uint16_t default_port = uses_tls ? 443 : 80;
  const auto endpoint = parse_endpoint(*url, default_port);
  if (!endpoint) return std::unexpected("the URL must have a host, and its port must be between 1 and 65535");
  const auto proxy = choose_proxy(*endpoint, uses_tls);
  if (!proxy) return std::unexpected(proxy.error());

  auto origin = std::make_shared<OriginImpl>();
  if (uses_tls) {
    auto tls_context = TlsClientContext::make(options.ca_file);
    if (!tls_context) return std::unexpected(tls_context.error());
    origin->tls_context = std::move(*tls_context);
  }
  origin->options = options;
  origin->endpoint = *endpoint;
  origin->host_header = endpoint->port == default_port ? std::string(url->encoded_host()) : endpoint->to_string();
  origin->path_and_query = std::string(url->encoded_path());
  if (url->has_query()) origin->path_and_query += '?' + std::string(url->encoded_query());
  origin->proxy = *proxy;
  const Endpoint& first_hop = origin->proxy ? origin->proxy->endpoint : *endpoint;
  origin->resolver = std::make_shared<Resolver>(first_hop, origin->tls_context);
  origin->pool_key =
      fmt::format("{} {} {} {}", uses_tls, endpoint->to_string(), first_hop.to_string(), options.ca_file);
  return origin;
}

}  // namespace loopcurb::net
