#include "provider/call.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "loopcurb/core/text.hpp"

namespace loopcurb::sim {

std::int64_t count_tokens(std::span<const Block> blocks) {
  std::int64_t tokens = 0;
  for (const Block& block : blocks) tokens += count_tokens(block);
  return tokens;
}

std::size_t estimate_memory_bytes(std::span<const Block> blocks) {
  return 4 * static_cast<std::size_t>(count_tokens(blocks)) + blocks.size() * sizeof(Block);
}

Fingerprint fingerprint_blocks(std::span<const Block> blocks, Fingerprint seed) {
  for (const Block& block : blocks) {
    seed = combine_fingerprints(seed, static_cast<Fingerprint>(block.kind));
    for (const std::string* part : {&block.text, &block.name, &block.call_id}) {
      seed = combine_fingerprints(seed, compute_fingerprint(*part));
    }
  }
  return seed;
}

std::string make_signature(Fingerprint content_fingerprint) {
  return fmt::format("{:016x}{:016x}", content_fingerprint, compute_fingerprint("signed", content_fingerprint));
}

std::vector<Block> make_blocks(const Completion& completion) {
  std::vector<Block> blocks;
  if (!completion.thinking.empty()) blocks.push_back({Kind::thinking, completion.thinking});
  if (!completion.text.empty()) blocks.push_back({Kind::assistant, completion.text});
  for (const ToolCall& call : completion.tool_calls)
    blocks.push_back({Kind::tool_call, call.arguments, call.name, call.id});
  return blocks;
}

const Block* find_unpaired_block(std::span<const Block> prompt, bool any_order) {
  std::vector<const Block*> pending_calls;
  bool expects_result = false;
  for (const Block& block : prompt) {
    if (block.kind == Kind::tool_result) {
      const auto call = std::ranges::find(pending_calls, block.call_id, &Block::call_id);
      if (call == pending_calls.end()) return &block;
      pending_calls.erase(call);
      expects_result = !pending_calls.empty();
      continue;
    }
    const bool interrupts = expects_result || block.kind == Kind::user || block.kind == Kind::system;
    if (interrupts && !pending_calls.empty() && !any_order) break;
    if (block.kind == Kind::tool_call) pending_calls.push_back(&block);
  }
  return pending_calls.empty() ? nullptr : pending_calls.front();
}

std::vector<std::string_view> split_evenly(std::string_view text, int max_chunk_count) {
  std::vector<std::string_view> chunks;
  for (auto remaining_count = static_cast<std::size_t>(std::max(max_chunk_count, 1)); !text.empty();
       --remaining_count) {
    const std::string_view chunk = truncate_utf8(text, (text.size() + remaining_count - 1) / remaining_count);
    if (!chunk.empty()) chunks.push_back(chunk);
    text.remove_prefix(chunk.size());
  }
  return chunks;
}

std::vector<ArgumentDelta> make_argument_deltas(const Completion& completion) {
  std::multimap<std::size_t, ArgumentDelta> ranked;
  for (std::size_t call_index = 0; call_index < completion.tool_calls.size(); ++call_index) {
    auto chunks = split_evenly(completion.tool_calls[call_index].arguments, 3);
    if (chunks.empty()) chunks.emplace_back();
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      ranked.emplace(completion.interleave ? i : call_index,
                     ArgumentDelta{call_index, chunks[i], i == 0, i + 1 == chunks.size()});
    }
  }
  const auto deltas = ranked | std::views::values;
  return {deltas.begin(), deltas.end()};
}

int parse_model_generation(std::string_view model) {
  model.remove_prefix(std::min(model.find_first_of("0123456789"), model.size()));
  const auto is_digit = [&](std::size_t index) { return index < model.size() && std::isdigit(model[index]) != 0; };
  if (!is_digit(0) || is_digit(1)) return 0;
  return 10 * (model[0] - '0') + (is_digit(2) && !is_digit(3) ? model[2] - '0' : 0);
}

}  // namespace loopcurb::sim
