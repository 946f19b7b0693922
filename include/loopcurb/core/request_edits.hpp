#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace loopcurb {

/// Ids that loopcurb generates contain this marker, which identifies them when a client sends them back.
inline constexpr std::string_view kSyntheticIdMarker = "_loopcurb";

/// A user message for the model, inserted after the history's message at `after_index`.
struct InjectedMessage {
  std::size_t after_index = 0;
  std::string text{};
};

/// A tool call in the provider's stored history for which the agent will never send a result.
struct UnansweredToolCall {
  std::string id{};
  std::string type{};         // as in ToolCall; empty for a plain function
  std::string result_text{};  // sent to the model as the tool's result

  static void visit_fields(auto& c, auto&& visit) { visit(c.id, c.type, c.result_text); }
};

struct CacheHints {
  bool prefix = false;  // mark the tools and the system prompt
  bool tail = false;    // mark the end of the history
  std::string key{};    // for providers that route by `prompt_cache_key`

  bool tools = false;  // mark only the tools

  bool has_any() const { return tools || prefix || tail || !key.empty(); }
};

/// The changes that policy requires in a request. All other bytes are preserved.
struct RequestEdits {
  std::optional<std::int64_t> output_cap{};
  std::optional<std::int64_t> thinking_budget{};
  bool request_stream_usage = false;
  bool forbid_tools = false;  // applied only where it preserves the prompt cache
  std::vector<InjectedMessage> injected_messages{};
  CacheHints hints{};
  std::optional<std::string> history_id{};  // the provider's id that replaces a synthetic one; empty removes it
  std::vector<UnansweredToolCall> unanswered_calls{};
};

}  // namespace loopcurb
