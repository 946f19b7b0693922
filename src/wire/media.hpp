#pragma once

#include <cstdint>
#include <string_view>

#include "json.hpp"
#include "loopcurb/core/model_capabilities.hpp"

namespace loopcurb::wire {

enum class MediaType : std::uint8_t { image, document, audio, video };

MediaType get_media_type(std::string_view mime_type);

/// Returns a likely upper bound on the token count of an attachment. `data` is absent, a URL, a data URL or base64.
std::int64_t estimate_media_tokens(MediaType kind, json::Value data, const ModelCapabilities& capabilities);

}  // namespace loopcurb::wire
