#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "loopcurb/core/provider_profile.hpp"
#include "loopcurb/core/request_edits.hpp"
#include "loopcurb/core/request_info.hpp"
#include "loopcurb/core/result.hpp"
#include "loopcurb/wire/endpoint.hpp"

namespace loopcurb::wire {

using CapabilityLookup = std::function_ref<ModelCapabilities(std::string_view model)>;

inline ModelCapabilities get_default_capabilities(std::string_view /*model*/) { return {}; }

/// The body of a metered request, parsed without copying.
class Request {
 public:
  Request();
  ~Request();
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  /// Populates `info`. Rejects a body that loopcurb and the provider could parse differently. `body` must outlive this
  /// object. `find_capabilities` is called once, with the request's model.
  Result<> parse(const Endpoint& endpoint, std::string_view body, RequestInfo& info,
                 CapabilityLookup find_capabilities = get_default_capabilities);

  /// Returns the body with each tool result truncated deterministically to `max_bytes`, and the number of truncated
  /// results.
  std::pair<std::string, std::int64_t> truncate_tool_results(std::size_t max_bytes) const;

  /// Returns the model's input text, like `extract_context_text`. If `first_message_index` is above 0, returns only the
  /// messages from that index on.
  std::string get_context_text(std::size_t first_message_index) const;

  /// Returns the segments of the body to send to a provider with `profile`, valid until the next `apply_edits`. Empty
  /// if the body is unchanged.
  std::span<const std::string_view> apply_edits(const RequestInfo& info, const RequestEdits& edits,
                                                const ProviderProfile& profile);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace loopcurb::wire
