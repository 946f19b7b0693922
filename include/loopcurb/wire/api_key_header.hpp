#pragma once

#include <string_view>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/core/provider_profile.hpp"
#include "loopcurb/wire/endpoint.hpp"

namespace loopcurb::wire {

inline constexpr std::string_view kAuthorizationHeader = "Authorization";

/// Returns the name of the header in which a provider with `profile` accepts `api_key` at `endpoint`.
/// `kAuthorizationHeader` takes the key as a bearer token.
std::string_view select_api_key_header(const ProviderProfile& profile, std::string_view api_key,
                                       const Endpoint& endpoint, std::string_view path, const Headers& client_headers);

}  // namespace loopcurb::wire
