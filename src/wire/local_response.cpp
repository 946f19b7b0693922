#include "loopcurb/wire/local_response.hpp"

#include <fmt/format.h>

#include "format.hpp"
#include "stream/any_stream_codec.hpp"

namespace loopcurb::wire {
namespace {

/// Inserts an invisible word joiner (U+2060) between consecutive digits. opencode retries any error whose text contains
/// a status code such as 500, even inside a name.
std::string break_digit_runs(std::string_view message) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string text;
  for (const char c : message) {
    if (is_digit(c) && !text.empty() && is_digit(text.back())) text += "\u2060";
    text += c;
  }
  return text;
}

}  // namespace

LocalResponse build_refusal_response(Api error_format, ClientType client, const Refusal& refusal) {
  Refusal prefixed_refusal{refusal.reason, "loopcurb: " + refusal.message};
  const int status = get_http_status(refusal.reason);
  // Codex retries status 402, and prints the body of a 400 response verbatim.
  if (status == 402 && client == ClientType::codex)
    return {400, "text/plain; charset=utf-8", std::move(prefixed_refusal.message)};
  if (status == 402 && client == ClientType::opencode)
    prefixed_refusal.message = break_digit_runs(prefixed_refusal.message);
  return {.status = status, .body = get_format(error_format).build_error_body(prefixed_refusal)};
}

LocalResponse build_synthetic_response(const Endpoint& endpoint, const RequestInfo& request_info, std::string_view text,
                                       std::uint64_t unique_id, Time now) {
  const std::string hex_id = fmt::format("{:016x}", unique_id);
  const SyntheticResponse synthetic{hex_id, json::quote_string(request_info.model), json::quote_string(text),
                                    std::chrono::floor<std::chrono::seconds>(now).time_since_epoch().count()};
  const Format& format = get_format(request_info.api);
  LocalResponse response;
  if (!request_info.stream) {
    response.body = format.build_synthetic_response(synthetic);
    return response;
  }
  AnyStreamCodec codec(endpoint.stream_framing, format.get_traits());
  response.content_type = codec.get().get_content_type();
  FrameWriter writer(codec.get(), format.get_traits());
  writer.set_output(response.body);
  format.write_synthetic_stream(synthetic, writer);
  writer.write_terminator();
  return response;
}

std::string make_synthetic_response_id(Api api, std::uint64_t unique_id) {
  return fmt::format("{}{}{:016x}", get_format(api).get_traits().response_id_prefix, kSyntheticIdMarker, unique_id);
}

}  // namespace loopcurb::wire
