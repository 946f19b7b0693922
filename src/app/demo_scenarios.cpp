#include "demo_scenarios.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "loopcurb/core/hash.hpp"
#include "loopcurb/net/client.hpp"

namespace loopcurb::app::demo {
namespace {

using sim::Agent;
using sim::AgentOptions;
using sim::Format;
using sim::Turn;

constexpr std::string_view kTeamsYaml = R"(
teams:
  support:
    budgets: [{usd: 50, per: day}, {tokens: 500000000, per: month}]
    tools:
      rules:
        - {match: "delete_*", action: deny}
        - {match: refund, args: {"/amount": {above: 100}}, action: ask}
    agents:
      triage: {run: {max_steps: 12}}
      orders: {}
      cleanup: {}
      billing: {tools: {approval: {wait: 0s}}}
      refunds: {tools: {approval: {wait: 10m}}}
      cases: {}
  research:
    budgets: [{usd: 400, per: month}]
    agents:
      analyst: {context: {max_tool_result_bytes: 3500}}
      planner: {}
      lead: {}
      crawler: {run: {max_steps: 100}}
  trial:
    budgets: [{usd: 0.10, per: day}]
  platform:
    agents:
      deploys: {run: {loops: {repeats: 4, action: stop}}}
      batch: {rate: {concurrent_calls: 2}}
      reports: {}
      chat: {}
      in-house: {}
      canary: {mode: observe, run: {max_steps: 3}}
)";

std::string repeat_text(std::string_view phrase, std::size_t token_count) {
  std::string text;
  while (text.size() < 4 * token_count) text += phrase;
  return text;
}

sim::Tool make_tool(std::string name, std::size_t result_tokens) {
  return {std::move(name), [result_tokens](const sim::ToolCall& call) {
            return call.arguments + repeat_text(" One more line of the result.", result_tokens);
          }};
}

std::int64_t sum_calls(const ScenarioResult& result, auto projection) {
  std::int64_t sum = 0;
  for (const CallRecord& call : result.calls) sum += std::invoke(projection, call);
  return sum;
}

std::string format_demo_cost(NanoUsd amount) { return fmt::format("${:.4f}", to_usd(amount)); }

std::string format_final_message(const ScenarioResult& result) {
  std::string text = result.turn.stop_reason == sim::StopReason::end ? result.turn.text : result.turn.error;
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == '\n' && b == '\n'; }).begin(), text.end());
  std::ranges::replace(text, '\n', ' ');
  return fmt::format("The agent received: \"{}\"", text);
}

/// Runs an agent that has only `tool`, with `prompt` as the user message.
Turn run_with_tool(AgentOptions options, std::string tool, std::string_view prompt) {
  options.tools = {make_tool(std::move(tool), 300)};
  return Agent(std::move(options)).run_turn(prompt);
}

Turn run_long_prompt_agent(AgentOptions options) {
  options.system = repeat_text("Weigh each source before you cite it. ", 4000);
  options.tools = {make_tool("read_paper", 1000)};
  return Agent(std::move(options)).run_turn("steps=9");
}

Turn run_timestamped_prompt_agent(AgentOptions options) {
  Agent agent(std::move(options));
  const auto update_system_prompt = [&agent](const sim::ToolCall& /*call*/) {
    agent.get_options().system = fmt::format("It is now {}. {}", get_system_time().time_since_epoch().count(),
                                             repeat_text("Plan the week ahead. ", 4000));
    return std::string("Free.");
  };
  update_system_prompt({});
  agent.get_options().tools = {{"read_calendar", update_system_prompt}};
  return agent.run_turn("steps=4");
}

Turn run_looping_agent(AgentOptions options) {
  return run_with_tool(std::move(options), "deploy_status", "forever same");
}

Turn run_delegating_agent(AgentOptions options) {
  const std::string run = "lead-" + generate_random_hex(4);
  const auto run_subagent = [subagent_options = options, run](const sim::ToolCall& /*call*/) mutable {
    subagent_options.headers = {{"X-Loopcurb-Parent-Run", run}, {"X-Loopcurb-Run", "helper-" + generate_random_hex(4)}};
    return run_with_tool(subagent_options, "search", "steps=3").text;
  };
  options.headers.add("X-Loopcurb-Run", run);
  options.tools = {{"ask_helper", run_subagent}};
  return Agent(std::move(options)).run_turn("steps=2");
}

Turn run_request_burst(AgentOptions options) {
  std::vector<Agent> agents;
  std::generate_n(std::back_inserter(agents), 4, [&] { return Agent(options); });
  return sim::run_turns_concurrently(agents, "steps=1 delay=100").back();
}

Turn run_compacting_agent(AgentOptions options) {
  const std::string session = "case-" + generate_random_hex(4);
  if (const auto origin = net::Origin::make({.url = options.url})) {
    const auto stored =
        net::fetch_blocking(*origin, "PUT", "/t/support/loopcurb/sessions/" + session + "/state", {},
                            R"({"facts": {"refund_limit": {"value": "250 EUR", "source": "billing"}}})");
    if (!stored) return {{.error = stored.error().cause}};
  }
  options.headers.add("X-Loopcurb-Session", session);
  Agent agent(std::move(options));
  const auto read_then_compact = [&agent](const sim::ToolCall& call) {
    if (call.arguments.contains("k3")) agent.compact("The customer wants a refund. steps=2");
    return call.arguments + repeat_text(" A note on the case.", 400);
  };
  agent.get_options().tools = {{"read_case", read_then_compact}};
  return agent.run_turn("The customer wants a refund. The limit is 250 EUR. steps=5");
}

Turn run_unpriced_model_agent(AgentOptions options) {
  options.model = "in-house-7b";
  return run_with_tool(std::move(options), "search", "steps=1");
}

std::string format_tool_run_count(const ScenarioResult& result) {
  return fmt::format("Tools run: {}. {}", result.turn.executed_tool_calls.size(), format_final_message(result));
}

constexpr std::array kScenarios{
    Scenario{"A runaway agent is stopped at its step limit", "support", "triage", Format::anthropic,
             [](AgentOptions options) { return run_with_tool(std::move(options), "search_tickets", "forever"); },
             format_final_message},
    Scenario{"An agent within its limits passes through unchanged", "support", "orders", Format::chat,
             [](AgentOptions options) { return run_with_tool(std::move(options), "find_order", "steps=3"); },
             format_final_message},
    Scenario{"Cache hints cut the cost of a long loop", "research", "analyst", Format::anthropic, run_long_prompt_agent,
             [](const ScenarioResult& result) {
               const NanoUsd saved = sum_calls(result, &CallRecord::cache_savings);
               return fmt::format("Caching saved {} of {}.", format_demo_cost(saved),
                                  format_demo_cost(saved + sum_calls(result, &CallRecord::cost)));
             }},
    Scenario{"A timestamp in the system prompt breaks the cache", "research", "planner", Format::anthropic,
             run_timestamped_prompt_agent,
             [](const ScenarioResult& result) {
               return fmt::format(
                   "The system prompt changed on {} steps, which cost {}.",
                   sum_calls(result,
                             [](const CallRecord& call) { return call.cache_break.cause == CacheCause::system; }),
                   format_demo_cost(sum_calls(result, [](const CallRecord& call) { return call.cache_break.cost; })));
             }},
    Scenario{"Repeated tool calls with identical results are detected as a loop", "platform", "deploys", Format::gemini,
             run_looping_agent, format_tool_run_count},
    Scenario{"Sub-agents' spend rolls up to their run", "research", "lead", Format::responses, run_delegating_agent,
             [](const ScenarioResult& result) {
               return fmt::format("Sub-agents spent {}.",
                                  format_demo_cost(sum_calls(result, [](const CallRecord& call) {
                                    return call.subagent.empty() ? 0 : call.cost;
                                  })));
             }},
    Scenario{"A budget is exhausted", "trial", "writer", Format::chat,
             [](AgentOptions options) {
               options.max_output_tokens = 1000;
               return run_with_tool(std::move(options), "save_draft", "forever tokens=900");
             },
             format_final_message},
    Scenario{"A burst waits in the queue for a rate limit", "platform", "batch", Format::chat, run_request_burst,
             [](const ScenarioResult& result) {
               return fmt::format(
                   "Of {} calls, {} waited and {} were refused.", result.calls.size(),
                   sum_calls(result, [](const CallRecord& call) { return call.queue_time > Duration::zero(); }),
                   sum_calls(result, [](const CallRecord& call) { return call.status != 200; }));
             }},
    Scenario{"A denied tool call never reaches the agent", "support", "cleanup", Format::responses,
             [](AgentOptions options) {
               return run_with_tool(std::move(options), "delete_account", R"(call=delete_account:{"user":"u-17"})");
             },
             format_tool_run_count},
    Scenario{"A large refund waits for approval", "support", "billing", Format::anthropic,
             [](AgentOptions options) {
               return run_with_tool(std::move(options), "refund", R"(call=refund:{"order":"A-1042","amount":250})");
             },
             format_tool_run_count, false},
    Scenario{"Compaction loses a fact", "support", "cases", Format::chat, run_compacting_agent,
             [](const ScenarioResult& result) {
               const auto loss =
                   std::ranges::find_if(result.calls, [](const auto& call) { return !call.lost_facts.empty(); });
               if (loss == result.calls.end()) return std::string("No lost fact was detected.");
               return fmt::format("{} dropped out of the context at step {}.", loss->lost_facts.front(), loss->step);
             }},
    Scenario{"A call to an overloaded provider is retried", "platform", "reports", Format::gemini,
             [](AgentOptions options) { return run_with_tool(std::move(options), "query", "overloaded steps=1"); },
             [](const ScenarioResult& result) {
               return fmt::format("Retries: {}. {}", sum_calls(result, &CallRecord::retries),
                                  format_final_message(result));
             }},
    Scenario{"An interrupted stream is charged an estimate", "platform", "chat", Format::chat,
             [](AgentOptions options) { return run_with_tool(std::move(options), "search", "events=400 cut=200"); },
             [](const ScenarioResult& result) {
               return fmt::format("Estimated calls: {}, at {}.", sum_calls(result, &CallRecord::estimated),
                                  format_demo_cost(sum_calls(result, &CallRecord::cost)));
             }},
    Scenario{"A model with no price is counted in tokens", "platform", "in-house", Format::chat,
             run_unpriced_model_agent,
             [](const ScenarioResult& result) {
               return fmt::format("Unpriced calls: {}.", sum_calls(result, &CallRecord::unpriced));
             }},
    Scenario{"A limit is observed without being enforced", "platform", "canary", Format::responses,
             [](AgentOptions options) { return run_with_tool(std::move(options), "search", "steps=5"); },
             [](const ScenarioResult& result) {
               return fmt::format(
                   "A limit of 3 steps would have changed {} calls.",
                   sum_calls(result, [](const CallRecord& call) { return call.observed != Reason::none; }));
             }},
};

constexpr std::array kInteractiveScenarios{
    Scenario{"Under Runs, stop research/crawler", "research", "crawler", Format::anthropic,
             [](AgentOptions options) { return run_with_tool(std::move(options), "fetch_page", "forever delay=3000"); },
             format_final_message},
    Scenario{"Under Approvals, decide the refund of support/refunds, which is waiting", "support", "refunds",
             Format::chat,
             [](AgentOptions options) {
               return run_with_tool(std::move(options), "refund", R"(call=refund:{"order":"B-2210","amount":480})");
             },
             format_tool_run_count},
};

}  // namespace

Turn Scenario::run_against_proxy(const std::string& proxy_url) const {
  return run_agent({.url = fmt::format("{}/t/{}/a/{}/{}", proxy_url, team, agent, sim::get_upstream_name(format)),
                    .format = format,
                    .stream = true,
                    .system = repeat_text("Be accurate and brief. ", 1500),
                    .headers = {{"X-Loopcurb-User", fmt::format("user-{}", compute_fingerprint(agent) % 5 + 1)}}});
}

std::span<const Scenario> get_scenarios() { return kScenarios; }

std::span<const Scenario> get_interactive_scenarios() { return kInteractiveScenarios; }

std::string_view get_teams_yaml() { return kTeamsYaml; }

sim::Script make_script() {
  return [did_previous_fail = false](const sim::Request& request) mutable {
    sim::ResponsePlan plan = sim::follow_directives(request);
    plan.delay += std::chrono::milliseconds(20);
    if (request.get_user_text().contains("overloaded") && request.count_steps() == 0) {
      did_previous_fail = !did_previous_fail;
      if (did_previous_fail) plan.status = 503;
    }
    return plan;
  };
}

}  // namespace loopcurb::app::demo
