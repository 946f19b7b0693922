#include "forwarding.hpp"

#include <algorithm>

#include "http_message.hpp"
#include "loopcurb/policy/retry.hpp"
#include "loopcurb/wire/rate_headers.hpp"
#include "upstream_request.hpp"

namespace loopcurb::proxy {
namespace {

/// Sends one admitted request to its upstream until an attempt is final.
class Forwarder {
 public:
  Forwarder(CallContext& context, const CallTarget& target, RequestBody& body, Lease& lease)
      : context_(context),
        target_(target),
        body_(body),
        lease_(lease),
        admission_(*lease.get_admission()),
        edits_(admission_.decision.edits) {
    if (target.is_metered()) add_optional_edits();
    if (admission_.has_hold) record_request(admission_.time);
  }

  struct Attempt {
    UpstreamResult result{};
    std::optional<Duration> retry_after{};
    bool has_removed_edits = false;  // the request should be resent at once
  };

  net::Task<Attempt> send_attempt() {
    const UpstreamRequest request = build_upstream_request(target_, admission_, body_, edits_);
    net::ClientExchange& exchange = context_.create_upstream_exchange(admission_.route->origin);
    lease_.record_attempt(hint_plan_);
    const ScopedWaitTimer timer(context_.stats);
    const net::ClientRequest client_request{request.method, request.target, request.headers, request.body};
    net::NetworkResult<> sent = co_await exchange.send(client_request);
    if (!sent) {
      const bool is_retryable = !sent.error().delivered && sent.error().kind != net::NetworkError::Kind::cancelled;
      co_return Attempt{{std::unexpected(std::move(sent.error())), is_retryable}};
    }

    UpstreamResponse response{.exchange = &exchange, .is_usage_injected = edits_.request_stream_usage};
    if (exchange.get_status() >= 400) {
      std::string buffer;
      const net::NetworkResult<std::string_view> error_body = co_await read_response_body(exchange, buffer);
      // The status is relayed even if its body is truncated.
      response.error_body = error_body.value_or("");
    }
    co_return classify_response(std::move(response));
  }

  /// Waits for `delay` and for the provider's rate limit. Returns false if that would exceed `call.max_wait`.
  net::Task<bool> wait_to_retry(Duration delay) {
    const auto start = SteadyClock::now();
    const Duration timeout = std::max<Duration>(
        admission_.request.get_policy().call.max_wait - context_.stats.queue_time, std::chrono::seconds(1));
    for (;;) {
      const Time now = context_.state.clock();
      const Duration remaining = std::max(
          delay - get_elapsed_time(start),
          context_.state.rate_limiter.get_delay(admission_.rate_limit_key, admission_.decision.hold.rate_tokens, now));
      const bool is_aborted =
          context_.is_cancelled() || (remaining > Duration{} && get_elapsed_time(start) + remaining > timeout);
      if (remaining <= Duration{} || is_aborted) {
        context_.stats.queue_time += get_elapsed_time(start);
        if (!is_aborted) record_request(now);
        co_return !is_aborted;
      }
      co_await context_.wait_for_event(remaining);
    }
  }

 private:
  /// Adds the edits that no limit depends on.
  void add_optional_edits() {
    const policy::AdmissionRequest& request = admission_.request;
    edits_.request_stream_usage =
        request.info.stream && request.info.can_request_stream_usage && !request.upstream->profile.reports_stream_usage;
    hint_plan_ = context_.state.usage_predictor.plan_hints(request, admission_.decision.hold, admission_.time);
    edits_.hints = hint_plan_.hints;
  }

  /// Removes an optional edit that `error_body` names. Returns false if there is none.
  bool remove_rejected_edits(std::string_view error_body) {
    if (edits_.request_stream_usage && error_body.contains("stream_options")) {
      edits_.request_stream_usage = false;
      return true;
    }
    const bool names_hints = error_body.contains("cache_control") || error_body.contains("prompt_cache");
    if (!edits_.hints.has_any() || !names_hints) return false;
    edits_.hints = {};
    hint_plan_ = {};
    return true;
  }

  void record_request(Time now) {
    send_marker_ = context_.state.rate_limiter.record_request(admission_.rate_limit_key,
                                                              admission_.decision.hold.rate_tokens, now);
  }

  Attempt classify_response(UpstreamResponse response) {
    const int status = response.exchange->get_status();
    const Headers& headers = response.exchange->get_headers();
    const Time now = context_.state.clock();
    std::string buffer;
    const std::string_view error_body =
        status < 400 ? "" : decode_response_body(headers, response.error_body, buffer).value_or("");
    const RateLimitInfo rate_limit = wire::parse_rate_limit_info(status, headers, error_body, now);
    if (admission_.has_hold) {
      context_.state.rate_limiter.record_response(admission_.rate_limit_key, send_marker_, rate_limit, now);
    }
    const bool is_retryable = policy::is_retryable_status(status) && (status != 429 || rate_limit.limited);
    const bool has_removed_edits = (status == 400 || status == 422) && remove_rejected_edits(error_body);
    return {{std::move(response), is_retryable}, rate_limit.retry_after, has_removed_edits};
  }

  CallContext& context_;
  const CallTarget& target_;
  RequestBody& body_;
  Lease& lease_;
  const Admission& admission_;
  RequestEdits edits_;
  policy::HintPlan hint_plan_;
  policy::AdaptiveRateLimiter::SendMarker send_marker_;
};

}  // namespace

net::Task<UpstreamResult> forward_request(CallContext& context, const CallTarget& target, RequestBody& body,
                                          Lease& lease) {
  const Admission& admission = *lease.get_admission();
  const std::int64_t max_retries = admission.has_hold ? admission.route->upstream->retries : 0;
  Forwarder forwarder(context, target, body, lease);
  for (std::int64_t retry_index = 0;;) {
    Forwarder::Attempt attempt = co_await forwarder.send_attempt();
    if (attempt.has_removed_edits) continue;
    if (!attempt.result.is_retryable || retry_index >= max_retries) co_return std::move(attempt.result);

    const Fingerprint jitter = combine_fingerprints(context.id, static_cast<Fingerprint>(retry_index));
    const bool can_retry =
        co_await forwarder.wait_to_retry(policy::compute_retry_delay(retry_index, attempt.retry_after, jitter));
    if (!can_retry) co_return std::move(attempt.result);
    ++retry_index;
    ++context.stats.retry_count;
  }
}

}  // namespace loopcurb::proxy
