#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/result.hpp"

namespace loopcurb::app::config {

/// A YAML node with aliases and merge keys resolved.
struct YamlNode {
  enum class Kind : std::uint8_t { null, scalar, list, map };

  Kind kind = Kind::null;
  int line = 1;       // 1-based; for a map member, the line of its key
  std::string key{};  // set for a map member
  std::string text{};
  bool quoted = false;
  std::vector<YamlNode> children{};  // may contain duplicate keys
};

/// An error message starts with the line number and a colon.
Result<YamlNode> parse_document(std::string_view yaml);

}  // namespace loopcurb::app::config
