#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "loopcurb/core/result.hpp"

namespace loopcurb::policy {

struct StrictJson {  // NOLINT(bugprone-exception-escape): nlohmann's destructor allocates
  /// Integral numbers are stored as integers regardless of notation, so equal values have equal `dump()` results.
  nlohmann::json value;
  /// False if a number had more digits than a double can represent.
  bool exact = true;
};

/// Rejects input on which JSON parsers may disagree or fail: duplicate keys, and nesting deeper than 64 levels.
Result<StrictJson> parse_strict_json(std::string_view text);

}  // namespace loopcurb::policy
