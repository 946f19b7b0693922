#pragma once

#include "runs/run.hpp"

/// Compares a step's prompt with the previous step's, by fingerprints.
namespace loopcurb::policy {

PrefixChange compare_prompts(const StepSummary& last_step, const RequestInfo& call, Time now);

StepSummary summarize_step(const RequestInfo& call, const Usage& usage, NanoUsd cost, Time now);

}  // namespace loopcurb::policy
