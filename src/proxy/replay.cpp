#include "replay.hpp"

#include <fmt/format.h>

#include "credentials.hpp"

namespace loopcurb::proxy {
namespace {

LocalResult make_replay_result(std::shared_ptr<const Admission> admission,
                               const std::shared_ptr<const IdempotencyCache::CachedResponse>& cached) {
  LocalResponse response{cached->status, {{"Idempotent-Replayed", "true"}}, {cached, &cached->body}};
  for (const Header header : cached->headers.get_fields()) {
    response.headers.add(header.name, header.name == "X-Loopcurb-Cost-Usd" ? "0" : header.value);
  }
  return {std::move(admission), ending::Replayed{cached->status}, std::move(response)};
}

}  // namespace

bool has_idempotency_key(const CallTarget& target) {
  return target.is_metered() && !target.head.headers.get("idempotency-key").empty();
}

net::Task<std::expected<IdempotencyCache::EntryWriter, LocalResult>> claim_idempotency_key(
    CallContext& context, const CallTarget& target, std::shared_ptr<const Admission> admission,
    std::string_view content) {
  using State = IdempotencyCache::State;
  const policy::Caller& caller = admission->request.caller;
  const std::string key =
      compute_sha256_hex(fmt::format("{:?}{:?}{:?}{:?}{:?}", target.head.headers.get("idempotency-key"), caller.team,
                                     caller.agent, caller.user, join_caller_credentials(target)));
  const std::string request_digest =
      fmt::format("{:x} {} {}", compute_fingerprint(content), target.url.upstream, target.url.path);

  while (!context.is_cancelled()) {
    IdempotencyCache::ClaimResult claim =
        context.state.idempotency_cache.claim_key(key, request_digest, context.get_wake_event(), context.state.clock());
    if (claim.state == State::acquired) co_return std::move(claim.writer);
    if (claim.state == State::replay) {
      co_return std::unexpected(make_replay_result(admission, claim.response));
    }
    if (claim.state == State::conflict) {
      const Refusal refusal{Reason::bad_request, "this Idempotency-Key was already used for another request"};
      co_return std::unexpected(make_refusal_result(target, admission, refusal));
    }
    co_await context.wait_for_event(std::chrono::minutes(1));
  }
  co_return std::unexpected(make_disconnected_result(admission));
}

}  // namespace loopcurb::proxy
