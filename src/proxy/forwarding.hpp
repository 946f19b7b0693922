#pragma once

#include <string>

#include "lease.hpp"
#include "request_body.hpp"

namespace loopcurb::proxy {

/// A provider's response whose head has been read.
struct UpstreamResponse {
  net::ClientExchange* exchange = nullptr;  // owned by the CallContext
  std::string error_body{};                 // read to its end if the status is 400 or more; still encoded
  bool is_usage_injected = false;           // loopcurb requested stream usage that the client did not
};

struct UpstreamResult {
  net::NetworkResult<UpstreamResponse> response{};
  /// The provider did no work and bills nothing, so the request may be sent again or to a fallback.
  bool is_retryable = false;
};

/// Edits and sends the request, with retries, until there is a response head or a final error.
net::Task<UpstreamResult> forward_request(CallContext& context, const CallTarget& target, RequestBody& body,
                                          Lease& lease);

}  // namespace loopcurb::proxy
