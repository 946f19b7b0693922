#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/usage.hpp"
#include "loopcurb/sim/model.hpp"

namespace loopcurb::sim {

using Kind = Block::Kind;

struct ApiError {
  std::string message{};
  int status = 400;
  std::string code{};
};

/// A request, plus the parsed fields that only the provider uses and the script does not.
struct Call : Request {
  std::optional<ApiError> error{};  // the first validation error
  bool include_usage = false;       // `stream_options.include_usage` on Chat Completions
  std::int64_t choice_count = 1;
  bool store = false;  // stores the response, so that a later call can continue from it
  bool background = false;
  std::string previous_id{};  // the stored response or message to continue from
  std::string conversation_id{};
  std::string echoed_fields{};   // request fields that the response object repeats, as JSON
  std::string cache_settings{};  // a change invalidates the cache; on Anthropic, only the cached messages
  bool cache_implicit = true;

  void reject(ApiError new_error) {
    if (!error) error = std::move(new_error);
  }
  void require(bool condition, std::string_view message) {
    if (!condition) reject({std::string(message)});
  }
};

/// A plan after the output cap has been applied and ids have been assigned.
struct Completion : ResponsePlan {
  std::string id{};  // without the format's prefix
  Time created{};
  bool truncated = false;
  Usage usage{};
};

inline std::int64_t count_tokens(std::string_view text) { return static_cast<std::int64_t>(text.size() + 3) / 4; }
inline std::int64_t count_tokens(const Block& block) { return count_tokens(block.text) + count_tokens(block.name) + 3; }
std::int64_t count_tokens(std::span<const Block> blocks);

/// Returns the approximate memory usage of `blocks`.
std::size_t estimate_memory_bytes(std::span<const Block> blocks);

/// Hashes `blocks`, ignoring cache markers and the JSON encoding of the text.
Fingerprint fingerprint_blocks(std::span<const Block> blocks, Fingerprint seed = 0);

/// Returns a signature of `content_fingerprint` in hex, which is also valid base64.
std::string make_signature(Fingerprint content_fingerprint);

/// Returns the blocks by which `completion` appears in the next call's prompt.
std::vector<Block> make_blocks(const Completion& completion);

/// Returns the first tool call without a result or result without a call, or null. Unless `any_order`, results must
/// immediately follow their calls.
const Block* find_unpaired_block(std::span<const Block> prompt, bool any_order = false);

/// Splits `text` at UTF-8 boundaries into at most `max_chunk_count` non-empty chunks.
std::vector<std::string_view> split_evenly(std::string_view text, int max_chunk_count);

struct ArgumentDelta {
  std::size_t call_index;
  std::string_view text;
  bool is_first;
  bool is_last;
};

/// Returns at least one delta per tool call.
std::vector<ArgumentDelta> make_argument_deltas(const Completion& completion);

/// Returns 10 * major + minor version of `model`, such as 56 for gpt-5.6-luna and 46 for claude-sonnet-4-6.
int parse_model_generation(std::string_view model);

}  // namespace loopcurb::sim
