#pragma once

#include <expected>

#include "call_context.hpp"
#include "call_target.hpp"
#include "loopcurb/policy/caller.hpp"
#include "response_sink.hpp"

namespace loopcurb::proxy {

inline bool is_state_api_target(const CallTarget& target) { return target.url.upstream == "loopcurb"; }

/// Reads or writes a session's typed state. Sends the response, unless it returns a refusal.
net::Task<std::expected<void, Refusal>> serve_state_request(CallContext& context, const CallTarget& target,
                                                            const policy::Caller& caller, std::string_view body,
                                                            ResponseSink& sink);

}  // namespace loopcurb::proxy
