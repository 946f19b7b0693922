#include "upstream_authenticator.hpp"

#include "call_target.hpp"
#include "loopcurb/wire/api_key_header.hpp"

namespace loopcurb::proxy {
namespace {

/// Sends a static `api_key` in the header that the provider expects.
class ApiKeyAuthenticator final : public UpstreamAuthenticator {
 public:
  explicit ApiKeyAuthenticator(const policy::Upstream& upstream)
      : upstream_(upstream), bearer_token_("Bearer " + upstream.api_key) {}

  void sign_request(const CallTarget& client_target, UpstreamRequest& request) const override {
    const std::string_view name =
        wire::select_api_key_header(upstream_.profile, upstream_.api_key, client_target.endpoint,
                                    client_target.url.path, client_target.head.headers);
    request.headers.add(name, name == wire::kAuthorizationHeader ? bearer_token_ : upstream_.api_key);
  }

 private:
  const policy::Upstream& upstream_;
  std::string bearer_token_;
};

}  // namespace

std::shared_ptr<const UpstreamAuthenticator> make_authenticator(const policy::Upstream& upstream) {
  return upstream.api_key.empty() ? nullptr : std::make_shared<const ApiKeyAuthenticator>(upstream);
}

}  // namespace loopcurb::proxy
