#pragma once

#include "loopcurb/core/call_record.hpp"

namespace loopcurb::telemetry {

inline CallRecord make_sample_call() {
  return {.id = 1,
          .time = Time(std::chrono::seconds(1'800'000'000)),
          .team = "support",
          .agent = "triage",
          .user = "user-17",
          .session = "session-1",
          .run = "run-1",
          .step = 1,
          .kind = CallKind::step,
          .upstream = "openai",
          .model = "gpt",
          .status = 200,
          .usage = {.input = 1000, .cache_read = 600, .cache_write = 100, .output = 50},
          .cost = kNanoUsdPerUsd / 10,
          .duration = std::chrono::seconds(2),
          .names_configured = true,
          .model_listed = true,
          .provider = "openai",
          .operation = "chat"};
}

inline RunSummary make_sample_run() {
  return {.id = "run-1",
          .team = "support",
          .agent = "triage",
          .started = make_sample_call().time,
          .last_seen = make_sample_call().time + std::chrono::seconds(20),
          .steps = 12,
          .tool_calls = 11,
          .tokens = 15'400,
          .cost = 61'200'000,
          .last_tool = "search",
          .outcome = {RunState::limited, Reason::max_steps}};
}

}  // namespace loopcurb::telemetry
