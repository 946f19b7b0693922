#pragma once

#include <expected>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/admin/api.hpp"

namespace loopcurb::admin {

struct ApiError {
  int status = 400;
  std::string_view code{};
  std::string message{};
  std::vector<std::string> teams{};  // the candidates, for an `ambiguous` error
};

template <class T>
using ApiResult = std::expected<T, ApiError>;

inline std::unexpected<ApiError> make_bad_request_error(std::string message) {
  return std::unexpected(ApiError{400, "bad_request", std::move(message)});
}
inline std::unexpected<ApiError> make_not_found_error(std::string message) {
  return std::unexpected(ApiError{404, "not_found", std::move(message)});
}
inline std::unexpected<ApiError> make_unavailable_error(std::string message) {
  return std::unexpected(ApiError{503, "unavailable", std::move(message)});
}

/// Returns `value` in double quotes, truncated for use in an error message.
std::string quote_value(std::string_view value);
/// Returns a status 400 error that names the parameter, its `value` and the `expectation` that it violates.
std::unexpected<ApiError> make_parameter_error(std::string_view name, std::string_view value,
                                               std::string_view expectation);

ApiResponse make_error_response(const ApiError& error);

struct Route;

/// An API request with a matched route and validated common parameters.
struct ApiRequest {
  const Route* route = nullptr;
  std::string id{};  // the path segment that matches the route's `*`
  std::map<std::string, std::string, std::less<>> parameters{};
  store::LedgerFilter filter{};
  Time now{};

  /// Returns an empty string if the parameter is absent.
  std::string get_parameter(std::string_view name) const {
    const auto entry = parameters.find(name);
    return entry == parameters.end() ? std::string() : entry->second;
  }
};

ApiResult<ApiRequest> parse_request(std::string_view method, std::string_view target, std::string_view body,
                                    const policy::Calendar& calendar, Time now);

}  // namespace loopcurb::admin
