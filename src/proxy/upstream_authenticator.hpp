#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/policy/config.hpp"

namespace loopcurb::proxy {

struct CallTarget;

/// A request as it is sent to an upstream.
struct UpstreamRequest {
  std::string_view method;
  std::string target;
  Headers headers;
  std::span<const std::string_view> body;
};

/// Adds the credentials that loopcurb holds for one upstream. Thread-safe.
class UpstreamAuthenticator {
 public:
  virtual ~UpstreamAuthenticator() = default;

  /// Called for each attempt, after all edits, so that an implementation can sign the final bytes. The caller's own
  /// credentials have been removed from `request`; `client_target` is the request as the client sent it.
  virtual void sign_request(const CallTarget& client_target, UpstreamRequest& request) const = 0;
};

/// Returns null if `upstream` has no credentials of its own, so that the caller's are forwarded. `upstream` must
/// outlive the result.
std::shared_ptr<const UpstreamAuthenticator> make_authenticator(const policy::Upstream& upstream);

}  // namespace loopcurb::proxy
