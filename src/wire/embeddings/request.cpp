#include "embeddings.hpp"

namespace loopcurb::wire {

void EmbeddingsFormat::inspect_request(json::Value root, RequestInfoBuilder& builder) const {
  RequestInfo& info = builder.get_info();
  info.user = root["user"].get_text();
  info.structured = true;
  info.can_be_step = false;
  info.has_prompt_overhead = false;
  info.supports_output_cap = false;
  info.output_cap = 0;
}

}  // namespace loopcurb::wire
