#include "completions.hpp"

namespace loopcurb::wire {

void CompletionsFormat::parse_response(json::Value root, bool is_buffered, ResponseParseState& state,
                                       ParsedEvent& event) const {
  get_format(Api::chat).parse_response(root, is_buffered, state, event);
  for (const json::Value choice : root["choices"]) state.count_text(choice["text"]);
}

}  // namespace loopcurb::wire
