#pragma once

#include "admission.hpp"
#include "request_body.hpp"
#include "upstream_authenticator.hpp"

namespace loopcurb::proxy {

/// Applies `edits`, replaces the caller's credentials where necessary, and signs the result, which is valid until
/// `body` is serialized again.
UpstreamRequest build_upstream_request(const CallTarget& target, const Admission& admission, RequestBody& body,
                                       const RequestEdits& edits);

}  // namespace loopcurb::proxy
