#pragma once

#include "call_recorder.hpp"
#include "request_body.hpp"
#include "response_sink.hpp"

namespace loopcurb::proxy {

/// Runs an identified caller's request through parsing, admission, forwarding and the relay. It depends on no
/// transport: the request is `target` and `body`, the response goes to `sink`, and `context.cancel()` aborts the call.
net::Task<> run_call(CallContext& context, const CallTarget& target, policy::Caller&& caller, RequestBody& body,
                     CallRecorder& recorder, ResponseSink& sink);

}  // namespace loopcurb::proxy
