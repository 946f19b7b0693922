#include "loopcurb/policy/usage_predictor.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace loopcurb::policy {
namespace {

constexpr std::size_t kAgentSlots = 4096;
constexpr std::size_t kPromptSlots = 32768;
/// Slightly below the three bytes per token of dense text, so a shorter prompt is below the cacheable minimum.
constexpr double kMinBytesPerCachedToken = 2.93;
/// After this many consecutive cache writes without a read, an agent gets hints only for prompts that it has sent
/// before.
constexpr int kMaxSpeculativeWrites = 4;
/// After this many consecutive unexpected cache misses, an agent's hints are disabled for `kHintDisableDuration`.
constexpr int kMaxCacheMisses = 8;
constexpr Duration kHintDisableDuration = std::chrono::minutes(30);

enum class HintStyle : std::uint8_t { none, markers, key, key_and_breakpoint };

HintStyle select_hint_style(const AdmissionRequest& request) {
  const RequestInfo& call = request.info;
  if (!request.get_policy().cache_hints || !request.is_enforcing() || call.manages_cache || !call.supports_output_cap)
    return HintStyle::none;
  const CacheStyle style = request.upstream->profile.get_cache_style(call.api);
  if (call.has_cache_key && !is_marker_style(style)) return HintStyle::none;
  const bool accepts_breakpoints = call.capabilities.accepts_cache_breakpoints;
  switch (style) {
    case CacheStyle::none: return HintStyle::none;
    case CacheStyle::markers: return HintStyle::markers;
    case CacheStyle::markers_by_model:
      return call.capabilities.accepts_cache_markers ? HintStyle::markers : HintStyle::none;
    case CacheStyle::key: return HintStyle::key;
    case CacheStyle::key_by_model: return accepts_breakpoints ? HintStyle::key : HintStyle::none;
    case CacheStyle::key_and_breakpoint: return accepts_breakpoints ? HintStyle::key_and_breakpoint : HintStyle::key;
  }
  std::unreachable();
}

std::uint32_t to_timestamp_seconds(Time time) {
  return static_cast<std::uint32_t>(std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count()) &
         0x7FFFFFFFU;
}

Fingerprint compute_agent_key(const AdmissionRequest& request) {
  return compute_fingerprint(request.upstream->name,
                             compute_fingerprint(request.caller.agent, compute_fingerprint(request.caller.team)));
}

}  // namespace

UsagePredictor::UsagePredictor() : agents_(kAgentSlots), prompts_(kPromptSlots) {}

UsagePredictor::AgentStats& UsagePredictor::get_agent_stats(const AdmissionRequest& request) {
  const Fingerprint id = compute_agent_key(request);
  AgentStats& agent = agents_[id % kAgentSlots];
  if (agent.id != id) agent = {.id = id};
  return agent;
}

const UsagePredictor::PromptEntry* UsagePredictor::find_recent_prompt(Fingerprint prompt, Duration cache_ttl,
                                                                      Time now) const {
  const PromptEntry& slot = prompts_[prompt % kPromptSlots];
  const std::chrono::seconds age(to_timestamp_seconds(now) - slot.timestamp_seconds);
  return slot.tag == prompt >> 32U && age < cache_ttl ? &slot : nullptr;
}

/// Finds a recent prompt that `call` repeats, or extends by one model turn and the messages that follow it.
const UsagePredictor::PromptEntry* UsagePredictor::find_recent_history(const RequestInfo& call, Fingerprint prefix,
                                                                       Duration cache_ttl, Time now) const {
  const std::vector<Fingerprint>& messages = call.prompt_fingerprints.messages;
  const std::size_t lookback_count = std::min(messages.size(), 2 * call.trailing_messages.tool_results.size() + 6);
  Fingerprint history = call.prompt_fingerprints.compute_history_fingerprint(messages.size() - lookback_count);
  const PromptEntry* found = nullptr;
  for (std::size_t i = messages.size() - lookback_count; i < messages.size(); ++i) {
    history = combine_fingerprints(history, messages[i]);
    if (const PromptEntry* prompt = find_recent_prompt(combine_fingerprints(prefix, history), cache_ttl, now))
      found = prompt;
  }
  return found;
}

void UsagePredictor::record_prompt(Fingerprint prompt, bool marked, Time now) {
  prompts_[prompt % kPromptSlots] = {static_cast<std::uint32_t>(prompt >> 32U), to_timestamp_seconds(now) & 0x7FFFFFFFU,
                                     marked};
}

UsageEstimate UsagePredictor::estimate_usage(const AdmissionRequest& request) {
  const std::scoped_lock lock(mutex_);
  return get_agent_stats(request).estimate;
}

HintPlan UsagePredictor::plan_hints(const AdmissionRequest& request, const Hold& hold, Time now) {
  const RequestInfo& call = request.info;
  const auto min_hinted_bytes =
      static_cast<std::int64_t>(static_cast<double>(call.capabilities.min_cacheable_tokens) * kMinBytesPerCachedToken);
  if (call.text_bytes < min_hinted_bytes && hold.expected_input * 3 < min_hinted_bytes) return {};
  const HintStyle style = select_hint_style(request);
  if (style == HintStyle::none) return {};

  HintPlan plan{.uses_markers = style == HintStyle::markers};
  const Fingerprint tools_fingerprint =
      compute_fingerprint(call.model, combine_fingerprints(compute_agent_key(request), call.prompt_fingerprints.tools));
  plan.prefix_fingerprint = combine_fingerprints(tools_fingerprint, call.prompt_fingerprints.system);
  plan.history_fingerprint = combine_fingerprints(
      plan.prefix_fingerprint,
      call.prompt_fingerprints.compute_history_fingerprint(call.prompt_fingerprints.messages.size()));
  const bool is_prefix_cacheable = call.context.tools_bytes + call.context.system_bytes >= min_hinted_bytes;
  // Changing the key causes a miss, so it depends only on inputs whose change invalidates the entire cache anyway.
  if (!plan.uses_markers) plan.hints.key = fmt::format(FMT_COMPILE("loopcurb-{:016x}"), tools_fingerprint);

  const std::scoped_lock lock(mutex_);
  AgentStats& agent = get_agent_stats(request);
  const Duration cache_ttl = request.upstream->profile.cache_ttl;
  const PromptEntry* prefix =
      is_prefix_cacheable ? find_recent_prompt(plan.prefix_fingerprint, cache_ttl, now) : nullptr;
  if (!plan.uses_markers) {
    plan.hints.prefix = style == HintStyle::key_and_breakpoint && prefix != nullptr;
    return plan;
  }
  if (now < agent.disabled_until) return plan;
  const PromptEntry* history = find_recent_history(call, plan.prefix_fingerprint, cache_ttl, now);
  const bool extends_history = history != nullptr || !call.history_id.empty();
  if (extends_history) agent.unread_tail_count = 0;
  const bool can_speculate = call.tools_offered > 0 && agent.unread_write_count < kMaxSpeculativeWrites;
  plan.is_tail_speculative = !extends_history && can_speculate && agent.unread_tail_count < kMaxSpeculativeWrites;
  plan.hints.tail = extends_history || plan.is_tail_speculative;
  if (prefix != nullptr) agent.unread_prefix_count = 0;
  plan.is_prefix_speculative =
      is_prefix_cacheable && prefix == nullptr && can_speculate && agent.unread_prefix_count < kMaxSpeculativeWrites;
  plan.hints.prefix = prefix != nullptr || plan.is_prefix_speculative;
  plan.hints.tools = can_speculate && call.context.tools_bytes >= min_hinted_bytes;
  plan.expects_cache_hit = (prefix != nullptr && prefix->marked) || (history != nullptr && history->marked);
  return plan;
}

void UsagePredictor::record_usage(const AdmissionRequest& request, const Hold& hold, const HintPlan& plan,
                                  const Usage& usage, Time now) {
  const std::scoped_lock lock(mutex_);
  AgentStats& agent = get_agent_stats(request);
  const double weight = std::exchange(agent.has_samples, true) ? 0.3 : 1;
  const auto input = static_cast<double>(count_rate_limited_tokens(*request.upstream, usage) - usage.output);
  UsageEstimate& estimate = agent.estimate;
  estimate.input_ratio +=
      weight * (std::min(input / static_cast<double>(std::max<std::int64_t>(1, hold.expected_input)), 4.0) -
                estimate.input_ratio);
  estimate.output_tokens += weight * (static_cast<double>(usage.output) - estimate.output_tokens);
  if (plan.prefix_fingerprint == 0) return;

  const bool cached = usage.cache_read + usage.cache_write > 0;
  record_prompt(plan.prefix_fingerprint, plan.hints.prefix && cached, now);
  record_prompt(plan.history_fingerprint, plan.hints.tail && cached, now);
  if (!plan.uses_markers || !plan.hints.has_any()) return;
  if (plan.is_tail_speculative && usage.cache_write > 0) ++agent.unread_tail_count;
  if (plan.is_prefix_speculative && usage.cache_write > 0) ++agent.unread_prefix_count;
  if (usage.cache_read > 0) {
    agent.unread_write_count = agent.cache_miss_count = 0;
  } else if (usage.cache_write > 0) {
    ++agent.unread_write_count;
    if (plan.expects_cache_hit && ++agent.cache_miss_count >= kMaxCacheMisses)
      agent.disabled_until = now + kHintDisableDuration;
  }
}

}  // namespace loopcurb::policy
