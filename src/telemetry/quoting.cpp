#include "quoting.hpp"

#include <nlohmann/json.hpp>

#include "loopcurb/core/json_dump.hpp"

namespace loopcurb::telemetry {

std::string quote_json_string(std::string_view text) {
  if (is_plain_ascii(text)) return std::string("\"").append(text).append("\"");
  return dump_json(nlohmann::json(text));
}

}  // namespace loopcurb::telemetry
