#pragma once

#include <expected>
#include <memory>

#include "admission.hpp"
#include "request_body.hpp"

namespace loopcurb::proxy {

struct ParseFailure {
  std::shared_ptr<const Admission> admission;  // as far as it was parsed, for the call's record
  Refusal refusal;
};

/// Returns an undecided admission with what is known without the run headers and the body. `caller` is empty if it was
/// not identified.
std::shared_ptr<Admission> make_admission(const CallContext& context, const CallTarget& target,
                                          policy::Caller&& caller);

/// Returns an undecided admission for the request of `previous`.
std::shared_ptr<Admission> make_admission(const CallContext& context, const Admission& previous);

/// Returns an undecided admission with the run headers and, at a metered endpoint, the decompressed and parsed `body`.
/// It refers to `body` until it is decided.
std::expected<std::shared_ptr<Admission>, ParseFailure> parse_request(const CallContext& context,
                                                                      const CallTarget& target, policy::Caller&& caller,
                                                                      RequestBody& body);

/// Addresses `parsed` to `route`, and looks up its model at that upstream's provider.
void set_route(ParsedRequest& parsed, const UpstreamRoute& route);

}  // namespace loopcurb::proxy
