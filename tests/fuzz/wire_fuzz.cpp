#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "loopcurb/wire/client.hpp"
#include "loopcurb/wire/context.hpp"
#include "loopcurb/wire/rate_headers.hpp"
#include "loopcurb/wire/request.hpp"
#include "loopcurb/wire/response_processor.hpp"

namespace loopcurb::wire {
namespace {

constexpr std::array kFuzzedPaths = std::to_array<std::string_view>(
    {"/chat/completions", "/responses", "/messages", "/models/m:streamGenerateContent", "/completions", "/embeddings"});

void require(bool condition) {
  if (!condition) std::abort();
}

/// Property: every edit of a valid request yields valid JSON.
void fuzz_request(const Endpoint& endpoint, std::string_view body, bool use_openrouter) {
  Request request;
  RequestInfo info;
  if (!request.parse(endpoint, body, info)) return;
  const RequestEdits edits{.output_cap = 2000,
                           .thinking_budget = info.thinking_budget,
                           .request_stream_usage = true,
                           .forbid_tools = true,
                           .injected_messages = {{info.trailing_messages.last_message_index, "note"}},
                           .hints = {!info.manages_cache, !info.manages_cache, "key"},
                           .history_id = "id",
                           .unanswered_calls = {{"call", "", "answer"}}};
  const ProviderProfile profile = make_built_in_profile(use_openrouter ? "openrouter" : "mistral");
  std::string edited;
  for (const std::string_view segment : request.apply_edits(info, edits, profile)) edited += segment;
  require(edited.empty() || extract_context_text(edited));
  const auto [truncated, truncated_count] = request.truncate_tool_results(3);
  require(truncated_count == 0 || extract_context_text(truncated));
}

class NameBasedFilter final : public ToolCallFilter {
  bool is_allowed_by_name(const ToolCall& tool_call) override { return tool_call.name.starts_with('l'); }
  ToolAction evaluate_call(const ToolCall& tool_call) override {
    return static_cast<ToolAction>(tool_call.name.size() % 3);
  }
};

std::string process_response(const ResponseOptions& options, std::string_view bytes, std::size_t chunk_bytes) {
  ResponseProcessor processor(options);
  std::string out;
  if (options.framing == Framing::buffered) {
    processor.process_buffered_body(bytes);
  } else {
    for (std::size_t offset = 0; offset < bytes.size(); offset += chunk_bytes)
      processor.process_chunk(std::string(bytes.substr(offset, chunk_bytes)), out);
    processor.end_stream(out);
    if (processor.has_buffered_output()) processor.write_keep_alive(out);
  }
  if (processor.has_parse_error() || !processor.has_buffered_output()) return out;
  const std::array<std::size_t, 1> approved_calls{1};
  processor.finalize_response(approved_calls, options.wrap_up ? "note" : "", out);
  require(options.framing != Framing::buffered || extract_context_text(out));
  return out;
}

/// Property: an unfiltered stream is forwarded unchanged, and filtered output is independent of chunk boundaries.
void fuzz_response(Api api, Framing framing, std::string_view bytes, bool wrap_up) {
  require(framing == Framing::buffered || process_response({api, framing}, bytes, 7) == bytes);
  NameBasedFilter tool_filter;
  const ResponseOptions options{api, framing, true, &tool_filter, wrap_up};
  require(process_response(options, bytes, 5) == process_response(options, bytes, bytes.size()));
}

void fuzz_headers(std::string_view text) {
  const Headers headers{
      {"x-codex-turn-metadata", text}, {"x-ratelimit-remaining-tokens", "1"}, {"x-ratelimit-reset-tokens", text}};
  const Result<RunHeaders> run_headers = parse_run_headers(headers);
  require(!run_headers || run_headers->run.size() <= 256);
  require(parse_rate_limit_info(429, headers, text, {}).tokens->reset_after >= Duration{});
}

}  // namespace
}  // namespace loopcurb::wire

/// Byte 0 selects the format, byte 1 the function under test, and byte 2 a variant.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace wire = loopcurb::wire;
  if (size < 4) return 0;
  const std::string_view text(reinterpret_cast<const char*>(data) + 3, size - 3);
  const wire::Endpoint endpoint =
      wire::classify_endpoint("POST", wire::kFuzzedPaths.at(data[0] % wire::kFuzzedPaths.size()), "");
  const int target = (data[1] + 2) % 5;
  if (target == 3) wire::fuzz_request(endpoint, text, data[2] % 2 == 1);
  if (target == 4) wire::fuzz_headers(text);
  if (target < 3) wire::fuzz_response(endpoint.api, static_cast<wire::Framing>(target), text, data[2] % 2 == 1);
  return 0;
}
