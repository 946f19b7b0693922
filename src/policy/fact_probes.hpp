#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "loopcurb/core/result.hpp"

namespace loopcurb::policy {

/// Returns an error if a fact with `value` and `probe` (which may be empty) is invalid or too costly to search for at
/// each step.
Result<> check_probe(const nlohmann::json& value, const std::string& probe);

}  // namespace loopcurb::policy
