#pragma once

#include <span>
#include <string>

#include "json.hpp"

namespace loopcurb::wire {

/// Implements `extract_context_text` for the parsed request `root`.
std::string extract_request_text(json::Value root);
std::string extract_message_text(std::span<const json::Value> messages);

}  // namespace loopcurb::wire
