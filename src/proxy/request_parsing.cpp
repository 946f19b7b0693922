#include "request_parsing.hpp"

#include "http_message.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/policy/admission.hpp"
#include "loopcurb/wire/client.hpp"

namespace loopcurb::proxy {
namespace {

constexpr std::size_t kMaxTraceparentBytes = 64;

/// Parses the body again after truncation, so that estimates and probes see what the model sees.
std::expected<void, Refusal> truncate_tool_results(const CallTarget& target, RequestBody& body, ParsedRequest& parsed) {
  policy::AdmissionRequest& request = parsed.request;
  const auto& max_bytes = request.get_policy().context.max_tool_result_bytes;
  if (!max_bytes || request.info.largest_result_bytes <= *max_bytes) return {};
  auto [content, truncated_count] = body.get_parsed().truncate_tool_results(static_cast<std::size_t>(*max_bytes));
  if (truncated_count == 0) return {};
  (request.is_enforcing() ? parsed.reason : parsed.observed_reason) = Reason::max_tool_result_bytes;
  if (!request.is_enforcing()) return {};

  body.replace_content(std::move(content));
  RequestInfo info;
  const auto get_capabilities = [&request](std::string_view /*model*/) { return request.info.capabilities; };
  if (auto result = body.parse(target.endpoint, get_capabilities, info); !result) return result;
  // Results that differ only after the truncation point are not a loop.
  info.trailing_messages.results_fingerprint = request.info.trailing_messages.results_fingerprint;
  info.context.truncated_result_count = truncated_count;
  request.info = std::move(info);
  return {};
}

std::expected<void, Refusal> parse_metered_body(const CallTarget& target, RequestBody& body, ParsedRequest& parsed) {
  policy::AdmissionRequest& request = parsed.request;
  std::shared_ptr<const policy::Model> model;
  const auto find_capabilities = [&](std::string_view model_name) {
    model = request.config->prices->find_model(request.upstream->provider, model_name);
    return model->get_capabilities();
  };
  auto result =
      body.decompress(get_content_encoding(target.head.headers), request.config->max_body_bytes).and_then([&] {
        return body.parse(target.endpoint, find_capabilities, request.info);
      });
  if (!result) return result;
  if (auto truncated = truncate_tool_results(target, body, parsed); !truncated) return truncated;

  if (request.caller.user.empty()) request.caller.user = request.info.user;
  request.get_context = [&body](std::size_t first_message_index) {
    return body.get_parsed().get_context_text(first_message_index);
  };
  request.model = std::move(model);
  return {};
}

std::expected<void, Refusal> parse_headers_and_body(const CallTarget& target, RequestBody& body,
                                                    ParsedRequest& parsed) {
  policy::AdmissionRequest& request = parsed.request;
  Result<RunHeaders> run_headers = wire::parse_run_headers(target.head.headers);
  if (!run_headers) return std::unexpected(Refusal{Reason::bad_request, std::move(run_headers.error())});
  request.run_headers = std::move(*run_headers);
  request.traceparent = truncate_utf8(target.head.headers.get("traceparent"), kMaxTraceparentBytes);

  if (target.is_metered()) return parse_metered_body(target, body, parsed);
  if (target.endpoint.kind != wire::Endpoint::Kind::unmetered) return {};
  if (std::optional<Refusal> refusal = policy::check_unmetered_endpoint(request, target.url.path)) {
    if (request.is_enforcing()) return std::unexpected(std::move(*refusal));
    parsed.observed_reason = refusal->reason;
  }
  return {};
}

}  // namespace

std::shared_ptr<Admission> make_admission(const CallContext& context, const CallTarget& target,
                                          policy::Caller&& caller) {
  auto admission = std::make_shared_for_overwrite<Admission>();
  admission->snapshot = context.snapshot;
  admission->time = context.start_time;
  admission->request.id = context.id;
  admission->request.replica_id = context.state.replica_id;
  admission->request.config = &context.get_config();
  admission->request.caller = std::move(caller);
  if (target.route != nullptr) set_route(*admission, *target.route);
  return admission;
}

std::shared_ptr<Admission> make_admission(const CallContext& context, const Admission& previous) {
  return std::make_shared<Admission>(static_cast<const ParsedRequest&>(previous), context.snapshot, previous.time);
}

std::expected<std::shared_ptr<Admission>, ParseFailure> parse_request(const CallContext& context,
                                                                      const CallTarget& target, policy::Caller&& caller,
                                                                      RequestBody& body) {
  std::shared_ptr<Admission> admission = make_admission(context, target, std::move(caller));
  if (auto result = parse_headers_and_body(target, body, *admission); !result) {
    return std::unexpected(ParseFailure{std::move(admission), std::move(result.error())});
  }
  return admission;
}

void set_route(ParsedRequest& parsed, const UpstreamRoute& route) {
  policy::AdmissionRequest& request = parsed.request;
  parsed.route = &route;
  request.upstream = route.upstream;
  request.is_regional_host = route.is_regional_host;
  if (request.model) request.model = request.config->prices->find_model(route.upstream->provider, request.info.model);
}

}  // namespace loopcurb::proxy
