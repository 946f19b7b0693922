#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "loopcurb/core/enum_names.hpp"

namespace loopcurb {

/// A model's request that the agent run a tool.
struct ToolCall {
  std::string id{};  // empty where the provider issues none
  std::string name{};
  std::string group{};      // the namespace, where the format has them
  std::string arguments{};  // JSON text, or free text for a custom tool
  std::string type{};       // the format's own name for this kind of call
  bool oversized = false;   // `arguments` is truncated

  static void visit_fields(auto& c, auto&& visit) { visit(c.id, c.name, c.group, c.arguments, c.type, c.oversized); }
};

enum class ToolAction : std::uint8_t { allow, deny, ask };

constexpr auto get_enum_names(ToolAction /*tag*/) { return std::to_array<std::string_view>({"allow", "deny", "ask"}); }

}  // namespace loopcurb
