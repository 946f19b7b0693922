#include "response_relay.hpp"

#include <fmt/format.h>

#include "background_retrieval.hpp"
#include "call_record_builder.hpp"
#include "loopcurb/core/text.hpp"
#include "response_transfer.hpp"
#include "tool_gate.hpp"

namespace loopcurb::proxy {
namespace {

/// For a call that failed before the client received a response head.
net::Task<> send_upstream_failure(CallContext& context, const CallTarget& target, CallRecorder& recorder,
                                  ResponseSink& sink, Lease lease, net::NetworkError error) {
  context.close_upstream_exchange();
  const std::shared_ptr<const Admission> admission = lease.get_admission();
  SubmittedSettlement submitted =
      std::move(lease).settle({error.delivered ? SettlementStatus::aborted : SettlementStatus::not_sent});
  const CallSummary summary{*admission, ending::Failed{error.kind}, submitted.settlement.get()};
  const Reason reason = recorder.record_call(summary).reason;
  if (submitted.commit_event) co_await submitted.wait_for_commit(context.stats);
  if (error.kind == net::NetworkError::Kind::cancelled) co_return;

  const Refusal refusal{reason, fmt::format("upstream \"{0}\" failed: {1} (config key: upstreams.{0})",
                                            admission->route->upstream->name, escape_control_characters(error.cause))};
  co_await send_local_response(sink, build_refusal_response(target, summary, refusal, context.stats.retry_count > 0));
}

/// For an error, a redirect, and the response of an endpoint that is not metered.
net::Task<> relay_passthrough(ResponseChannel channel, const CallTarget& target, CallRecorder& recorder,
                              ForwardedCall& call) {
  const int status = channel.upstream.get_status();
  const bool is_error = status >= 400;
  const std::shared_ptr<const Admission> admission = call.lease.get_admission();
  SubmittedSettlement submitted =
      std::move(call.lease)
          .settle({is_error || target.is_metered() ? SettlementStatus::rejected : SettlementStatus::completed});
  const CallSummary summary{*admission, ending::Relayed{status, is_error}, submitted.settlement.get()};
  recorder.record_call(summary);
  if (submitted.commit_event) co_await submitted.wait_for_commit(channel.context.stats);

  Headers headers = build_response_headers(channel, summary, false);
  if (is_error) {
    co_await channel.sink.send_response(status, headers, call.response->error_body);
  } else {
    co_await transfer_unprocessed(channel, std::move(headers));
  }
}

SettlementStatus get_settlement_status(const ResponseInfo& response) {
  if (!response.error) return SettlementStatus::completed;
  const bool has_done_work = response.delta_count > 0 || response.usage.get_total_tokens() > 0;
  return has_done_work ? SettlementStatus::aborted : SettlementStatus::rejected;
}

/// Meters and filters a successful response. `Transfer` is BufferedTransfer or StreamTransfer.
template <class Transfer>
class MeteredRelay {
 public:
  MeteredRelay(ResponseChannel channel, const CallTarget& target, CallRecorder& recorder, ForwardedCall& call,
               wire::Framing framing)
      : channel_(channel),
        target_(target),
        recorder_(recorder),
        admission_(call.lease.get_admission()),
        status_(channel.upstream.get_status()),
        filter_(*admission_),
        processor_(make_response_options(framing, call.response->is_usage_injected)),
        transfer_(channel, processor_),
        gate_(channel.context, *admission_, filter_, processor_),
        lease_(std::move(call.lease)) {
    lease_.set_response_info(processor_.get_response_info());
  }

  net::NetworkResult<> begin_response() {
    if constexpr (Transfer::kIsStream) return transfer_.begin_response({*admission_, ending::Relayed{status_, false}});
    return {};
  }

  net::Task<net::NetworkResult<>> read_response() { return transfer_.read_response(); }

  net::Task<> send_failure(net::NetworkError error) {
    return send_upstream_failure(channel_.context, target_, recorder_, channel_.sink, std::move(lease_),
                                 std::move(error));
  }

  /// Leaves the client's response unfinished, so that the client cannot mistake it for a complete one.
  net::Task<> abort_stream(net::NetworkError::Kind kind) {
    channel_.upstream.cancel();
    audit_tool_calls();
    submitted_ = settle_lease(SettlementStatus::aborted, gate_.compute_delivery());
    recorder_.record_call(summarize_call(ending::Failed{kind, status_}));
    if (submitted_.commit_event) co_await submitted_.wait_for_commit(channel_.context.stats);
    if (kind != net::NetworkError::Kind::cancelled) co_await transfer_.flush_output();
  }

  /// After the response has been read: audits its tool calls, settles and records the call, and sends the remainder.
  net::Task<> complete_call() {
    const ResponseInfo& response = processor_.get_response_info();
    audit_tool_calls();
    if (gate_.needs_approvals()) {
      channel_.cache_writer.abandon_entry();
      co_await gate_.request_approvals();
    }
    ToolDelivery delivery = gate_.compute_delivery();
    if (is_first_retrieval(target_, *admission_, response)) {
      background_ = co_await settle_background_response(channel_.context, *admission_, response, delivery);
    }
    submitted_ = settle_lease(get_settlement_status(response), std::move(delivery));
    const ending::Relayed relayed{status_, response.error};
    const CallRecord& record = recorder_.record_call(summarize_call(relayed));
    if (submitted_.commit_event) co_await submitted_.wait_for_commit(channel_.context.stats);

    if (processor_.has_buffered_output() && (response.complete || !Transfer::kIsStream)) {
      const bool should_finish = co_await finalize_withheld_calls(relayed);
      if (!should_finish) co_return;
    }
    if constexpr (Transfer::kIsStream) {
      co_await transfer_.finish_response(record);
    } else {
      const CallSummary summary = summarize_call(relayed);
      co_await transfer_.finish_response(summary, record);
    }
  }

 private:
  wire::ResponseOptions make_response_options(wire::Framing framing, bool is_usage_injected) {
    const wire::Endpoint& endpoint = target_.endpoint;
    const bool is_filtered = endpoint.can_return_tool_calls() && filter_.can_withhold_calls();
    return {endpoint.api, framing, is_usage_injected, is_filtered ? &filter_ : nullptr,
            is_filtered && filter_.is_wrap_up};
  }

  /// A stored response was audited when it was first delivered.
  void audit_tool_calls() {
    if (!admission_->stored_response || is_first_retrieval(target_, *admission_, processor_.get_response_info())) {
      gate_.audit_tool_calls();
    }
  }

  SubmittedSettlement settle_lease(SettlementStatus status, ToolDelivery delivery) {
    ExchangeResult result{.status = status, .delivery = std::move(delivery)};
    if constexpr (Transfer::kIsStream) result.first_output_time = transfer_.get_first_output_time();
    return std::move(lease_).settle(std::move(result));
  }

  CallSummary summarize_call(CallEnding call_ending) const {
    return {*admission_, call_ending, submitted_.settlement.get(), gate_.get_summary(), background_.get()};
  }

  net::Task<> send_keep_alive() {
    if constexpr (Transfer::kIsStream) co_await transfer_.send_keep_alive();
    co_return;
  }

  /// Waits for approvals and writes the end of the response. Returns false if nothing remains to be sent.
  net::Task<bool> finalize_withheld_calls(ending::Relayed relayed) {
    if (gate_.is_waiting()) {
      if constexpr (Transfer::kIsStream) co_await transfer_.flush_output();
      co_await gate_.wait_for_approvals([this] { return send_keep_alive(); });
      recorder_.record_call(summarize_call(relayed));
      if (channel_.context.is_cancelled()) co_return false;
    }
    const std::optional<Refusal> refusal = gate_.make_refusal();
    if (!refusal) {
      transfer_.finalize_body(gate_.get_approved_indexes(), gate_.format_final_message());
    } else if constexpr (Transfer::kIsStream) {
      transfer_.write_error(*refusal);
    } else {
      LocalResponse response = build_refusal_response(target_, summarize_call(relayed), *refusal);
      recorder_.record_call(summarize_call(ending::Refused{response.status, refusal->reason}));
      co_await send_local_response(channel_.sink, std::move(response));
      co_return false;
    }
    co_return true;
  }

  ResponseChannel channel_;
  const CallTarget& target_;
  CallRecorder& recorder_;
  std::shared_ptr<const Admission> admission_;
  int status_;
  RuleToolFilter filter_;
  wire::ResponseProcessor processor_;
  Transfer transfer_;
  ToolGate gate_;
  Lease lease_;  // after `processor_`, whose ResponseInfo its destructor reads
  SubmittedSettlement submitted_;
  std::unique_ptr<BackgroundCompletion> background_;
};

template <class Transfer>
net::Task<> relay_metered_response(ResponseChannel channel, const CallTarget& target, CallRecorder& recorder,
                                   ForwardedCall& call, wire::Framing framing) {
  MeteredRelay<Transfer> relay(channel, target, recorder, call, framing);
  net::NetworkResult<> result = relay.begin_response();
  if (!result) {
    co_await relay.send_failure(std::move(result.error()));
    co_return;
  }

  result = co_await relay.read_response();
  if (result) {
    co_await relay.complete_call();
  } else if constexpr (Transfer::kIsStream) {
    co_await relay.abort_stream(result.error().kind);
  } else {
    co_await relay.send_failure(std::move(result.error()));
  }
}

}  // namespace

net::Task<> relay_response(CallContext& context, const CallTarget& target, CallRecorder& recorder, ResponseSink& sink,
                           ForwardedCall& call) {
  if (!call.response) {
    return send_upstream_failure(context, target, recorder, sink, std::move(call.lease),
                                 std::move(call.response.error()));
  }
  const ResponseChannel channel{context, *call.response->exchange, sink, call.cache_writer};
  const Admission& admission = *call.lease.get_admission();
  if (channel.upstream.get_status() >= 300 || !(target.is_metered() || admission.stored_response)) {
    return relay_passthrough(channel, target, recorder, call);
  }
  const wire::Framing framing =
      wire::detect_framing(target.endpoint, target.endpoint.stream || admission.request.info.stream,
                           channel.upstream.get_headers().get("content-type"));
  return framing == wire::Framing::buffered
             ? relay_metered_response<BufferedTransfer>(channel, target, recorder, call, framing)
             : relay_metered_response<StreamTransfer>(channel, target, recorder, call, framing);
}

}  // namespace loopcurb::proxy
