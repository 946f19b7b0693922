#pragma once

#include "forwarding.hpp"
#include "idempotency_cache.hpp"
#include "response_sink.hpp"

namespace loopcurb::proxy {

/// A call whose request has been sent for the last time.
struct ForwardedCall {
  Lease lease;
  net::NetworkResult<UpstreamResponse> response;
  IdempotencyCache::EntryWriter cache_writer;
};

/// Relays the provider's response, or reports its absence. The call is settled and recorded before the client
/// receives the end of the response.
net::Task<> relay_response(CallContext& context, const CallTarget& target, CallRecorder& recorder, ResponseSink& sink,
                           ForwardedCall& call);

}  // namespace loopcurb::proxy
