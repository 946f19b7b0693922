#pragma once

#include <expected>

#include "lease.hpp"
#include "local_response.hpp"

namespace loopcurb::proxy {

/// Sets the decision of `admission`: checks its request against every limit, queueing it for up to `call.max_wait`.
/// When a Lease is returned, the call's cost bound is held and its ledger entry is open, unless the endpoint is free or
/// a retrieval.
net::Task<std::expected<Lease, LocalResult>> admit_request(CallContext& context, const CallTarget& target,
                                                           CallRecorder& recorder,
                                                           std::shared_ptr<Admission> admission);

}  // namespace loopcurb::proxy
