#pragma once

#include <memory>

#include "lease.hpp"

namespace loopcurb::proxy {

/// True if the call has retrieved a finished background response that no earlier call has.
bool is_first_retrieval(const CallTarget& target, const Admission& admission, const ResponseInfo& response);

/// Charges that response and updates its run. Returns null if a concurrent retrieval did so first.
net::Task<std::unique_ptr<BackgroundCompletion>> settle_background_response(CallContext& context,
                                                                            const Admission& admission,
                                                                            const ResponseInfo& response,
                                                                            const ToolDelivery& delivery);

}  // namespace loopcurb::proxy
