#include "local_response.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "loopcurb/core/text.hpp"
#include "loopcurb/wire/local_response.hpp"

namespace loopcurb::proxy {
namespace {

constexpr std::int64_t kMaxRetryAfterSeconds = 60;

void add_refusal_headers(const Refusal& refusal, bool has_retried, Headers& headers) {
  const int status = get_http_status(refusal.reason);
  if (!refusal.limit.empty()) headers.add("X-Loopcurb-Limit", refusal.limit);
  if (!refusal.used.empty()) headers.add("X-Loopcurb-Used", refusal.used);
  if (refusal.resets_at) headers.add("X-Loopcurb-Resets", format_time(*refusal.resets_at));
  if (status == 402 || (status >= 500 && has_retried)) headers.add("x-should-retry", "false");
  if (status == 429 || status == 503) {
    const std::int64_t seconds = std::chrono::ceil<std::chrono::seconds>(refusal.retry_after).count();
    headers.add("Retry-After", std::to_string(std::clamp<std::int64_t>(seconds, 1, kMaxRetryAfterSeconds)));
  }
  if (status == 401) headers.add("WWW-Authenticate", "Bearer");
}

}  // namespace

void add_call_headers(const CallSummary& summary, Reason reason, Headers& headers) {
  const policy::RunPosition& position = summary.get_position();
  if (!position.run_id.empty()) {
    const bool is_refunded = summary.settlement != nullptr && summary.settlement->is_step_refunded();
    const std::int64_t refunded_steps = is_refunded && position.step > 0 && !position.repeats_step ? 1 : 0;
    headers.add("X-Loopcurb-Run", escape_control_characters(position.run_id));
    headers.add("X-Loopcurb-Step", fmt::format_int(position.steps_used - refunded_steps).c_str());
    headers.add("X-Loopcurb-Steps-Left", fmt::format_int(position.steps_remaining + refunded_steps).c_str());
  }
  if (reason != Reason::none) headers.add("X-Loopcurb-Reason", get_enum_name(reason));
}

LocalResponse build_refusal_response(const CallTarget& target, const CallSummary& summary, const Refusal& refusal,
                                     bool has_retried) {
  const UpstreamRoute* route = summary.admission.route;
  const ErrorFormat error_format = route != nullptr ? route->upstream->profile.error_format : ErrorFormat::openai;
  wire::LocalResponse wire_response =
      wire::build_refusal_response(wire::get_error_format(target.endpoint, error_format, target.url.path),
                                   wire::detect_client(target.head.headers), refusal);
  LocalResponse response{wire_response.status,
                         {{"Content-Type", wire_response.content_type}, {"X-Content-Type-Options", "nosniff"}},
                         std::make_shared<const std::string>(std::move(wire_response.body))};
  add_call_headers(summary, refusal.reason, response.headers);
  add_refusal_headers(refusal, has_retried, response.headers);
  return response;
}

LocalResult make_refusal_result(const CallTarget& target, std::shared_ptr<const Admission> admission,
                                const Refusal& refusal) {
  LocalResponse response = build_refusal_response(target, {*admission}, refusal);
  const ending::Refused refused{response.status, refusal.reason};
  return {std::move(admission), refused, std::move(response)};
}

LocalResult make_closing_result(const CallTarget& target, std::shared_ptr<const Admission> admission) {
  const policy::AdmissionRequest& request = admission->request;
  wire::LocalResponse wire_response =
      wire::build_synthetic_response(target.endpoint, request.info, request.get_policy().run.closing_message,
                                     admission->compute_unique_id(), admission->time);
  LocalResponse response{wire_response.status,
                         {{"Content-Type", wire_response.content_type}},
                         std::make_shared<const std::string>(std::move(wire_response.body))};
  add_call_headers({*admission}, admission->decision.refusal.reason, response.headers);
  if (!request.info.stream) response.headers.add("X-Loopcurb-Cost-Usd", "0");
  return {std::move(admission), ending::RespondedLocally{}, std::move(response)};
}

LocalResult make_disconnected_result(std::shared_ptr<const Admission> admission) {
  return {std::move(admission), ending::Abandoned{.is_disconnected = true}};
}

net::Task<> send_local_response(ResponseSink& sink, LocalResponse response) {
  if (response.body) co_await sink.send_response(response.status, response.headers, *response.body);
}

net::Task<> finish_local_call(CallRecorder& recorder, ResponseSink& sink, LocalResult result) {
  recorder.record_call({*result.admission, result.ending});
  return send_local_response(sink, std::move(result.response));
}

}  // namespace loopcurb::proxy
