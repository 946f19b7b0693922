#include "call_target.hpp"

#include <fmt/ranges.h>

#include <ranges>

#include "loopcurb/core/text.hpp"

namespace loopcurb::proxy {
namespace {

const UpstreamRoute* find_route(const ConfigSnapshot& snapshot, std::string_view upstream_name) {
  const auto route = snapshot.routes.find(upstream_name);
  return route == snapshot.routes.end() ? nullptr : &route->second;
}

}  // namespace

std::expected<CallTarget, Refusal> resolve_target(const ConfigSnapshot& snapshot, const RequestHead& head) {
  Result<RequestTarget> url = parse_request_target(head.target);
  if (!url) return std::unexpected(Refusal{Reason::bad_request, std::move(url.error())});
  wire::Endpoint endpoint = wire::classify_endpoint(head.method, url->path, url->query);
  const UpstreamRoute* route = find_route(snapshot, url->upstream);
  return CallTarget{head, std::move(*url), std::move(endpoint), route};
}

std::expected<void, Refusal> check_target(const ConfigSnapshot& snapshot, const CallTarget& target) {
  if (target.route == nullptr) {
    return std::unexpected(
        Refusal{Reason::unknown_upstream,
                fmt::format("there is no upstream \"{}\"; the base URL is /[t/TEAM/][a/AGENT/]UPSTREAM, with one of "
                            "{} (config key: upstreams)",
                            escape_control_characters(truncate_utf8(target.url.upstream, 64)),
                            fmt::join(snapshot.routes | std::views::keys, ", "))});
  }
  if (equals_ignoring_case(target.head.headers.get("upgrade"), "websocket")) {
    return std::unexpected(Refusal{Reason::websocket, "WebSocket calls cannot be metered; use HTTP"});
  }
  return {};
}

const UpstreamRoute* find_fallback_route(const ConfigSnapshot& snapshot, const CallTarget& target,
                                         const UpstreamRoute& current_route) {
  if (&current_route != target.route || !target.is_metered()) return nullptr;
  return find_route(snapshot, current_route.upstream->fallback);
}

}  // namespace loopcurb::proxy
