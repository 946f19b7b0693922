#pragma once

#include <cstdint>
#include <vector>

#include "runs/run.hpp"

namespace loopcurb::policy {

/// Upper bounds on a call's usage and cost, as functions of its output cap.
class CostUpperBound {
 public:
  /// `last_step` is the agent's previous step if this call's prompt extends it, and otherwise null.
  CostUpperBound(const AdmissionRequest& request, const StepSummary* last_step, std::int64_t history_tokens, Time now);

  /// Accounts for text that loopcurb injects.
  void add_input_bytes(std::size_t added_bytes);

  std::int64_t get_input() const { return input_; }
  std::int64_t get_expected_input() const { return expected_input_; }
  /// Returns the output cap that applies if loopcurb sets none.
  std::int64_t get_default_cap() const;

  Usage compute_usage(std::int64_t cap) const;
  NanoUsd compute_cost(std::int64_t cap) const;
  NanoUsd compute_cost(std::int64_t input, std::int64_t cap) const;

 private:
  Usage compute_usage(std::int64_t input, std::int64_t cap) const;
  NanoUsd compute_max_cost(const Model& model, Usage usage) const;

  const AdmissionRequest& request_;
  Time now_;
  std::int64_t input_ = 0;
  std::int64_t expected_input_ = 0;
  mutable std::int64_t cached_cap_ = -1;  // the cap for which `cached_cost_` is valid
  mutable NanoUsd cached_cost_ = 0;
};

PricingOptions get_pricing_options(const AdmissionRequest& request);

}  // namespace loopcurb::policy
