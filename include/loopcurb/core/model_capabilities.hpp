#pragma once

#include <cstdint>
#include <optional>

namespace loopcurb {

/// The properties of a model that affect request edits and estimates, at any provider. The price data supplies them;
/// the member initialisers describe an unknown model.
struct ModelCapabilities {
  /// Whether the model reasons when the request has no reasoning parameter. If empty, the API's default applies.
  std::optional<bool> reasons_by_default{};
  bool accepts_max_completion_tokens = true;
  bool accepts_cache_markers = false;      // `cache_control`
  bool accepts_cache_breakpoints = false;  // `prompt_cache_breakpoint`
  bool tool_choice_invalidates_cache = false;
  bool generates_images = false;
  /// No provider caches a prefix with fewer tokens than the default.
  std::int64_t min_cacheable_tokens = 512;
  /// The upper bound for one input image. Providers downscale images, so it does not depend on the image's size.
  std::int64_t max_image_tokens = 5000;

  bool operator==(const ModelCapabilities&) const = default;
};

}  // namespace loopcurb
