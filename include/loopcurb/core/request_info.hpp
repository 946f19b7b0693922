#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/call_record.hpp"
#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/model_capabilities.hpp"
#include "loopcurb/core/time.hpp"
#include "loopcurb/core/usage.hpp"

namespace loopcurb {

enum class Api : std::uint8_t { other, chat, responses, messages, gemini, completions, embeddings };

/// The session, run and sub-agent that a request's headers name. Each may be empty.
struct RunHeaders {
  std::string session{};
  std::string run{};          // named by the caller, or the client's own id for the user message
  bool run_declared = false;  // set by X-Loopcurb-Run, which makes every model call a step
  std::string turn{};         // the client's id for the user message, where it can also change within a run
  std::string subagent{};     // set on a sub-agent's calls
  std::string parent{};       // the sub-agent that started this one, if any
  bool compaction = false;
  std::optional<std::int64_t> max_steps{};
};

/// Fingerprints of the parts of a prompt, in the order in which providers cache them. Cache markers do not count.
struct PromptFingerprints {
  Fingerprint tools = 0;
  Fingerprint system = 0;
  Fingerprint settings = 0;
  std::vector<Fingerprint> messages{};

  /// Combines the fingerprints of the first `count` messages.
  Fingerprint compute_history_fingerprint(std::size_t count) const {
    Fingerprint result = 0;
    for (std::size_t i = 0; i < count && i < messages.size(); ++i) result = combine_fingerprints(result, messages[i]);
    return result;
  }
};

/// The messages after the model's last turn in a request.
struct TrailingMessages {
  std::vector<ToolResult> tool_results{};
  Fingerprint calls_fingerprint = 0;    // of the tool names and arguments in that turn; 0 if the request omits the turn
  Fingerprint results_fingerprint = 0;  // of the tool results
  Fingerprint signature_hash = 0;  // of a signature in that turn; replaces tool call ids where the provider issues none
  bool has_human_text = false;
  bool has_machine_text = false;       // a user message that the client generated
  std::size_t last_message_index = 0;  // of the last message that is not a system message
};

/// Another model that the request lets the provider call.
struct OtherModel {
  std::string model{};
  std::optional<std::int64_t> output_cap{};
};

/// The format-independent description of a request that policy decides on.
struct RequestInfo {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by meaning; one instance per call
  Api api = Api::other;
  std::string model{};
  ModelCapabilities capabilities{};  // of `model`
  std::vector<OtherModel> other_models{};
  std::string user{};
  PricingOptions pricing_options{};
  bool stream = false;
  bool can_request_stream_usage = false;  // the API streams usage only on request, and the client did not request it
  bool can_be_step = true;                // false for an API that produces no model turn
  bool background = false;
  bool compaction = false;
  bool continuation = false;  // requests the remainder of an output that did not fit in one response
  bool structured = false;    // requires JSON or forces a tool, so the client would parse prose as data
  bool may_reason = false;    // can produce output tokens that appear in no delta

  bool supports_output_cap = true;
  std::optional<std::int64_t> output_cap{};
  std::int64_t min_output_cap = 0;                // the smallest cap that the API accepts for this request
  std::optional<std::int64_t> thinking_budget{};  // must stay below the cap
  std::int64_t min_thinking_budget = 0;
  std::int64_t choice_count = 1;
  bool audio_output = false;

  std::int64_t tools_offered = 0;
  bool may_have_stored_tools = false;  // a stored prompt or cache may define more tools
  std::vector<std::string> hosted_tools{};

  std::string history_id{};         // the id under which the provider stores the history
  bool is_conversation_id = false;  // `history_id` identifies a conversation, not its last response
  bool stored = false;              // the provider stores the response, so a later call can use it as its `history_id`
  std::int64_t model_turn_count = 0;
  Fingerprint human_texts_fingerprint = 0;
  Fingerprint last_human_text_fingerprint = 0;
  TrailingMessages trailing_messages{};

  std::int64_t text_bytes = 0;      // the body size without inline media
  bool has_prompt_overhead = true;  // the provider adds tokens of its own, such as instructions for tool use
  std::int64_t media_tokens = 0;
  std::int64_t audio_tokens = 0;  // included in `media_tokens`
  ContextStats context{};
  std::int64_t largest_result_bytes = 0;
  PromptFingerprints prompt_fingerprints{};
  bool caches_without_markers = true;
  bool manages_cache = false;
  bool has_cache_key = false;
  bool long_cache_lifetime = false;  // cache writes may last for `max_cache_lifetime`
  Duration max_cache_lifetime = std::chrono::hours(1);
};

}  // namespace loopcurb
