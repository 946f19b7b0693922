#include <openssl/ssl.h>

#include <boost/url/parse.hpp>

#include "fleet/connection.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/core/tls_context.hpp"

namespace loopcurb::store {

Result<RedisEndpoint> RedisEndpoint::parse(const std::string& url, const std::string& ca_file) {
  const auto invalid_url_error = std::unexpected(
      "store.url must be redis[s]://[[user]:password@]host[:port][/database], with the password percent-encoded");
  const auto parsed_url = boost::urls::parse_absolute_uri(url);
  if (!parsed_url || (parsed_url->scheme() != "redis" && parsed_url->scheme() != "rediss") || parsed_url->has_query())
    return invalid_url_error;
  const std::string path = parsed_url->path();
  RedisEndpoint endpoint{.host = parsed_url->host_address(),
                         .port = parsed_url->has_port() ? std::string(parsed_url->port()) : "6379",
                         .user = parsed_url->user(),
                         .password = parsed_url->password(),
                         .database = path.empty() ? "" : path.substr(1)};
  const std::int64_t port = parse_integer(endpoint.port).value_or(0);
  if (endpoint.host.empty() || port < 1 || port > 65535) return invalid_url_error;
  if (!endpoint.database.empty() && !parse_integer(endpoint.database)) return invalid_url_error;
  if (parsed_url->scheme() == "redis") return endpoint;

  endpoint.tls_context = make_tls_context(TlsRole::client);
  if (ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(endpoint.tls_context.get());
  } else if (const Result<> loaded = load_ca_file(endpoint.tls_context.get(), ca_file); !loaded) {
    return std::unexpected("store.ca_file: " + loaded.error());
  }
  return endpoint;
}

}  // namespace loopcurb::store
