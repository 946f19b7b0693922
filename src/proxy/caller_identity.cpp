#include "caller_identity.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "credentials.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::proxy {
namespace {

constexpr std::size_t kMaxCallerNameBytes = 256;

/// For a request without a team's key. Refuses cross-origin requests from a browser, and DNS rebinding: a web page
/// whose own host name resolves to this machine.
std::expected<void, Refusal> check_origin(const policy::Config& config, const CallTarget& target) {
  const Headers& headers = target.head.headers;
  const auto is_allowed = [&config](std::string_view origin) {
    return std::ranges::any_of(config.allowed_origins,
                               [origin](const std::string& pattern) { return matches_pattern(pattern, origin); });
  };
  const std::string_view origin = headers.get("origin");
  const std::string_view fetch_site = headers.get("sec-fetch-site");
  if ((!origin.empty() || (!fetch_site.empty() && fetch_site != "none")) && !is_allowed(origin)) {
    return std::unexpected(
        Refusal{Reason::forbidden_origin,
                "a web page may not call loopcurb without a team's key (config key: allowed_origins)"});
  }
  const std::string_view host = headers.get("host");
  const bool uses_configured_key = target.route != nullptr && target.route->authenticator;
  const std::string_view host_name = host.ends_with(']') ? host : host.substr(0, host.rfind(':'));
  if (uses_configured_key && !host.empty() && !net::is_loopback(host_name) &&
      !is_allowed(fmt::format("http://{}", host))) {
    return std::unexpected(
        Refusal{Reason::forbidden_origin,
                "without a team's key, a held provider key is used only for calls to localhost or a loopback address "
                "(config key: allowed_origins)"});
  }
  return {};
}

}  // namespace

std::expected<policy::Caller, Refusal> identify_caller(const policy::Config& config, const CallTarget& target) {
  const Headers& headers = target.head.headers;
  const auto get_name = [&headers](std::string_view name_in_url, std::string_view header_name) {
    return name_in_url.empty() ? headers.get(header_name) : name_in_url;
  };
  const policy::ClaimedIdentity claimed{get_name(target.url.team, "x-loopcurb-team"),
                                        get_name(target.url.agent, "x-loopcurb-agent"),
                                        find_loopcurb_key(config, target)};
  const std::string_view user = headers.get("x-loopcurb-user");
  if (std::max({claimed.team.size(), claimed.agent.size(), user.size()}) > kMaxCallerNameBytes) {
    return std::unexpected(
        Refusal{Reason::bad_request,
                fmt::format("the name of a team, agent or user is longer than {} bytes", kMaxCallerNameBytes)});
  }

  std::expected<policy::Caller, Refusal> caller = policy::identify_caller(config, claimed);
  if (!caller) return caller;
  if (claimed.key_owner == nullptr) {
    if (auto checked = check_origin(config, target); !checked) return std::unexpected(std::move(checked.error()));
  }
  caller->user = user;
  return caller;
}

}  // namespace loopcurb::proxy
