#include "upstream_request.hpp"

#include <ranges>
#include <utility>

#include "credentials.hpp"
#include "http_message.hpp"

namespace loopcurb::proxy {
namespace {

/// Joins the upstream's base path and query with the client's.
std::string build_upstream_target(std::string_view base, const CallTarget& target,
                                  const CredentialFilter& credentials) {
  std::string_view base_path = base.substr(0, base.find('?'));
  const std::string_view base_query = base.substr(base_path.size());
  if (base_path.ends_with('/')) base_path.remove_suffix(1);

  std::string result;
  result.reserve(base.size() + target.head.target.size());
  result.append(base_path).append(target.url.raw_path);
  if (result.empty()) result = "/";
  result += base_query;
  char separator = base_query.empty() ? '?' : '&';
  for (const auto range : target.url.query | std::views::split('&')) {
    const std::string_view parameter(range);
    if (!credentials.should_strip_parameter(parameter))
      result.append(1, std::exchange(separator, '&')).append(parameter);
  }
  return result;
}

}  // namespace

UpstreamRequest build_upstream_request(const CallTarget& target, const Admission& admission, RequestBody& body,
                                       const RequestEdits& edits) {
  const UpstreamRoute& route = *admission.route;
  const CredentialFilter credentials(*admission.request.config, target, route);
  const auto [segments, is_changed] = body.serialize(admission.request.info, edits, route.upstream->profile);
  const auto should_strip = [&credentials](const Header& header) { return credentials.should_strip_header(header); };
  UpstreamRequest request{target.head.method, build_upstream_target(route.origin->get_target(), target, credentials),
                          copy_end_to_end_headers(target.head.headers, is_changed, should_strip), segments};
  if (route.authenticator) route.authenticator->sign_request(target, request);
  return request;
}

}  // namespace loopcurb::proxy
