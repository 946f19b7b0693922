#include "cost_upper_bound.hpp"

#include <algorithm>
#include <utility>

namespace loopcurb::policy {
namespace {

/// Text rarely has fewer than three bytes per token, and typically has about four.
constexpr std::int64_t kMinBytesPerToken = 3;
constexpr std::int64_t kTypicalBytesPerToken = 4;
/// Tokens that providers add to a prompt, mainly their instructions for tool use.
constexpr std::int64_t kPromptOverheadTokens = 600;
constexpr std::int64_t kHostedToolTokens = 2000;
constexpr std::int64_t kStepOverheadTokens = 100;
constexpr std::int64_t kReservedSearchCount = 5;

}  // namespace

PricingOptions get_pricing_options(const AdmissionRequest& request) {
  PricingOptions pricing_options = request.info.pricing_options;
  pricing_options.regional = pricing_options.regional || request.is_regional_host;
  return pricing_options;
}

CostUpperBound::CostUpperBound(const AdmissionRequest& request, const StepSummary* last_step,
                               std::int64_t history_tokens, Time now)
    : request_(request), now_(now) {
  const RequestInfo& call = request.info;
  if (last_step != nullptr && last_step->input_tokens > 0 && call.history_id.empty()) {
    // The reported count of `last_step` is exact, so only the appended content is estimated. It includes reasoning that
    // the history contains by reference.
    const std::int64_t added_bytes = std::max<std::int64_t>(0, call.text_bytes - last_step->text_bytes);
    const std::int64_t added_media_tokens = std::max<std::int64_t>(0, call.media_tokens - last_step->media_tokens);
    input_ = last_step->input_tokens + (call.may_reason ? last_step->output_tokens : 0) +
             added_bytes / kMinBytesPerToken + added_media_tokens + kStepOverheadTokens;
    expected_input_ = last_step->input_tokens + added_bytes / kTypicalBytesPerToken + added_media_tokens;
    return;
  }
  const std::int64_t overhead =
      call.has_prompt_overhead ? kPromptOverheadTokens + kHostedToolTokens * std::ssize(call.hosted_tools) : 0;
  input_ = history_tokens + call.text_bytes / kMinBytesPerToken + call.media_tokens + overhead;
  expected_input_ = history_tokens + call.text_bytes / kTypicalBytesPerToken + call.media_tokens;
}

void CostUpperBound::add_input_bytes(std::size_t added_bytes) {
  input_ += static_cast<std::int64_t>(added_bytes) / kMinBytesPerToken;
  cached_cap_ = -1;
}

std::int64_t CostUpperBound::get_default_cap() const {
  return request_.info.output_cap.value_or(request_.model->get_max_output());
}

Usage CostUpperBound::compute_usage(std::int64_t input, std::int64_t cap) const {
  const RequestInfo& call = request_.info;
  Usage max_usage{
      .input = input, .input_audio = call.audio_tokens, .output = std::min(cap * call.choice_count, kMaxAmount / 1000)};
  if (call.audio_output) max_usage.output_audio = max_usage.output;
  if (call.capabilities.generates_images) max_usage.output_image = max_usage.output;
  for (const std::string& tool : call.hosted_tools) {
    if (tool.starts_with("web_search") || tool.starts_with("google_search"))
      max_usage.web_searches = kReservedSearchCount;
    if (tool == "file_search") max_usage.file_searches = kReservedSearchCount;
  }
  return max_usage;
}

Usage CostUpperBound::compute_usage(std::int64_t cap) const {
  Usage max_usage = compute_usage(input_, cap);
  for (const OtherModel& other : request_.info.other_models)
    max_usage += compute_usage(input_, other.output_cap.value_or(cap));
  return max_usage;
}

/// Assumes that all input may be written to the cache, which can cost more than uncached input.
NanoUsd CostUpperBound::compute_max_cost(const Model& model, Usage usage) const {
  const RequestInfo& call = request_.info;
  PricingOptions pricing_options = get_pricing_options(request_);
  if (pricing_options.tier == ServiceTier::flex) pricing_options.tier = ServiceTier::standard;
  const NanoUsd uncached_cost = model.compute_cost(usage, pricing_options, now_);
  usage.cache_write = usage.input - usage.input_audio;
  if (call.long_cache_lifetime)
    (call.max_cache_lifetime > std::chrono::hours(1) ? usage.cache_write_12h : usage.cache_write_1h) =
        usage.cache_write;
  return std::max(uncached_cost, model.compute_cost(usage, pricing_options, now_));
}

NanoUsd CostUpperBound::compute_cost(std::int64_t cap) const {
  if (std::exchange(cached_cap_, cap) != cap) cached_cost_ = compute_cost(input_, cap);
  return cached_cost_;
}

NanoUsd CostUpperBound::compute_cost(std::int64_t input, std::int64_t cap) const {
  NanoUsd max_cost = compute_max_cost(*request_.model, compute_usage(input, cap));
  for (const OtherModel& other : request_.info.other_models) {
    const auto model = request_.config->prices->find_model(request_.upstream->provider, other.model);
    max_cost =
        std::min(max_cost + compute_max_cost(*model, compute_usage(input, other.output_cap.value_or(cap))), kMaxAmount);
  }
  return max_cost;
}

}  // namespace loopcurb::policy
