#pragma once

#include <string>

namespace loopcurb {

struct JsonDumpOptions {
  int indent = -1;  // -1 for a single line
  bool ascii_only = false;
};

/// Serialises a `nlohmann::basic_json`. Invalid UTF-8 in a string becomes U+FFFD, where `dump()` would throw.
template <class Json>
std::string dump_json(const Json& value, JsonDumpOptions options = {}) {
  return value.dump(options.indent, ' ', options.ascii_only, Json::error_handler_t::replace);
}

}  // namespace loopcurb
