#pragma once

#include <expected>
#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/core/refusal.hpp"
#include "loopcurb/wire/endpoint.hpp"
#include "proxy_state.hpp"
#include "request_target.hpp"

namespace loopcurb::proxy {

/// A view of a request without its body. The transport keeps it valid until the call ends.
struct RequestHead {
  std::string_view method;
  std::string_view target;
  const Headers& headers;
};

/// Where a request is addressed.
struct CallTarget {
  RequestHead head;
  RequestTarget url{};
  wire::Endpoint endpoint{};
  /// The upstream that the URL names, for which the caller's credentials are meant. Null if there is none.
  const UpstreamRoute* route = nullptr;

  bool is_metered() const { return endpoint.kind == wire::Endpoint::Kind::metered; }
};

/// Refuses only a malformed URL, so that an unidentified caller learns nothing about the config.
std::expected<CallTarget, Refusal> resolve_target(const ConfigSnapshot& snapshot, const RequestHead& head);

/// For an identified caller: refuses an unknown upstream and a protocol that cannot be metered.
std::expected<void, Refusal> check_target(const ConfigSnapshot& snapshot, const CallTarget& target);

/// Returns null if `current_route` has no fallback. A fallback's own fallback is not followed.
const UpstreamRoute* find_fallback_route(const ConfigSnapshot& snapshot, const CallTarget& target,
                                         const UpstreamRoute& current_route);

}  // namespace loopcurb::proxy
