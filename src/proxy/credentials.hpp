#pragma once

#include <string>
#include <string_view>

#include "call_target.hpp"

/// The credentials in a caller's request. A loopcurb key never reaches a provider, and a provider's key reaches only
/// the host that it was sent for.
namespace loopcurb::proxy {

/// Returns the owner of the first loopcurb key in the request's headers or query, or null.
const policy::KeyOwner* find_loopcurb_key(const policy::Config& config, const CallTarget& target);

/// Concatenates all of the request's keys, to distinguish callers that have the same names.
std::string join_caller_credentials(const CallTarget& target);

/// Decides which of the caller's credentials are forwarded to `route`, which may be a fallback on another host.
class CredentialFilter {
 public:
  CredentialFilter(const policy::Config& config, const CallTarget& target, const UpstreamRoute& route);

  bool should_strip_header(const Header& header) const;
  /// `parameter` is one `name=value` of the query.
  bool should_strip_parameter(std::string_view parameter) const;

  /// Identifies the caller's keys that the provider receives; 0 if it receives none.
  Fingerprint compute_forwarded_keys_fingerprint() const;

 private:
  const policy::Config& config_;
  const CallTarget& target_;
  bool is_other_host_;
  bool strips_all_keys_;
};

}  // namespace loopcurb::proxy
