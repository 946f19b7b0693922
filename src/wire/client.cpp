#include "loopcurb/wire/client.hpp"

#include <algorithm>
#include <utility>

#include "json.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::wire {
namespace {

constexpr std::size_t kMaxIdBytes = 256;

void parse_codex_metadata(std::string_view metadata, RunHeaders& run_headers) {
  json::Document document;
  const json::Value turn = document.parse(metadata).value_or(json::Value());
  run_headers.session = turn["session_id"].get_text();
  run_headers.run = (turn["root_turn_id"] | turn["parent_turn_id"] | turn["turn_id"]).get_text();
  run_headers.compaction = turn["request_kind"].equals("compaction");
  if (const json::Value parent = turn["parent_thread_id"]) {
    run_headers.subagent = turn["thread_id"].get_text();
    run_headers.parent = parent.get_text();
  }
}

void parse_claude_code_headers(const Headers& headers, RunHeaders& run_headers) {
  run_headers.turn = headers.get("x-claude-code-prompt-id");
  run_headers.subagent = headers.get("x-claude-code-agent-id");
  run_headers.parent = headers.get("x-claude-code-parent-agent-id");
  run_headers.compaction = headers.get("x-claude-code-request-class") == "compaction";
}

void parse_opencode_headers(const Headers& headers, RunHeaders& run_headers) {
  run_headers.session = headers.get("x-opencode-session-id");
  if (run_headers.session.empty()) run_headers.session = headers.get("x-session-id");
  if (run_headers.session.empty()) return;
  run_headers.parent = headers.get("x-opencode-parent-session-id");
  if (run_headers.parent.empty()) run_headers.parent = headers.get("x-parent-session-id");
  // A sub-agent has its own session ID, but its calls belong to the parent's session.
  if (!run_headers.parent.empty()) run_headers.subagent = std::exchange(run_headers.session, run_headers.parent);
}

Result<> parse_loopcurb_headers(const Headers& headers, RunHeaders& run_headers) {
  if (const std::string_view session = headers.get("x-loopcurb-session"); !session.empty())
    run_headers.session = session;
  const std::string_view run = headers.get("x-loopcurb-run");
  const std::string_view parent = headers.get("x-loopcurb-parent-run");
  if (!run.empty()) {
    run_headers.run = run;
    run_headers.run_declared = true;
  }
  if (!parent.empty() && parent != run) {
    if (run.empty())
      return std::unexpected(
          "header X-Loopcurb-Parent-Run requires an X-Loopcurb-Run header that identifies the sub-agent");
    run_headers.subagent = run;
    run_headers.run = run_headers.parent = parent;
  }
  if (const std::string_view max_steps = headers.get("x-loopcurb-max-steps"); !max_steps.empty()) {
    run_headers.max_steps = parse_integer(max_steps);
    if (run_headers.max_steps.value_or(0) < 1)
      return std::unexpected("header X-Loopcurb-Max-Steps must be a positive integer");
  }
  return {};
}

}  // namespace

ClientType detect_client(const Headers& headers) {
  if (!headers.get("x-codex-turn-metadata").empty() || headers.get("user-agent").starts_with("codex")) {
    return ClientType::codex;
  }
  return headers.get("x-opencode-session-id").empty() ? ClientType::other : ClientType::opencode;
}

Result<RunHeaders> parse_run_headers(const Headers& headers) {
  RunHeaders run_headers;
  if (const std::string_view metadata = headers.get("x-codex-turn-metadata"); !metadata.empty()) {
    parse_codex_metadata(metadata, run_headers);
  } else if (const std::string_view session = headers.get("x-claude-code-session-id"); !session.empty()) {
    run_headers.session = session;
    parse_claude_code_headers(headers, run_headers);
  } else {
    parse_opencode_headers(headers, run_headers);
  }
  if (auto status = parse_loopcurb_headers(headers, run_headers); !status)
    return std::unexpected(std::move(status.error()));
  if (std::max({run_headers.session.size(), run_headers.run.size(), run_headers.subagent.size()}) > kMaxIdBytes) {
    return std::unexpected("a session, run or sub-agent ID in the request headers exceeds 256 bytes");
  }
  return run_headers;
}

}  // namespace loopcurb::wire
