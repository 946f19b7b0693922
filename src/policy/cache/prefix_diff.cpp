#include "prefix_diff.hpp"

#include "loopcurb/policy/charge.hpp"

namespace loopcurb::policy {
namespace {

constexpr std::size_t kMaxTrackedMessages = 1024;

std::int64_t get_context_bytes(const RequestInfo& call) {
  return call.context.system_bytes + call.context.tools_bytes + call.context.history_bytes;
}

std::string pack_message_fingerprints(const PromptFingerprints& fingerprints) {
  std::string bytes(2 * std::min(fingerprints.messages.size(), kMaxTrackedMessages), '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<char>(fingerprints.messages[i / 2] >> (8 * (i % 2)));
  return bytes;
}

CacheCause find_change_cause(const StepSummary& last_step, const RequestInfo& call) {
  const bool has_full_history = call.history_id.empty();
  if (last_step.model_fingerprint != compute_fingerprint(call.model)) return CacheCause::model;
  // A call with a `history_id` may omit the tools and the system prompt that the provider has stored.
  if (last_step.tools_fingerprint != call.prompt_fingerprints.tools &&
      (has_full_history || (last_step.tools_fingerprint != 0 && call.prompt_fingerprints.tools != 0)))
    return CacheCause::tools;
  if (last_step.system_fingerprint != call.prompt_fingerprints.system &&
      (has_full_history || (last_step.system_fingerprint != 0 && call.prompt_fingerprints.system != 0)))
    return CacheCause::system;
  if (has_full_history && last_step.history_fingerprint != call.prompt_fingerprints.compute_history_fingerprint(
                                                               static_cast<std::size_t>(last_step.message_count)))
    return CacheCause::history;
  return has_full_history && last_step.settings_fingerprint != call.prompt_fingerprints.settings ? CacheCause::settings
                                                                                                 : CacheCause::none;
}

}  // namespace

PrefixChange compare_prompts(const StepSummary& last_step, const RequestInfo& call, Time now) {
  if (last_step.time == Time{}) return {};
  PrefixChange change{.cause = find_change_cause(last_step, call),
                      .reusable_tokens = last_step.input_tokens,
                      .was_cached = last_step.cached,
                      .idle_time = now - last_step.time};
  if (!call.history_id.empty()) {
    change.growth_bytes = call.context.history_bytes;
    return change;
  }
  change.growth_bytes = get_context_bytes(call) - last_step.context_bytes;
  if (change.cause == CacheCause::none) return change;
  const std::string packed_fingerprints = pack_message_fingerprints(call.prompt_fingerprints);
  const auto common_prefix_bytes =
      std::ranges::mismatch(packed_fingerprints, last_step.message_fingerprints).in1 - packed_fingerprints.begin();
  if (change.cause == CacheCause::history) change.message_index = common_prefix_bytes / 2;
  const bool is_rewritten = common_prefix_bytes < std::ssize(last_step.message_fingerprints);
  change.compacted = is_rewritten && (std::ssize(call.prompt_fingerprints.messages) < last_step.message_count ||
                                      (change.cause == CacheCause::history && change.growth_bytes < 0));
  return change;
}

StepSummary summarize_step(const RequestInfo& call, const Usage& usage, NanoUsd cost, Time now) {
  return {.model_fingerprint = compute_fingerprint(call.model),
          .tools_fingerprint = call.prompt_fingerprints.tools,
          .system_fingerprint = call.prompt_fingerprints.system,
          .settings_fingerprint = call.prompt_fingerprints.settings,
          .history_fingerprint =
              call.prompt_fingerprints.compute_history_fingerprint(call.prompt_fingerprints.messages.size()),
          .message_count = std::ssize(call.prompt_fingerprints.messages),
          .message_fingerprints = pack_message_fingerprints(call.prompt_fingerprints),
          .context_bytes = get_context_bytes(call),
          .text_bytes = call.text_bytes,
          .media_tokens = call.media_tokens,
          .input_tokens = usage.input,
          .output_tokens = usage.output,
          .cost = cost,
          .cached = usage.cache_read + usage.cache_write > 0,
          .time = now};
}

CacheBreak detect_cache_break(const AdmissionRequest& request, const PrefixChange& change, const Charge& charge,
                              Time time) {
  const Usage& billed_usage = charge.usage;
  if (change.reusable_tokens < request.info.capabilities.min_cacheable_tokens || charge.estimated) return {};
  const std::int64_t reusable_tokens = std::min(change.reusable_tokens, billed_usage.input);
  const std::int64_t missed_tokens = reusable_tokens - billed_usage.cache_read;
  CacheCause cause = change.cause;
  if (cause == CacheCause::none) {
    const bool could_have_hit = change.was_cached || (change.idle_time > request.upstream->profile.cache_ttl &&
                                                      request.info.caches_without_markers);
    if (!could_have_hit || missed_tokens * 2 <= reusable_tokens) return {};
    cause = CacheCause::expired;
  }
  if (missed_tokens <= 0) return {};

  Usage usage_on_hit = billed_usage;
  usage_on_hit.cache_read += missed_tokens;
  usage_on_hit.cache_write = std::max<std::int64_t>(0, billed_usage.cache_write - missed_tokens);
  usage_on_hit.cache_write_1h = std::min(billed_usage.cache_write_1h, usage_on_hit.cache_write);
  usage_on_hit.cache_write_12h = std::min(billed_usage.cache_write_12h, usage_on_hit.cache_write);
  const auto compute_cost = [&](const Usage& usage) {
    return request.model->compute_cost(usage, request.info.pricing_options, time);
  };
  return {cause, change.message_index, std::max<NanoUsd>(0, compute_cost(billed_usage) - compute_cost(usage_on_hit))};
}

}  // namespace loopcurb::policy
