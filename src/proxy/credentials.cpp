#include "credentials.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "http_message.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/policy/caller.hpp"

namespace loopcurb::proxy {
namespace {

constexpr std::array kKeyHeaders =
    std::to_array<std::string_view>({"x-loopcurb-key", "authorization", "x-api-key", "api-key", "x-goog-api-key"});
/// These are not keys, but identify an account at one host.
constexpr std::array kAccountHeaders = std::to_array<std::string_view>(
    {"cookie", "openai-organization", "openai-project", "x-goog-user-project", "chatgpt-account-id"});

/// Gateways and clouds define their own credential headers.
bool is_possible_credential(std::string_view header_name) {
  std::string name(header_name);
  std::ranges::transform(name, name.begin(), to_lower);
  return name != "idempotency-key" &&
         (name.contains("auth") || name.contains("key") || name.contains("token") || name.contains("secret"));
}

std::string_view strip_bearer_prefix(std::string_view value) {
  if (starts_with_ignoring_case(value, "bearer "))
    value.remove_prefix(std::min(value.size(), value.find_first_not_of(' ', 6)));
  return value;
}

bool is_key_parameter(std::string_view parameter) {
  return parameter.starts_with("key=") || parameter.starts_with("api-key=") || parameter.starts_with("access_token=");
}

std::string decode_parameter_value(std::string_view parameter) {
  const std::string_view value = parameter.substr(parameter.find('=') + 1);
  return decode_percent_escapes(value).value_or(std::string(value));
}

/// Stops when `visit` returns true.
void for_each_key(const CallTarget& target, auto&& visit) {
  for (const std::string_view name : kKeyHeaders) {
    const std::string_view value = target.head.headers.get(name);
    if (!value.empty() && visit(strip_bearer_prefix(value))) return;
  }
  for (const auto range : target.url.query | std::views::split('&')) {
    const std::string_view parameter(range);
    if (is_key_parameter(parameter) && visit(decode_parameter_value(parameter))) return;
  }
}

}  // namespace

const policy::KeyOwner* find_loopcurb_key(const policy::Config& config, const CallTarget& target) {
  const policy::KeyOwner* owner = nullptr;
  if (config.keys.empty()) return owner;
  for_each_key(target, [&](std::string_view key) {
    owner = policy::find_key_owner(config, key);
    return owner != nullptr;
  });
  return owner;
}

std::string join_caller_credentials(const CallTarget& target) {
  std::string credentials;
  for_each_key(target, [&credentials](std::string_view key) {
    credentials.append(key).append("\n");
    return false;
  });
  return credentials;
}

CredentialFilter::CredentialFilter(const policy::Config& config, const CallTarget& target, const UpstreamRoute& route)
    : config_(config),
      target_(target),
      is_other_host_(&route != target.route && route.origin->get_authority() != target.route->origin->get_authority()),
      strips_all_keys_(is_other_host_ || route.authenticator) {}

bool CredentialFilter::should_strip_header(const Header& header) const {
  if (!is_header_in(header, kKeyHeaders)) {
    return is_other_host_ && (is_header_in(header, kAccountHeaders) || is_possible_credential(header.name));
  }
  return strips_all_keys_ || policy::find_key_owner(config_, strip_bearer_prefix(header.value)) != nullptr;
}

bool CredentialFilter::should_strip_parameter(std::string_view parameter) const {
  return is_key_parameter(parameter) &&
         (strips_all_keys_ || policy::find_key_owner(config_, decode_parameter_value(parameter)) != nullptr);
}

Fingerprint CredentialFilter::compute_forwarded_keys_fingerprint() const {
  Fingerprint fingerprint = 0;
  if (strips_all_keys_) return fingerprint;
  const std::string_view loopcurb_key = strip_bearer_prefix(target_.head.headers.get("x-loopcurb-key"));
  for_each_key(target_, [&](std::string_view key) {
    if (key != loopcurb_key) fingerprint = compute_fingerprint(key, fingerprint);
    return false;
  });
  return fingerprint;
}

}  // namespace loopcurb::proxy
