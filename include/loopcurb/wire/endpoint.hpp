#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "loopcurb/core/provider_profile.hpp"
#include "loopcurb/core/request_info.hpp"

namespace loopcurb::wire {

/// How a response body is divided into events.
enum class Framing : std::uint8_t { buffered, sse, json_array };

/// The classification of a request by its HTTP method and path suffix.
struct Endpoint {
  enum class Kind : std::uint8_t {
    metered,    // invokes a model
    retrieval,  // returns a stored response or stored items
    free,
    unmetered,  // may incur a cost that loopcurb cannot meter
  };

  Kind kind = Kind::unmetered;
  Api api = Api::other;
  std::string model{};                    // empty unless the path contains a model name
  bool is_deployment = false;             // `model` is an Azure deployment name
  bool stream = false;                    // the path or query requests a stream
  Framing stream_framing = Framing::sse;  // `json_array` for a Gemini stream without `alt=sse`
  bool compaction = false;
  std::string stored_id{};  // for `Kind::retrieval`: the response or conversation ID

  bool can_return_tool_calls() const { return api != Api::completions && api != Api::embeddings; }
};

/// `path` must be percent-decoded. Neither `path` nor `query` includes the `?`.
Endpoint classify_endpoint(std::string_view method, std::string_view path, std::string_view query);

/// Returns the API whose error format the clients of `endpoint` can parse. `provider_format` applies if the endpoint
/// does not identify one.
Api get_error_format(const Endpoint& endpoint, ErrorFormat provider_format, std::string_view path);

/// Returns OpenTelemetry's `gen_ai.operation.name` for `api`.
std::string_view get_operation_name(Api api);

}  // namespace loopcurb::wire
