#include "traffic.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <iterator>
#include <stdexcept>
#include <utility>

namespace loopcurb::bench {
namespace {

constexpr int kRunSteps = 20;
constexpr std::size_t kMaxResultBytes = 500'000;
constexpr std::string_view kBodySuffix = "]}";

constexpr std::string_view kInstructions =
    R"(You maintain the billing service. Read the code before you change it, keep each change small, and run the )"
    R"(tests.\nThe refund limit is 250 EUR, and the case owner is the payments desk.)";
constexpr std::string_view kToolFields = R"("name":"read_file","description":"Reads a file of the repository.")";
constexpr std::string_view kToolSchema =
    R"({"type":"object","properties":{"path":{"type":"string"},"lines":{"type":"integer"}},"required":["path"]})";

/// Format strings for the parts of a request in one API format.
struct RequestTemplate {
  std::string_view path;
  std::string_view streamed_path;
  std::string_view prefix;  // everything before the first user message
  std::string_view stream_field;
  std::string_view user_message;
  std::string_view assistant_message;
  std::string_view tool_use;  // a tool call and its result
};

constexpr auto kRequestTemplates = std::to_array<RequestTemplate>({
    {.path = "/v1/chat/completions",
     .streamed_path = "/v1/chat/completions",
     .prefix = R"({{"model":"gpt-6.2-sol",{stream}"tools":[{{"type":"function","function":{{{tool},)"
               R"("parameters":{schema}}}}}],"messages":[{{"role":"system","content":"{system}"}},)",
     .stream_field = R"("stream":true,)",
     .user_message = R"({{"role":"user","content":"{}"}})",
     .assistant_message = R"(,{"role":"assistant","content":"That is done."},)",
     .tool_use = R"(,{{"role":"assistant","content":null,"tool_calls":[{{"id":"{0}","type":"function","function":)"
                 R"({{"name":"read_file","arguments":"{{\"path\":\"src/{0}.py\"}}"}}}}]}},)"
                 R"({{"role":"tool","tool_call_id":"{0}","content":"{1}"}})"},
    {.path = "/v1/responses",
     .streamed_path = "/v1/responses",
     .prefix = R"({{"model":"gpt-6.2-sol",{stream}"instructions":"{system}","tools":[{{"type":"function",{tool},)"
               R"("parameters":{schema}}}],"input":[)",
     .stream_field = R"("stream":true,)",
     .user_message = R"({{"role":"user","content":"{}"}})",
     .assistant_message = R"(,{"role":"assistant","content":"That is done."},)",
     .tool_use = R"(,{{"type":"function_call","call_id":"{0}","name":"read_file",)"
                 R"("arguments":"{{\"path\":\"src/{0}.py\"}}"}},)"
                 R"({{"type":"function_call_output","call_id":"{0}","output":"{1}"}})"},
    {.path = "/v1/messages",
     .streamed_path = "/v1/messages",
     .prefix = R"({{"model":"claude-sonnet-5-6",{stream}"max_tokens":4096,"system":"{system}","tools":[{{{tool},)"
               R"("input_schema":{schema}}}],"messages":[)",
     .stream_field = R"("stream":true,)",
     .user_message = R"({{"role":"user","content":"{}"}})",
     .assistant_message = R"(,{"role":"assistant","content":"That is done."},)",
     .tool_use = R"(,{{"role":"assistant","content":[{{"type":"tool_use","id":"{0}","name":"read_file",)"
                 R"("input":{{"path":"src/{0}.py"}}}}]}},)"
                 R"({{"role":"user","content":[{{"type":"tool_result","tool_use_id":"{0}","content":"{1}"}}]}})"},
    {.path = "/v1beta/models/gemini-3.8-flash:generateContent",
     .streamed_path = "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
     .prefix = R"({{"systemInstruction":{{"parts":[{{"text":"{system}"}}]}},"tools":[{{"functionDeclarations":)"
               R"([{{{tool},"parametersJsonSchema":{schema}}}]}}],"contents":[)",
     .stream_field = "",
     .user_message = R"({{"role":"user","parts":[{{"text":"{}"}}]}})",
     .assistant_message = R"(,{"role":"model","parts":[{"text":"That is done."}]},)",
     .tool_use = R"(,{{"role":"model","parts":[{{"functionCall":{{"id":"{0}","name":"read_file",)"
                 R"("args":{{"path":"src/{0}.py"}}}}}}]}},{{"role":"user","parts":[{{"functionResponse":)"
                 R"({{"id":"{0}","name":"read_file","response":{{"output":"{1}"}}}}}}]}})"},
});

const RequestTemplate& get_request_template(sim::Format format) {
  return kRequestTemplates.at(std::to_underlying(format));
}

/// Returns JSON-escaped sample tool output: code, logs, JSON, paths and prose in several scripts.
std::string make_corpus() {
  constexpr auto kLines = std::to_array<std::string_view>({
      R"(def load_{0}(self, {1}: str, limit: int = {2}) -> list[dict]:)",
      R"(    \"\"\"Returns the {0} of each {1}, newest first.\"\"\")",
      R"(    if not self.{0}.get(\"{1}\"): raise ValueError(f\"no {0} in {{{1}!r}}\"))",
      R"(\tfor (auto& {0} : {1}s) total += {0}.amount * {2};)",
      R"(    return [row for row in self.{1}_table if row.{0}_id > {2}])",
      R"(2027-01-02T17:00:00Z INFO worker-{2} finished the {0} for this {1} without errors)",
      R"({{\"{0}\": {2}, \"{1}\": [\"open\", \"paid\"], \"note\": null}})",
      R"(C:\\Users\\build\\{0}\\{1}.ts({2},7): error TS2322: Type 'string' is not assignable to type 'number'.)",
      R"(The {0} is checked against the {1} before anything is written, so a retry after {2} ms is safe.)",
      R"(Each {1} keeps its own {0}, and the nightly job compares both with the figures that the bank has sent.)",
      R"(# Größe der {0} prüfen – {2} € für {1}; 請求書を確認してください ✅)",
      R"(\u001b[32mPASS\u001b[0m tests/{0}/test_{1}.py ({2} ms) caf\u00e9 \ud83d\ude80)",
  });
  constexpr auto kNouns = std::to_array<std::string_view>(
      {"invoice", "customer", "payment", "account", "refund", "order", "balance", "receipt", "tax", "subscription"});
  std::mt19937_64 random(1);
  const auto pick_random = [&](const auto& choices) { return choices.at(random() % choices.size()); };
  std::string text;
  while (text.size() < 16 * kMaxResultBytes) {
    text += fmt::format(fmt::runtime(pick_random(kLines)), pick_random(kNouns), pick_random(kNouns), random() % 10'000);
    text += R"(\n)";
  }
  return text;
}

std::string_view get_call_id_prefix(sim::Format format) {
  return format == sim::Format::anthropic ? "toolu_" : "call_";
}

std::string_view find_call_id(std::string_view response, std::string_view prefix) {
  for (std::size_t position = response.find(prefix); position != std::string_view::npos;
       position = response.find(prefix, position + 1)) {
    const std::string_view id = response.substr(position, response.find('"', position) - position);
    if (id.size() > prefix.size() && std::isxdigit(id[prefix.size()]) != 0) return id;
  }
  throw std::runtime_error(fmt::format("the response has no tool call id: {}", response));
}

Headers make_headers(const Workload& workload, int client_index, std::string_view response_kind) {
  Headers headers = workload.headers;
  if (workload.use_sessions) headers.add("X-Loopcurb-Session", make_session_id(client_index));
  headers.add("Content-Type", "application/json");
  headers.add("Accept", "application/json");
  headers.add("User-Agent", "loopcurb-bench");
  if (workload.format == sim::Format::anthropic) {
    headers.add("x-api-key", kTeamKey);
    headers.add("anthropic-version", "2023-06-01");
  } else if (workload.format == sim::Format::gemini) {
    headers.add("x-goog-api-key", kTeamKey);
  } else {
    headers.add("Authorization", fmt::format("Bearer {}", kTeamKey));
  }
  const int event_count = workload.event_count > 0 ? workload.event_count : 20;
  headers.add("X-Sim", fmt::format("{} events={} pace={} {}", response_kind, event_count, workload.event_interval_ms,
                                   workload.directives));
  return headers;
}

std::uint64_t generate_serial() {
  static std::atomic<std::uint64_t> serial = 0;
  return ++serial;
}

}  // namespace

std::string make_session_id(int client_index) { return fmt::format("case-{}", client_index); }

sim::ResponsePlan plan_response(const sim::Request& request) {
  sim::ResponsePlan plan = sim::follow_directives(request);
  if (request.headers.get("x-sim").starts_with("use_tool")) {
    plan.tool_calls = {{"read_file", fmt::format(R"({{"path":"src/billing/{}.py","lines":200}})", generate_serial())}};
  }
  return plan;
}

Conversation::Conversation(Workload workload, int client_index)
    : workload_(std::move(workload)),
      step_headers_(make_headers(workload_, client_index, "use_tool")),
      final_headers_(make_headers(workload_, client_index, "answer")),
      random_(generate_serial()) {
  begin_run();
}

std::string_view Conversation::get_path() const {
  const RequestTemplate& request_template = get_request_template(workload_.format);
  return workload_.event_count > 0 ? request_template.streamed_path : request_template.path;
}

bool Conversation::is_last_step() const { return !workload_.growing || step_ == kRunSteps; }

void Conversation::advance(std::string_view response) {
  if (is_last_step()) {
    begin_run();
    return;
  }
  ++step_;
  body_.resize(body_.size() - kBodySuffix.size());
  add_tool_use(find_call_id(response, get_call_id_prefix(workload_.format)), workload_.request_bytes / 100);
  body_ += kBodySuffix;
}

void Conversation::begin_run() {
  const RequestTemplate& request_template = get_request_template(workload_.format);
  const auto add_user_message = [&] {
    const std::string text = fmt::format(R"(Case {:x}: why does this fail?\n{})", random_(), sample_text(400));
    body_ += fmt::format(fmt::runtime(request_template.user_message), text);
  };
  step_ = 1;
  body_.clear();
  body_ += fmt::format(fmt::runtime(request_template.prefix), fmt::arg("system", kInstructions),
                       fmt::arg("tool", kToolFields), fmt::arg("schema", kToolSchema),
                       fmt::arg("stream", workload_.event_count > 0 ? request_template.stream_field : ""));
  add_user_message();

  // Pad the body to `size` with an earlier turn.
  const std::size_t size = workload_.growing ? workload_.request_bytes / 100 * 88 : workload_.request_bytes;
  if (size > 2 * body_.size()) {
    const std::size_t max_result_bytes = std::clamp<std::size_t>(size / 30, 200, kMaxResultBytes);
    while (body_.size() + max_result_bytes / 2 < size) {
      add_tool_use(fmt::format("{}{:024x}", get_call_id_prefix(workload_.format), random_()),
                   random_() % max_result_bytes);
    }
    body_ += request_template.assistant_message;
    add_user_message();
  }
  body_ += kBodySuffix;
}

void Conversation::add_tool_use(std::string_view call_id, std::size_t result_bytes) {
  fmt::format_to(std::back_inserter(body_), fmt::runtime(get_request_template(workload_.format).tool_use), call_id,
                 sample_text(result_bytes));
}

std::string_view Conversation::sample_text(std::size_t bytes) {
  static const std::string corpus = make_corpus();
  // Cutting at a space splits neither an escape sequence nor a UTF-8 character.
  const std::size_t start = corpus.find(' ', random_() % (corpus.size() - 2 * kMaxResultBytes));
  return std::string_view(corpus).substr(start, corpus.find(' ', start + bytes) - start);
}

}  // namespace loopcurb::bench
