// The phases of a call, in order. Each returns either its result or the reason why the call ends there.
#include "pipeline.hpp"

#include "admission_control.hpp"
#include "replay.hpp"
#include "request_parsing.hpp"
#include "response_relay.hpp"

namespace loopcurb::proxy {
namespace {

/// Releases the hold, and returns an undecided admission at `fallback`. The ledger entry stays open.
std::shared_ptr<Admission> prepare_fallback(CallContext& context, Lease lease, const UpstreamRoute& fallback) {
  std::shared_ptr<Admission> admission = make_admission(context, *lease.get_admission());
  admission->request.id = generate_call_id(context.state.clock());
  set_route(*admission, fallback);
  std::move(lease).settle({SettlementStatus::not_sent});
  context.close_upstream_exchange();
  return admission;
}

/// The phases that need the request's body. They are a coroutine of their own, so that their frame is freed before a
/// long stream.
net::Task<std::expected<ForwardedCall, LocalResult>> admit_and_forward(CallContext& context, const CallTarget& target,
                                                                       policy::Caller&& caller, RequestBody& body,
                                                                       CallRecorder& recorder) {
  std::expected<std::shared_ptr<Admission>, ParseFailure> admission =
      parse_request(context, target, std::move(caller), body);
  if (!admission) {
    const ParseFailure& failure = admission.error();
    co_return std::unexpected(make_refusal_result(target, failure.admission, failure.refusal));
  }

  std::expected<IdempotencyCache::EntryWriter, LocalResult> cache_writer;
  if (has_idempotency_key(target))
    cache_writer = co_await claim_idempotency_key(context, target, *admission, body.get_content());
  if (!cache_writer) co_return std::unexpected(std::move(cache_writer.error()));

  for (;;) {
    std::expected<Lease, LocalResult> lease = co_await admit_request(context, target, recorder, *admission);
    if (!lease) co_return std::unexpected(std::move(lease.error()));

    UpstreamResult result = co_await forward_request(context, target, body, *lease);
    const UpstreamRoute* fallback = result.is_retryable && !context.is_cancelled()
                                        ? find_fallback_route(*context.snapshot, target, *(*admission)->route)
                                        : nullptr;
    if (fallback == nullptr)
      co_return ForwardedCall{std::move(*lease), std::move(result.response), std::move(*cache_writer)};
    admission = prepare_fallback(context, std::move(*lease), *fallback);
  }
}

}  // namespace

net::Task<> run_call(CallContext& context, const CallTarget& target, policy::Caller&& caller, RequestBody& body,
                     CallRecorder& recorder, ResponseSink& sink) {
  std::expected<ForwardedCall, LocalResult> call =
      co_await admit_and_forward(context, target, std::move(caller), body, recorder);
  body.release();
  if (call) {
    co_await relay_response(context, target, recorder, sink, *call);
  } else {
    co_await finish_local_call(recorder, sink, std::move(call.error()));
  }
}

}  // namespace loopcurb::proxy
