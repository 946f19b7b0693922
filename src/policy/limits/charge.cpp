#include "loopcurb/policy/charge.hpp"

#include <algorithm>

#include "cost_upper_bound.hpp"

namespace loopcurb::policy {
namespace {

/// Above the rate at which models generate reasoning tokens, so that time without output is not undercharged.
constexpr double kHiddenTokensPerSecond = 250;
constexpr std::int64_t kMinHiddenReasoningTokens = 4096;
constexpr std::int64_t kMinUnstreamedTokens = 16384;

std::int64_t estimate_hidden_output(const AdmissionRequest& request, const Hold& hold, const ResponseInfo& response,
                                    const CallTiming& timing) {
  const RequestInfo& call = request.info;
  const auto estimate_tokens = [](Duration time) {
    return static_cast<std::int64_t>(to_seconds(time) * kHiddenTokensPerSecond);
  };
  if (response.delta_count > 0 || response.complete || response.error) {
    return call.may_reason
               ? estimate_tokens(call.stream && response.delta_count > 0 ? timing.time_to_first_output : timing.elapsed)
               : 0;
  }
  if (call.stream) return call.may_reason ? std::max(kMinHiddenReasoningTokens, estimate_tokens(timing.elapsed)) : 0;
  // A provider completes a non-streamed response even after the client disconnects.
  return call.output_cap ? hold.usage.output : std::max(kMinUnstreamedTokens, estimate_tokens(timing.elapsed));
}

Usage estimate_missing_usage(const AdmissionRequest& request, const Hold& hold, const ResponseInfo& response,
                             const CallTiming& timing) {
  Usage usage = response.usage;
  if (usage.input == 0) usage.input = std::min(hold.usage.input, hold.expected_input * 4 / 3 + 1);
  // A non-streamed response has no deltas to count, so its estimate from `output_bytes` is higher.
  const std::int64_t visible_tokens =
      std::max(response.delta_count, (response.output_bytes + 3) / (request.info.stream ? 4 : 2));
  usage.output =
      std::max(usage.output,
               std::min(hold.usage.output, visible_tokens + estimate_hidden_output(request, hold, response, timing)));
  return usage;
}

Usage clear_cache_usage(Usage usage) {
  usage.cache_read = usage.cache_read_audio = usage.cache_read_image = 0;
  usage.cache_write = usage.cache_write_1h = usage.cache_write_12h = 0;
  return usage;
}

/// Prefers `response_model`, which served the call, unless it is unpriced or the config prices only the requested
/// model.
std::shared_ptr<const Model> select_pricing_model(const AdmissionRequest& request,
                                                  const std::shared_ptr<const Model>& response_model) {
  return response_model->is_priced() && (response_model->is_configured() || !request.model->is_configured())
             ? response_model
             : request.model;
}

}  // namespace

Charge compute_charge(const AdmissionRequest& request, const Hold& hold, const ResponseInfo& response,
                      const CallTiming& timing) {
  const auto find_model = [&](const std::string& name) {
    return name.empty() || name == request.info.model
               ? request.model
               : request.config->prices->find_model(request.upstream->provider, name);
  };
  const std::shared_ptr<const Model> response_model = find_model(response.model);
  Charge charge{.model = response.model.empty() ? request.info.model : response.model,
                .model_listed = response_model->is_listed()};
  if (response.error && response.delta_count == 0 && response.usage.get_total_tokens() == 0) return charge;

  charge.estimated = !response.usage_final;
  charge.usage = response.usage_final ? response.usage : estimate_missing_usage(request, hold, response, timing);
  PricingOptions pricing_options = get_pricing_options(request);
  if (response.tier_reported)
    pricing_options = {response.pricing_options.tier, response.pricing_options.fast, pricing_options.regional};
  pricing_options.regional = pricing_options.regional || response.pricing_options.regional;

  const std::shared_ptr<const Model> model = select_pricing_model(request, response_model);
  const auto add_cost = [&](const Model& billed_model, const Usage& usage) {
    const NanoUsd cost = billed_model.compute_cost(usage, pricing_options, timing.held_at);
    charge.cost = std::min(charge.cost + cost, kMaxAmount);
    if (usage.cache_read + usage.cache_write > 0) {
      charge.cache_savings +=
          billed_model.compute_cost(clear_cache_usage(usage), pricing_options, timing.held_at) - cost;
    }
  };
  add_cost(*model, charge.usage);
  for (const ExtraUsage& extra : response.extra_usage) {
    const std::shared_ptr<const Model> extra_model = find_model(extra.model);
    add_cost(extra.model.empty() || !extra_model->is_priced() ? *model : *extra_model, extra.usage);
    charge.usage += extra.usage;
  }
  const bool uses_stated_cost = response.stated_cost && request.upstream->profile.reports_cost;
  if (uses_stated_cost) charge.cost = *response.stated_cost;
  charge.unpriced = !model->is_priced() && !uses_stated_cost;
  return charge;
}

std::int64_t count_rate_limited_tokens(const Upstream& upstream, const Usage& usage) {
  return usage.get_total_tokens() -
         (upstream.profile.rate_limits_cache_reads ? 0 : std::min(usage.cache_read, usage.input));
}

}  // namespace loopcurb::policy
