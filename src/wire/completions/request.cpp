#include <algorithm>

#include "completions.hpp"
#include "openai.hpp"

namespace loopcurb::wire {

void CompletionsFormat::inspect_request(json::Value root, RequestInfoBuilder& builder) const {
  constexpr std::int64_t kMaxChoices = 1'000'000;
  RequestInfo& info = builder.get_info();
  info.user = root["user"].get_text();
  info.structured = true;
  info.can_request_stream_usage = !root["stream_options"]["include_usage"].is_true();
  info.output_cap = root["max_tokens"].get_count();
  // An array of numbers is a single prompt of token IDs.
  const json::Value prompt = root["prompt"];
  const auto prompt_count = static_cast<std::int64_t>(prompt.front().get_number() ? 1 : prompt.size());
  const std::int64_t choices_per_prompt = std::max(root["n"].get_count_or_zero(), root["best_of"].get_count_or_zero());
  info.choice_count = std::clamp<std::int64_t>(
      std::max<std::int64_t>(1, prompt_count) * std::clamp<std::int64_t>(choices_per_prompt, 1, kMaxChoices), 1,
      kMaxChoices);
}

void CompletionsFormat::edit_request(const EditContext& context) const {
  openai::request_stream_usage(context);
  if (context.edits.output_cap)
    context.editor.set(context.layout.root, "max_tokens", std::to_string(*context.edits.output_cap));
}

}  // namespace loopcurb::wire
