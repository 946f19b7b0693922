#include "state_api.hpp"

#include "async_transaction.hpp"
#include "loopcurb/policy/session_state.hpp"

namespace loopcurb::proxy {
namespace {

/// Returns SESSION of `/sessions/SESSION/state`, or an empty view.
std::string_view parse_session_id(std::string_view path) {
  constexpr std::string_view kPrefix = "/sessions/";
  constexpr std::string_view kSuffix = "/state";
  if (path.size() <= kPrefix.size() + kSuffix.size() || !path.starts_with(kPrefix) || !path.ends_with(kSuffix))
    return {};
  return path.substr(kPrefix.size(), path.size() - kPrefix.size() - kSuffix.size());
}

}  // namespace

net::Task<std::expected<void, Refusal>> serve_state_request(CallContext& context, const CallTarget& target,
                                                            const policy::Caller& caller, std::string_view body,
                                                            ResponseSink& sink) {
  const std::string_view session = parse_session_id(target.url.path);
  if (session.empty()) {
    co_return std::unexpected(
        Refusal{Reason::unknown_upstream, "the state API is at /[t/TEAM/]loopcurb/sessions/SESSION/state"});
  }

  const policy::StateRequest request{caller.team, session, target.head.method, target.head.headers.get("if-match"),
                                     body};
  policy::StateResponse response;
  const auto handle = [&](Transaction& tx) {
    response = policy::handle_state_request(tx, request, context.start_time);
  };
  const bool committed = co_await run_transaction(context.get_store(), handle);
  if (!committed) {
    co_return std::unexpected(
        Refusal{Reason::store_unavailable, "the shared store is unavailable (config key: store.url)"});
  }

  Headers headers;
  if (!response.body.empty()) headers.add("Content-Type", "application/json");
  if (!response.etag.empty()) headers.add("ETag", response.etag);
  co_await sink.send_response(response.status, headers, response.body);
  co_return std::expected<void, Refusal>{};
}

}  // namespace loopcurb::proxy
