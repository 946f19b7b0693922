#include "provider/prompt_cache.hpp"

#include <algorithm>

namespace loopcurb::sim {
namespace {

using namespace std::chrono_literals;

constexpr int kLookBackPositions = 20;

std::int64_t get_min_cacheable_tokens(const Call& call) {
  const int generation = parse_model_generation(call.model);
  if (call.format == Format::gemini) return generation < 30 ? 2048 : 4096;
  if (call.format != Format::anthropic) return 1024;
  if (call.model.contains("sonnet")) return generation < 55 ? 1024 : 512;
  if (generation >= 50) return 512;
  return generation == 48 ? 1024 : generation == 47 ? 2048 : 4096;
}

}  // namespace

Usage PromptCache::compute_usage(const Call& call, Time now) {
  Usage usage{.input = count_tokens(call.prompt)};
  const std::vector<Prefix> prefixes = compute_prefixes(call);
  if (call.format == Format::anthropic) {
    apply_explicit_caching(call, prefixes, now, usage);
  } else {
    apply_automatic_caching(call, prefixes, now, usage);
  }
  return usage;
}

std::vector<PromptCache::Prefix> PromptCache::compute_prefixes(const Call& call) {
  std::vector<Prefix> prefixes;
  Prefix prefix{compute_fingerprint(call.model), 0};
  bool settings_apply = call.format != Format::anthropic;
  const Fingerprint settings = compute_fingerprint(call.cache_settings);
  for (const Block& block : call.prompt) {
    settings_apply |= block.kind != Kind::tool && block.kind != Kind::system;
    prefix.key =
        fingerprint_blocks({&block, 1}, settings_apply ? combine_fingerprints(prefix.key, settings) : prefix.key);
    prefix.tokens += count_tokens(block);
    prefixes.push_back(prefix);
  }
  return prefixes;
}

void PromptCache::apply_explicit_caching(const Call& call, std::span<const Prefix> prefixes, Time now, Usage& usage) {
  std::vector<std::size_t> markers;
  for (std::size_t i = 0; i < prefixes.size(); ++i) {
    if (!call.prompt[i].cache_ttl || prefixes[i].tokens < get_min_cacheable_tokens(call)) continue;
    markers.push_back(i);
    usage.cache_read =
        std::max(usage.cache_read, find_cached_tokens(std::span(call.prompt).first(i + 1), prefixes, now));
  }
  for (const std::size_t marker : markers) {
    const Duration ttl = *call.prompt[marker].cache_ttl;
    const std::int64_t uncached_tokens = prefixes[marker].tokens - usage.cache_read - usage.cache_write;
    if (uncached_tokens > 0) usage.cache_write += uncached_tokens;
    if (uncached_tokens > 0 && ttl == 1h) usage.cache_write_1h += uncached_tokens;
    if (!read_entry(prefixes[marker], now)) write_entry(prefixes[marker], ttl, now);
  }
}

std::int64_t PromptCache::find_cached_tokens(std::span<const Block> blocks, std::span<const Prefix> prefixes,
                                             Time now) {
  int position_count = 0;
  for (std::size_t i = blocks.size(); i-- > 0 && position_count < kLookBackPositions;) {
    if (read_entry(prefixes[i], now)) return prefixes[i].tokens;
    const Kind kind = blocks[i].kind;
    const bool is_same_group =
        i > 0 && blocks[i - 1].kind == kind && (kind == Kind::tool_call || kind == Kind::tool_result);
    if (!is_same_group) ++position_count;
  }
  return 0;
}

void PromptCache::apply_automatic_caching(const Call& call, std::span<const Prefix> prefixes, Time now, Usage& usage) {
  // From GPT-5.6, entries are written only at breakpoints, and writes are billed.
  const bool by_breakpoint = call.format != Format::gemini && parse_model_generation(call.model) >= 56;
  int breakpoints_left = 4;
  std::int64_t written_tokens = 0;
  for (std::size_t i = prefixes.size(); i-- > 0;) {
    if (prefixes[i].tokens < get_min_cacheable_tokens(call)) break;
    const bool hit = read_entry(prefixes[i], now);
    if (hit) usage.cache_read = std::max(usage.cache_read, prefixes[i].tokens);
    const bool breakpoint = call.prompt[i].cache_ttl || (call.cache_implicit && i + 1 == prefixes.size());
    const bool should_write = !by_breakpoint || (breakpoint && breakpoints_left > 0);
    if (breakpoint) --breakpoints_left;
    if (hit || !should_write) continue;
    write_entry(prefixes[i], 30min, now);
    written_tokens = std::max(written_tokens, prefixes[i].tokens);
  }
  if (by_breakpoint) usage.cache_write = std::max<std::int64_t>(written_tokens - usage.cache_read, 0);
}

bool PromptCache::read_entry(const Prefix& prefix, Time now) {
  const Entry* entry = entries_.find(prefix.key);
  if (entry == nullptr || entry->expires_at <= now) return false;
  write_entry(prefix, entry->ttl, now);
  return true;
}

void PromptCache::write_entry(const Prefix& prefix, Duration ttl, Time now) {
  entries_.put(prefix.key, {now + ttl, ttl});
}

}  // namespace loopcurb::sim
