#pragma once

#include <expected>

#include "call_target.hpp"
#include "loopcurb/policy/caller.hpp"

namespace loopcurb::proxy {

/// Authenticates the caller by the URL, headers and keys of `target`. It needs no body, so that the body of an
/// unidentified caller is never read.
std::expected<policy::Caller, Refusal> identify_caller(const policy::Config& config, const CallTarget& target);

}  // namespace loopcurb::proxy
