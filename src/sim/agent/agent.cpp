#include "loopcurb/sim/agent.hpp"

#include <algorithm>
#include <latch>
#include <ostream>

#include "agent/transcript.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/net/client.hpp"

namespace loopcurb::sim {

class Agent::Impl {
 public:
  explicit Impl(AgentOptions agent_options)
      : options(std::move(agent_options)),
        origin_(net::Origin::make({.url = options.url, .ca_file = options.ca_file})) {}

  net::Task<> run_turn(std::string_view text, Turn& turn, std::latch& finished) {
    try {
      co_await run_tool_loop(text, turn);
    } catch (const std::exception& error) {
      turn.steps.push_back({.error = error.what()});
    }
    if (!turn.steps.empty()) static_cast<Step&>(turn) = turn.steps.back();
    finished.count_down();
  }

  AgentOptions options;
  std::optional<std::string> summary;

 private:
  net::Task<> run_tool_loop(std::string_view text, Turn& turn) {
    transcript_->add_user_message(text);
    int retries_left = options.max_retries;
    while (std::ssize(turn.steps) < options.max_calls) {
      if (summary) transcript_->compact(*std::exchange(summary, std::nullopt));
      Step& step = turn.steps.emplace_back();
      co_await send_request(step);
      if ((step.status == 429 || step.status >= 500) && retries_left-- > 0) {
        const std::optional<std::int64_t> seconds = parse_integer(step.headers.get("retry-after"));
        const Duration retry_delay = seconds ? std::chrono::seconds(*seconds) : std::chrono::milliseconds(50);
        co_await net::sleep_for(retry_delay);
        continue;
      }
      if (step.stop_reason != StopReason::tools) break;
      retries_left = options.max_retries;
      run_tools(step.tool_calls, turn);
    }
  }

  net::Task<> send_request(Step& step) {
    if (!origin_) {
      step.error = origin_.error();
      co_return;
    }
    const HttpRequest request = transcript_->make_request(options);
    step.request_body = request.body;
    const std::string_view prefix = (*origin_)->get_target();
    const std::string target = std::string(prefix.substr(0, prefix.find_last_not_of('/') + 1)) + request.target;
    const std::array<std::string_view, 1> body{request.body};
    const net::ClientRequest client_request{"POST", target, request.headers, body};

    net::ClientExchange exchange(*origin_);
    const auto send_result = co_await exchange.send(client_request);
    if (!send_result) {
      step.error = send_result.error().cause;
      co_return;
    }
    step.status = exchange.get_status();
    step.headers = exchange.get_headers();
    while (!exchange.is_done()) {
      const auto chunk = co_await exchange.read_some();
      if (!chunk) {
        step.error = chunk.error().cause;
        co_return;
      }
      step.body += *chunk;
    }
    read_response(step);
  }

  void read_response(Step& step) {
    if (step.status != 200) {
      step.stop_reason = StopReason::refused;
      step.error = parse_error_message(step.body);
    } else if (!step.headers.get("content-type")
                    .starts_with(options.stream ? "text/event-stream" : "application/json")) {
      step.error = "the response's Content-Type does not match the request's stream option";
    } else {
      transcript_->read_response(options.stream, step);
    }
  }

  void run_tools(std::span<const ToolCall> calls, Turn& turn) {
    std::vector<std::string> results;
    for (const ToolCall& call : calls) {
      const auto tool = std::ranges::find(options.tools, call.name, &Tool::name);
      if (tool == options.tools.end()) {
        results.push_back("Error: there is no tool named " + call.name);
        continue;
      }
      turn.executed_tool_calls.push_back(call);
      const auto handler = tool->handler;  // copied, because the handler may modify `options.tools`
      results.push_back(handler ? handler(call) : "Result for " + call.arguments);
    }
    transcript_->add_tool_results(calls, results);
  }

  Result<std::shared_ptr<const net::Origin>> origin_;
  std::unique_ptr<Transcript> transcript_ = Transcript::make(options.format);
};

Agent::Agent(AgentOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}
Agent::~Agent() = default;
Agent::Agent(Agent&& other) noexcept = default;
Agent& Agent::operator=(Agent&& other) noexcept = default;

Turn Agent::run_turn(std::string_view text) { return std::move(run_turns_concurrently({this, 1}, text).front()); }

AgentOptions& Agent::get_options() { return impl_->options; }

void Agent::compact(std::string summary) { impl_->summary = std::move(summary); }

std::vector<Turn> run_turns_concurrently(std::span<Agent> agents, std::string_view text) {
  std::vector<Turn> turns(agents.size());
  std::latch finished(std::ssize(agents));
  net::EventLoop loop;
  for (std::size_t i = 0; i < agents.size(); ++i) loop.spawn(agents[i].impl_->run_turn(text, turns[i], finished));
  finished.wait();
  return turns;
}

std::ostream& operator<<(std::ostream& out, StopReason reason) { return out << get_enum_name(reason); }

std::ostream& operator<<(std::ostream& out, const Turn& turn) {
  return out << "stop: " << turn.stop_reason << ", status " << turn.status << " after " << turn.steps.size()
             << " calls\nerror: " << turn.error << "\nlast request: " << truncate_utf8(turn.request_body, 4000)
             << "\nreply:\n"
             << turn.headers.get_lines() << truncate_utf8(turn.body, 8000);
}

}  // namespace loopcurb::sim
