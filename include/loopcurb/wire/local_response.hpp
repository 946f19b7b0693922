#pragma once

#include <string>
#include <string_view>

#include "loopcurb/core/refusal.hpp"
#include "loopcurb/core/request_info.hpp"
#include "loopcurb/wire/client.hpp"
#include "loopcurb/wire/endpoint.hpp"

namespace loopcurb::wire {

/// An HTTP response that loopcurb generates instead of the provider.
struct LocalResponse {
  int status = 200;
  std::string_view content_type = "application/json";
  std::string body{};
};

/// Serializes `refusal` in the error format of `error_format`, unless `client` would retry such a response.
LocalResponse build_refusal_response(Api error_format, ClientType client, const Refusal& refusal);

/// Builds a successful final response with the content `text` and zero usage. Its IDs are derived from `unique_id`.
LocalResponse build_synthetic_response(const Endpoint& endpoint, const RequestInfo& request_info, std::string_view text,
                                       std::uint64_t unique_id, Time now);

/// Returns the ID of the synthetic response for `unique_id`, which a later call may reference as its history.
std::string make_synthetic_response_id(Api api, std::uint64_t unique_id);

}  // namespace loopcurb::wire
