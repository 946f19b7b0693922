#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/wire/response_processor.hpp"

/// The table tests that every format shares. Each format's `response_test.cpp` instantiates them with its own cases,
/// and `response_cases.cpp` defines the assertions.
namespace loopcurb::wire {

/// The payloads of a stream's events, or a buffered body as the only element.
using Payloads = std::vector<std::string>;

Payloads concat_payloads(std::initializer_list<Payloads> lists);
/// Returns `text` as a JSON string literal.
std::string to_json_string(std::string_view text);

/// Allows `lookup` by name, denies `refund` if its arguments contain 500 and otherwise allows it, asks for an approval
/// of `deploy`, and denies every other tool.
class SampleToolFilter final : public ToolCallFilter {
 public:
  bool is_allowed_by_name(const ToolCall& tool_call) override { return tool_call.name == "lookup"; }
  ToolAction evaluate_call(const ToolCall& tool_call) override;
};

/// A response that is processed without a filter.
struct ParseCase {
  std::string name;
  Api api = Api::chat;
  Framing framing = Framing::sse;
  Payloads input{};
  ResponseInfo expected{};  // `delta_count` and `output_bytes` are compared only if `delta_count` is not 0
};

/// A response that is processed with `SampleToolFilter`.
struct FilterCase {
  std::string name;
  Api api = Api::chat;
  Framing framing = Framing::sse;
  Payloads input{};
  bool wrap_up = false;
  std::vector<std::size_t> approved_calls{};
  std::string note{};
  std::optional<Refusal> refusal{};  // if set, the stream is ended with `write_stream_error`

  std::vector<ToolAction> expected_actions{};  // before `approved_calls` are applied
  /// Compared as JSON. JSON that is outside any server-sent event appears as `{"unframed":JSON}`.
  Payloads expected_output{};
  /// How many payloads of `expected_output` are written only when the response is finalized.
  std::size_t expected_deferred_count = 0;
  bool expects_parse_error = false;
};

inline std::ostream& operator<<(std::ostream& out, const ParseCase& test_case) { return out << test_case.name; }
inline std::ostream& operator<<(std::ostream& out, const FilterCase& test_case) { return out << test_case.name; }

class ResponseParsing : public ::testing::TestWithParam<ParseCase> {};
class ResponseFiltering : public ::testing::TestWithParam<FilterCase> {};

/// Returns `cases` with `api` and `framing` set, as the parameter generator of a test suite.
template <typename Case>
auto make_parameters(Api api, Framing framing, std::vector<Case> cases) {
  for (Case& test_case : cases) {
    test_case.api = api;
    test_case.framing = framing;
  }
  return ::testing::ValuesIn(cases);
}

}  // namespace loopcurb::wire

/// Runs the vector `cases` in the test suite `suite`, under the names `prefix/suite.TEST/CASE`.
#define LOOPCURB_RESPONSE_CASES(prefix, suite, api, framing, cases) \
  INSTANTIATE_TEST_SUITE_P(prefix, suite, make_parameters(api, framing, cases), ::testing::PrintToStringParamName())
