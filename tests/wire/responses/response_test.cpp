#include <fmt/format.h>

#include "loopcurb/core/hash.hpp"
#include "wire/response_cases.hpp"

namespace loopcurb::wire::responses_test {
namespace {

using enum ToolAction;

/// The ID of the message item that loopcurb adds to the response `r1`.
std::string make_note_item_id() { return fmt::format("msg_loopcurb{:016x}", compute_fingerprint(R"("r1")")); }

/// The `call_id` is `id_NAME`.
std::string make_call(std::string_view name, std::string_view arguments = "{}") {
  return fmt::format(R"({{"type":"function_call","call_id":"id_{0}","name":"{0}","arguments":{1}}})", name,
                     to_json_string(arguments));
}

std::string make_part(std::string_view text) {
  return fmt::format(R"({{"type":"output_text","text":{},"annotations":[],"logprobs":[]}})", to_json_string(text));
}

/// An empty `text` gives the item at the start of its stream.
std::string make_message(std::string_view id, std::string_view text) {
  return fmt::format(R"({{"id":"{}","type":"message","role":"assistant","status":"{}","content":[{}]}})", id,
                     text.empty() ? "in_progress" : "completed", text.empty() ? "" : make_part(text));
}

std::string make_response(const Payloads& items, std::string_view status = "completed") {
  return fmt::format(R"({{"id":"r1","model":"m","status":"{}","incomplete_details":{},"output":[{}],"usage":{}}})",
                     status, status == "incomplete" ? R"({"reason":"max_output_tokens"})" : "null",
                     fmt::join(items, ","),
                     status == "in_progress" ? "null" : R"({"input_tokens":10,"output_tokens":3})");
}

std::string make_event(std::string_view type, int index, std::string_view members) {
  return fmt::format(R"({{"type":"response.{}","output_index":{},{}}})", type, index, members);
}

Payloads make_call_events(int index, std::string_view name, std::string_view arguments = "{}") {
  return {make_event("output_item.added", index, R"("item":)" + make_call(name, "")),
          make_event("function_call_arguments.delta", index, R"("delta":)" + to_json_string(arguments)),
          make_event("output_item.done", index, R"("item":)" + make_call(name, arguments))};
}

Payloads make_message_events(int index, std::string_view id, std::initializer_list<std::string_view> fragments) {
  const auto make_part_event = [&](std::string_view type, const std::string& members) {
    return make_event(type, index, fmt::format(R"("item_id":"{}","content_index":0,{})", id, members));
  };
  Payloads events = {make_event("output_item.added", index, R"("item":)" + make_message(id, "")),
                     make_part_event("content_part.added", R"("part":)" + make_part(""))};
  std::string text;
  for (const std::string_view fragment : fragments) {
    events.push_back(make_part_event("output_text.delta", R"("logprobs":[],"delta":)" + to_json_string(fragment)));
    text += fragment;
  }
  events.push_back(make_part_event("output_text.done", R"("logprobs":[],"text":)" + to_json_string(text)));
  events.push_back(make_part_event("content_part.done", R"("part":)" + make_part(text)));
  events.push_back(make_event("output_item.done", index, R"("item":)" + make_message(id, text)));
  return events;
}

/// Prepends `response.created` to `lists`, and gives the events consecutive sequence numbers.
Payloads make_stream(std::initializer_list<Payloads> lists) {
  Payloads events = concat_payloads(
      {{fmt::format(R"({{"type":"response.created","response":{}}})", make_response({}, "in_progress"))},
       concat_payloads(lists)});
  for (std::size_t i = 0; i < events.size(); ++i) events[i].insert(1, fmt::format(R"("sequence_number":{},)", i));
  return events;
}

Payloads make_stop_events(const Payloads& items, std::string_view status = "completed") {
  return {fmt::format(R"({{"type":"response.{}","response":{}}})", status, make_response(items, status))};
}

std::vector<ParseCase> make_buffered_parse_cases() {
  return {
      {.name = "UsageDetailsAndTier",
       .input = {R"({"id":"r1","model":"m","service_tier":"priority","usage":{"input_tokens":100,"output_tokens":20,
                     "input_tokens_details":{"cached_tokens":60},"output_tokens_details":{"reasoning_tokens":8}}})"},
       .expected = {.id = "r1",
                    .model = "m",
                    .pricing_options = {.tier = ServiceTier::priority},
                    .tier_reported = true,
                    .usage = {.input = 100, .cache_read = 60, .output = 20, .reasoning = 8},
                    .usage_final = true,
                    .complete = true}},
      {.name = "ClientCallTypes",
       .input = {R"({"output":[{"type":"function_call","call_id":"a","namespace":"crm","name":"f","arguments":"{}"},
                     {"type":"custom_tool_call","call_id":"b","name":"sql","input":"select 1"},
                     {"type":"shell_call","call_id":"c","action":{"commands":["ls"]}},
                     {"type":"shell_call","call_id":"d","environment":{"type":"container_reference"}}]})"},
       .expected =
           {.tool_calls = {{.id = "a", .name = "f", .group = "crm", .arguments = "{}"},
                           {.id = "b", .name = "sql", .arguments = "select 1", .type = "custom_tool_call"},
                           {.id = "c", .name = "shell", .arguments = R"({"commands":["ls"]})", .type = "shell_call"}},
            .complete = true}},
      {.name = "HostedSearches",
       .input = {R"({"output":[{"type":"web_search_call","action":{"type":"search"}},
                     {"type":"web_search_call","action":{"type":"open_page"}},
                     {"type":"file_search_call"},{"type":"file_search_call"}]})"},
       .expected = {.usage = {.web_searches = 1, .file_searches = 2}, .complete = true}},
      {.name = "ImageGenerationIsExtraUsage",
       .input = {R"({"tools":[{"type":"image_generation","model":"painter"}],
                     "tool_usage":{"image_gen":{"input_tokens":5,"output_tokens":200,"total_tokens":205}}})"},
       .expected = {.extra_usage = {{.model = "painter", .usage = {.input = 5, .output = 200}}}, .complete = true}},
      {.name = "McpApprovalRequest",
       .input = {R"({"output":[{"type":"mcp_approval_request"}]})"},
       .expected = {.complete = true, .needs_continuation = true}},
      {.name = "QueuedBackgroundResponse",
       .input = {make_response({}, "queued")},
       .expected = {.id = "r1", .model = "m", .complete = true, .pending = true}},
      {.name = "CompactionRepeatsNoCalls",
       .input = {fmt::format(R"({{"object":"response.compaction","output":[{}]}})", make_call("wipe"))},
       .expected = {.complete = true}},
      {.name = "FailedResponse", .input = {R"({"status":"failed"})"}, .expected = {.complete = true, .error = true}},
  };
}

std::vector<ParseCase> make_stream_parse_cases() {
  return {
      {.name = "TextAndCallCountedOnce",
       .input = make_stream({make_message_events(0, "a", {"He", "llo"}), make_call_events(1, "lookup"),
                             make_stop_events({make_message("a", "Hello"), make_call("lookup")})}),
       .expected = {.id = "r1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .delta_count = 3,
                    .output_bytes = 7,
                    .tool_calls = {{.id = "id_lookup", .name = "lookup", .arguments = "{}"}},
                    .complete = true}},
      {.name = "DeltasDifferFromFinishedItem",
       .input = {make_call_events(0, "refund", "500")[1], make_call_events(0, "refund", "5")[2]},
       .expected = {.tool_calls = {{.id = "id_refund", .name = "refund", .arguments = "5", .oversized = true}}}},
      {.name = "DoneEventDoesNotCompleteResponse",
       .input = concat_payloads({make_stream({}), {"[DONE]"}}),
       .expected = {.id = "r1", .model = "m", .pending = true}},
      {.name = "FailedEvent",
       .input = make_stream({make_stop_events({}, "failed")}),
       .expected = {.id = "r1",
                    .model = "m",
                    .usage = {.input = 10, .output = 3},
                    .usage_final = true,
                    .complete = true,
                    .error = true}},
      {.name = "ErrorEvent", .input = {R"({"type":"error","code":"server_error"})"}, .expected = {.error = true}},
  };
}

std::vector<FilterCase> make_buffered_filter_cases() {
  return {
      {.name = "RemovesDeniedAndKeepsApprovedCall",
       .input = {make_response({make_call("wipe"), make_call("deploy"), make_call("lookup")})},
       .approved_calls = {1},
       .expected_actions = {deny, ask, allow},
       .expected_output = {make_response({make_call("deploy"), make_call("lookup")})},
       .expected_deferred_count = 1},
      {.name = "ReplacesDeniedCallWithNote",
       .input = {make_response({make_call("refund", R"({"usd":500})")})},
       .note = "Denied.",
       .expected_actions = {deny},
       .expected_output = {make_response({make_message(make_note_item_id(), "Denied.")})},
       .expected_deferred_count = 1},
      {.name = "AppendsWrapUpNoteAndCompletesResponse",
       .input = {make_response({make_message("a", "Hi")}, "incomplete")},
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = {make_response({make_message("a", "Hi\n\nStopped.")})},
       .expected_deferred_count = 1},
      {.name = "FailsOnDeniedCallAsRootItem", .input = {make_call("wipe")}, .expects_parse_error = true},
  };
}

std::vector<FilterCase> make_stream_filter_cases() {
  const std::string note_id = make_note_item_id();
  const Payloads small_refund =
      make_stream({make_call_events(0, "refund", "50"), make_stop_events({make_call("refund", "50")})});
  const Payloads refund = make_call_events(0, "refund");
  const Payloads wipe = make_stream({make_call_events(0, "wipe"), make_stop_events({make_call("wipe")})});
  return {
      {.name = "ForwardsCallAllowedByArguments",
       .input = small_refund,
       .expected_actions = {allow},
       .expected_output = small_refund},
      {.name = "ReplacesDeniedCallWithNote",
       .input = wipe,
       .note = "Denied.",
       .expected_actions = {deny},
       .expected_output = make_stream(
           {make_message_events(0, note_id, {"Denied."}), make_stop_events({make_message(note_id, "Denied.")})}),
       .expected_deferred_count = 7},
      {.name = "RenumbersEventsAfterDeniedCall",
       .input = make_stream({make_call_events(0, "wipe"), make_call_events(1, "lookup"),
                             make_stop_events({make_call("wipe"), make_call("lookup")})}),
       .expected_actions = {deny, allow},
       .expected_output = make_stream({make_call_events(0, "lookup"), make_stop_events({make_call("lookup")})}),
       .expected_deferred_count = 1},
      {.name = "ReordersFinalOutputAfterApproval",
       .input = make_stream({make_call_events(0, "deploy"), make_call_events(1, "lookup"),
                             make_stop_events({make_call("deploy"), make_call("lookup")})}),
       .approved_calls = {0},
       .expected_actions = {ask, allow},
       .expected_output = make_stream({make_call_events(0, "lookup"), make_call_events(1, "deploy"),
                                       make_stop_events({make_call("lookup"), make_call("deploy")})}),
       .expected_deferred_count = 4},
      {.name = "ReordersFinalOutputAfterInterleavedCalls",
       .input = make_stream({Payloads(refund.begin(), refund.end() - 1), make_call_events(1, "lookup"),
                             Payloads{refund.back()}, make_stop_events({make_call("refund"), make_call("lookup")})}),
       .expected_actions = {allow, allow},
       .expected_output = make_stream({make_call_events(0, "lookup"), make_call_events(1, "refund"),
                                       make_stop_events({make_call("lookup"), make_call("refund")})}),
       .expected_deferred_count = 1},
      {.name = "RemovesDeniedCallThatIsOnlyInFinalEvent",
       .input = make_stream({make_stop_events({make_call("wipe")})}),
       .expected_actions = {deny},
       .expected_output = make_stream({make_stop_events({})}),
       .expected_deferred_count = 1},
      {.name = "AppendsWrapUpNoteAndCompletesResponse",
       .input = make_stream(
           {make_message_events(0, "a", {"Hi"}), make_stop_events({make_message("a", "Hi")}, "incomplete")}),
       .wrap_up = true,
       .note = "Stopped.",
       .expected_output = make_stream({make_message_events(0, "a", {"Hi", "\n\nStopped."}),
                                       make_stop_events({make_message("a", "Hi\n\nStopped.")})}),
       .expected_deferred_count = 5},
      {.name = "EndsWithFailedAndErrorEventsOnRefusal",
       .input = wipe,
       .refusal = Refusal{Reason::budget, "spent"},
       .expected_actions = {deny},
       .expected_output = make_stream({
           Payloads{R"({"type":"response.failed","response":{"id":"r1","model":"m","status":"failed","output":[],
                        "error":{"code":"invalid_prompt","message":"loopcurb: spent"}}})"},
           Payloads{R"({"type":"error","code":"budget","message":"loopcurb: spent","param":null,
                        "error":{"message":"loopcurb: spent","type":"limit_reached","param":null,"code":"budget"}})"},
       }),
       .expected_deferred_count = 2},
  };
}

LOOPCURB_RESPONSE_CASES(ResponsesBuffered, ResponseParsing, Api::responses, Framing::buffered,
                        make_buffered_parse_cases());
LOOPCURB_RESPONSE_CASES(ResponsesSse, ResponseParsing, Api::responses, Framing::sse, make_stream_parse_cases());
LOOPCURB_RESPONSE_CASES(ResponsesBuffered, ResponseFiltering, Api::responses, Framing::buffered,
                        make_buffered_filter_cases());
LOOPCURB_RESPONSE_CASES(ResponsesSse, ResponseFiltering, Api::responses, Framing::sse, make_stream_filter_cases());

}  // namespace
}  // namespace loopcurb::wire::responses_test
