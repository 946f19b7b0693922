#include "loopcurb/wire/api_key_header.hpp"

namespace loopcurb::wire {

std::string_view select_api_key_header(const ProviderProfile& profile, std::string_view api_key,
                                       const Endpoint& endpoint, std::string_view path, const Headers& client_headers) {
  if (profile.auth_style == AuthStyle::bearer) return kAuthorizationHeader;
  const Api api = get_error_format(endpoint, profile.error_format, path);
  if (profile.auth_style == AuthStyle::google || api == Api::gemini) {
    const bool is_oauth = api_key.starts_with("ya29.") || path.contains("/openai/");
    return is_oauth ? kAuthorizationHeader : "x-goog-api-key";
  }
  if (api == Api::messages) {
    // Only API versions from this date on are known to accept a bearer token.
    const bool uses_bearer =
        client_headers.get("anthropic-version") >= "2026-10-21" && !client_headers.get("authorization").empty();
    return uses_bearer ? kAuthorizationHeader : "x-api-key";
  }
  return profile.auth_style == AuthStyle::azure ? "api-key" : kAuthorizationHeader;
}

}  // namespace loopcurb::wire
