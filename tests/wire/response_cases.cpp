#include "response_cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

namespace loopcurb::wire {

Payloads concat_payloads(std::initializer_list<Payloads> lists) {
  Payloads payloads;
  for (const Payloads& list : lists) payloads.insert(payloads.end(), list.begin(), list.end());
  return payloads;
}

std::string to_json_string(std::string_view text) { return nlohmann::json(text).dump(); }

ToolAction SampleToolFilter::evaluate_call(const ToolCall& tool_call) {
  if (tool_call.name == "deploy") return ToolAction::ask;
  return tool_call.name == "refund" && !tool_call.arguments.contains("500") ? ToolAction::allow : ToolAction::deny;
}

namespace {

/// Returns `payload` as JSON, or as a JSON string if it is not valid JSON, such as `[DONE]`.
nlohmann::json parse_payload(std::string_view payload) {
  nlohmann::json value = nlohmann::json::parse(payload, nullptr, false);
  return value.is_discarded() ? nlohmann::json(payload) : value;
}

/// Returns the `event:` field that clients require for `payload`, or an empty string if they require none.
std::string get_expected_event_name(Api api, const nlohmann::json& payload) {
  return (api == Api::messages || api == Api::responses) && payload.is_object() ? payload.value("type", "") : "";
}

// These two functions do not use the codecs, so that a fault in a codec cannot cancel out.

std::string encode_payloads(Api api, Framing framing, const Payloads& payloads) {
  if (framing == Framing::buffered) return payloads.at(0);
  if (framing == Framing::json_array) return fmt::format("[{}\n]", fmt::join(payloads, ",\r\n"));
  std::string stream;
  for (const std::string& payload : payloads) {
    const std::string event_name = get_expected_event_name(api, parse_payload(payload));
    if (!event_name.empty()) stream += fmt::format("event: {}\n", event_name);
    stream += fmt::format("data: {}{}", payload, api == Api::gemini ? "\r\n\r\n" : "\n\n");
  }
  return stream;
}

nlohmann::json decode_payloads(Api api, Framing framing, std::string output) {
  nlohmann::json payloads = nlohmann::json::array();
  if (output.empty()) return payloads;
  if (framing == Framing::json_array) return parse_payload(output);
  if (framing == Framing::buffered) {
    payloads.push_back(parse_payload(output));
    return payloads;
  }
  EXPECT_FALSE(output.contains(api == Api::gemini ? "\n\n" : "\r")) << "unexpected event delimiter in " << output;
  std::erase(output, '\r');
  for (const auto range : std::views::split(output, std::string_view("\n\n"))) {
    const std::string_view event(range);
    if (event.empty()) continue;
    const std::size_t data_offset = event.find("data: ");
    if (data_offset == std::string_view::npos) {
      payloads.push_back(nlohmann::json{{"unframed", parse_payload(event)}});
      continue;
    }
    payloads.push_back(parse_payload(event.substr(data_offset + 6)));
    const std::string event_name = get_expected_event_name(api, payloads.back());
    EXPECT_EQ(event.substr(0, data_offset), event_name.empty() ? "" : fmt::format("event: {}\n", event_name));
  }
  return payloads;
}

std::string format_usage(const Usage& usage) {
  std::string text;
  Usage::visit_fields(usage, [&text](const auto&... counts) { ((text += fmt::format("{} ", counts)), ...); });
  return text;
}

/// Returns one line per group of members, which GoogleTest compares line by line.
std::string format_response_info(const ResponseInfo& info, bool include_output_counts) {
  std::string text = fmt::format(
      "id={} model={}\ntier={} fast={} regional={} tier_reported={}\nusage={}\nusage_final={} stated_cost={}\n"
      "signature_hash={}\ncomplete={} error={} needs_continuation={} pending={}\n",
      info.id, info.model, std::to_underlying(info.pricing_options.tier), info.pricing_options.fast,
      info.pricing_options.regional, info.tier_reported, format_usage(info.usage), info.usage_final,
      info.stated_cost.value_or(-1), info.signature_hash, info.complete, info.error, info.needs_continuation,
      info.pending);
  if (include_output_counts) text += fmt::format("delta_count={} bytes={}\n", info.delta_count, info.output_bytes);
  for (const ExtraUsage& extra : info.extra_usage) {
    text += fmt::format("extra model={} usage={}\n", extra.model, format_usage(extra.usage));
  }
  for (const ToolCall& call : info.tool_calls) {
    text += fmt::format("call id={} name={} group={} type={} oversized={} arguments={}\n", call.id, call.name,
                        call.group, call.type, call.oversized, call.arguments);
  }
  return text;
}

/// Passes `input` to `processor` as a chunk of `first_chunk_bytes` and then chunks of `chunk_bytes`. Each chunk is
/// overwritten after use, like a socket's read buffer. Returns the output.
std::string process_stream(ResponseProcessor& processor, std::string_view input, std::size_t first_chunk_bytes,
                           std::size_t chunk_bytes) {
  std::string output;
  for (std::size_t size = first_chunk_bytes; !input.empty(); size = chunk_bytes) {
    std::string chunk(input.substr(0, size));
    input.remove_prefix(chunk.size());
    processor.process_chunk(chunk, output);
    std::ranges::fill(chunk, '#');
  }
  processor.end_stream(output);
  return output;
}

struct ProcessingResult {
  ResponseInfo info{};
  std::vector<ToolAction> actions{};
  bool has_parse_error = false;
  std::string immediate_output{};
  std::string deferred_output{};
};

/// Drives a processor as the proxy does. `tool_filter` may be null.
ProcessingResult process_response(const FilterCase& test_case, ToolCallFilter* tool_filter, std::string_view input,
                                  std::size_t first_chunk_bytes, std::size_t chunk_bytes) {
  ResponseProcessor processor(
      {.api = test_case.api, .framing = test_case.framing, .tool_filter = tool_filter, .wrap_up = test_case.wrap_up});
  ProcessingResult result;
  if (test_case.framing == Framing::buffered) {
    processor.process_buffered_body(input);
    if (!processor.has_parse_error() && !processor.has_buffered_output()) result.immediate_output = input;
  } else {
    result.immediate_output = process_stream(processor, input, first_chunk_bytes, chunk_bytes);
  }
  result.info = processor.get_response_info();
  result.has_parse_error = processor.has_parse_error();
  if (result.has_parse_error) return result;

  for (std::size_t i = 0; i < result.info.tool_calls.size(); ++i) result.actions.push_back(processor.get_action(i));
  if (!processor.has_buffered_output()) return result;
  if (test_case.refusal) {
    processor.write_stream_error(*test_case.refusal, result.deferred_output);
  } else {
    processor.finalize_response(test_case.approved_calls, test_case.note, result.deferred_output);
  }
  return result;
}

/// Processes the input of `test_case` as one chunk and returns the result. A stream must give the same result for
/// every split into two chunks, and for chunks of 1 to 4 bytes.
ProcessingResult process_with_every_split(const FilterCase& test_case, ToolCallFilter* tool_filter) {
  const std::string input = encode_payloads(test_case.api, test_case.framing, test_case.input);
  ProcessingResult unsplit = process_response(test_case, tool_filter, input, input.size(), input.size());
  if (test_case.framing == Framing::buffered) return unsplit;

  const auto format_result = [](const ProcessingResult& result) {
    return fmt::format("{}has_parse_error={}\n{}\ndeferred:\n{}", format_response_info(result.info, true),
                       result.has_parse_error, result.immediate_output, result.deferred_output);
  };
  const std::string expected = format_result(unsplit);
  const auto expect_same_result = [&](std::size_t first_chunk_bytes, std::size_t chunk_bytes) {
    EXPECT_EQ(format_result(process_response(test_case, tool_filter, input, first_chunk_bytes, chunk_bytes)), expected)
        << "first_chunk_bytes=" << first_chunk_bytes << " chunk_bytes=" << chunk_bytes;
  };
  for (std::size_t size = 1; size <= 4; ++size) expect_same_result(size, size);
  for (std::size_t size = 0; size < input.size() && !::testing::Test::HasFailure(); ++size) {
    expect_same_result(size, input.size());
  }
  return unsplit;
}

TEST_P(ResponseParsing, ExtractsInfoAndForwardsInputUnchanged) {
  const auto& [name, api, framing, input, expected] = GetParam();
  const ProcessingResult result =
      process_with_every_split({.name = name, .api = api, .framing = framing, .input = input}, nullptr);
  const bool include_output_counts = expected.delta_count != 0;
  EXPECT_EQ(format_response_info(result.info, include_output_counts),
            format_response_info(expected, include_output_counts));
  EXPECT_FALSE(result.has_parse_error);
  EXPECT_EQ(result.immediate_output, encode_payloads(api, framing, input));
}

TEST_P(ResponseFiltering, WritesExpectedOutput) {
  const FilterCase& test_case = GetParam();
  SampleToolFilter tool_filter;
  const ProcessingResult result = process_with_every_split(test_case, &tool_filter);
  EXPECT_EQ(result.has_parse_error, test_case.expects_parse_error);
  EXPECT_EQ(result.actions, test_case.expected_actions);

  // An array is still open when the deferred output starts, and after a parse error.
  const auto decode = [&test_case](std::string output, bool is_open) {
    if (is_open && test_case.framing == Framing::json_array && !output.empty()) output += ']';
    return decode_payloads(test_case.api, test_case.framing, std::move(output));
  };
  nlohmann::json expected = nlohmann::json::array();
  for (const std::string& payload : test_case.expected_output) expected.push_back(parse_payload(payload));
  EXPECT_EQ(decode(result.immediate_output + result.deferred_output, result.has_parse_error).dump(1), expected.dump(1));
  EXPECT_EQ(decode(result.immediate_output, result.has_parse_error || !result.deferred_output.empty()).size(),
            expected.size() - test_case.expected_deferred_count);
}

}  // namespace
}  // namespace loopcurb::wire
