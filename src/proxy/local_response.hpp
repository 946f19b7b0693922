#pragma once

#include <memory>
#include <string>

#include "call_recorder.hpp"
#include "response_sink.hpp"

namespace loopcurb::proxy {

/// A response that loopcurb writes itself.
struct LocalResponse {
  int status = 0;
  Headers headers{};
  std::shared_ptr<const std::string> body{};  // shared with the idempotency cache; null if the client has disconnected
};

/// The end of a call that is not forwarded.
struct LocalResult {
  std::shared_ptr<const Admission> admission;
  CallEnding ending;
  LocalResponse response{};
};

/// Builds the error response for `refusal`, in the format that the client expects. `has_retried` says that loopcurb
/// has already retried the call.
LocalResponse build_refusal_response(const CallTarget& target, const CallSummary& summary, const Refusal& refusal,
                                     bool has_retried = false);

LocalResult make_refusal_result(const CallTarget& target, std::shared_ptr<const Admission> admission,
                                const Refusal& refusal);

/// A synthetic model response that contains `run.closing_message`.
LocalResult make_closing_result(const CallTarget& target, std::shared_ptr<const Admission> admission);

/// For a client that has disconnected.
LocalResult make_disconnected_result(std::shared_ptr<const Admission> admission);

/// Adds the X-Loopcurb headers for the call's run and step, and for `reason`.
void add_call_headers(const CallSummary& summary, Reason reason, Headers& headers);

net::Task<> send_local_response(ResponseSink& sink, LocalResponse response);

/// Records the call, then sends the response.
net::Task<> finish_local_call(CallRecorder& recorder, ResponseSink& sink, LocalResult result);

}  // namespace loopcurb::proxy
