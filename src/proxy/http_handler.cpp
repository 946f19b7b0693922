#include "http_handler.hpp"

#include "caller_identity.hpp"
#include "local_response.hpp"
#include "pipeline.hpp"
#include "request_parsing.hpp"
#include "state_api.hpp"

namespace loopcurb::proxy {
namespace {

const policy::Caller kUnidentifiedCaller;

/// Sends a call's response through an HTTP exchange, and cancels the call when the client disconnects.
class ExchangeSink final : public ResponseSink {
 public:
  ExchangeSink(net::Exchange& exchange, CallContext& context) : exchange_(exchange) {
    exchange.set_disconnect_callback([&context] { context.cancel(); });
  }
  ~ExchangeSink() override { exchange_.set_disconnect_callback(nullptr); }
  ExchangeSink(const ExchangeSink&) = delete;
  ExchangeSink& operator=(const ExchangeSink&) = delete;

  net::Task<bool> send_response(int status, const Headers& headers, std::string_view body) override {
    return exchange_.send_response(status, headers, body);
  }
  void begin_response(int status, const Headers& headers, std::optional<std::uint64_t> content_length) override {
    exchange_.begin_response(status, headers, content_length);
  }
  net::Task<bool> write_chunk(std::string_view chunk) override { return exchange_.write(chunk); }
  net::Task<bool> finish_response(std::string_view last_chunk) override {
    return exchange_.finish_response(last_chunk);
  }

 private:
  net::Exchange& exchange_;
};

Refusal make_body_refusal(net::BodyError error, std::size_t max_body_bytes) {
  switch (error) {
    case net::BodyError::too_large: return make_too_large_refusal(max_body_bytes, false);
    case net::BodyError::overloaded: return make_overloaded_refusal();
    case net::BodyError::malformed:
      return {Reason::bad_request,
              "the request's framing is invalid or ambiguous: send one Content-Length, or Transfer-Encoding: chunked"};
    case net::BodyError::timed_out:
    case net::BodyError::disconnected: break;
  }
  return {Reason::bad_request, "the request body is incomplete"};
}

/// Refuses a request whose body has not been parsed. Requests to the state API are not calls, and are not recorded.
net::Task<> refuse_request(CallContext& context, ResponseSink& sink, const CallTarget& target,
                           const policy::Caller& caller, const Refusal& refusal) {
  LocalResult result = make_refusal_result(target, make_admission(context, target, policy::Caller(caller)), refusal);
  if (is_state_api_target(target)) co_return co_await send_local_response(sink, std::move(result.response));
  CallRecorder recorder(context, target.endpoint);
  co_await finish_local_call(recorder, sink, std::move(result));
}

net::Task<> refuse_malformed_target(CallContext& context, ResponseSink& sink, const RequestHead& head,
                                    const Refusal& refusal) {
  const CallTarget target{head};
  co_await refuse_request(context, sink, target, kUnidentifiedCaller, refusal);
}

}  // namespace

net::Task<> serve_exchange(ProxyState& state, net::Exchange& exchange) {
  CallContext context(state);
  ExchangeSink sink(exchange, context);
  const RequestHead head{exchange.get_method(), exchange.get_target(), exchange.get_headers()};
  const policy::Config& config = context.get_config();

  const std::expected<CallTarget, Refusal> target = resolve_target(*context.snapshot, head);
  if (!target) co_return co_await refuse_malformed_target(context, sink, head, target.error());

  std::expected<policy::Caller, Refusal> caller = identify_caller(config, *target);
  if (!caller) co_return co_await refuse_request(context, sink, *target, kUnidentifiedCaller, caller.error());

  std::expected<void, Refusal> accepted;
  if (!is_state_api_target(*target)) accepted = check_target(*context.snapshot, *target);
  std::string bytes;
  if (accepted) {
    const ScopedWaitTimer timer(context.stats);
    const auto read = co_await exchange.read_body(bytes, config.max_body_bytes);
    if (!read) accepted = std::unexpected(make_body_refusal(read.error(), config.max_body_bytes));
  }
  if (accepted && is_state_api_target(*target))
    accepted = co_await serve_state_request(context, *target, *caller, bytes, sink);
  if (!accepted) co_return co_await refuse_request(context, sink, *target, *caller, accepted.error());
  if (is_state_api_target(*target)) co_return;

  RequestBody body(std::move(bytes), state.decoded_request_bytes, [&exchange] { exchange.release_body(); });
  CallRecorder recorder(context, target->endpoint);
  co_await run_call(context, *target, std::move(*caller), body, recorder, sink);
}

}  // namespace loopcurb::proxy
