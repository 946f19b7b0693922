#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "loopcurb/core/enum_names.hpp"
#include "loopcurb/core/time.hpp"

namespace loopcurb {

/// Why loopcurb refused, ended or truncated something. Stored by number: append only.
enum class Reason : std::uint8_t {
  none,
  max_steps,
  max_tokens,
  max_usd,
  max_duration,
  subagents,
  loop,
  stopped,
  max_concurrent,
  budget,
  unpriced_model,
  unmetered_endpoint,
  model_not_allowed,
  too_many_tools,
  tool_denied,
  needs_human,
  lost_state,
  rate_limit,
  budget_held,
  bad_request,
  unknown_key,
  unknown_team,
  unknown_agent,
  unknown_upstream,
  too_large,
  websocket,
  upstream_failed,
  store_unavailable,
  upstream_timeout,
  forbidden_origin,
  overloaded,
  max_output_tokens,
  max_tool_result_bytes,
};

constexpr auto get_enum_names(Reason /*tag*/) {
  return std::to_array<std::string_view>({"",
                                          "max_steps",
                                          "max_tokens",
                                          "max_usd",
                                          "max_duration",
                                          "subagents",
                                          "loop",
                                          "stopped",
                                          "max_concurrent",
                                          "budget",
                                          "unpriced_model",
                                          "unmetered_endpoint",
                                          "model_not_allowed",
                                          "too_many_tools",
                                          "tool_denied",
                                          "needs_human",
                                          "lost_state",
                                          "rate_limit",
                                          "budget_held",
                                          "bad_request",
                                          "unknown_key",
                                          "unknown_team",
                                          "unknown_agent",
                                          "unknown_upstream",
                                          "too_large",
                                          "websocket",
                                          "upstream_failed",
                                          "store_unavailable",
                                          "upstream_timeout",
                                          "forbidden_origin",
                                          "overloaded",
                                          "max_output_tokens",
                                          "max_tool_result_bytes"});
}

int get_http_status(Reason reason);

struct Refusal {
  Reason reason = Reason::none;
  /// Names the limit, its owner and its config key. It contains no amounts, because one client retries on "500".
  std::string message{};
  std::string limit{};
  std::string used{};
  std::optional<Time> resets_at{};
  Duration retry_after{};
};

}  // namespace loopcurb
