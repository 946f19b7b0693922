#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace loopcurb {

template <class E>
inline constexpr auto kEnumNames = get_enum_names(E{});

/// An enum opts in by declaring `get_enum_names(E)` in its namespace, with one name per enumerator, in order.
template <class E>
constexpr std::string_view get_enum_name(E value) {
  return kEnumNames<E>.at(static_cast<std::size_t>(value));
}

template <class E>
constexpr std::optional<E> parse_enum(std::string_view text) {
  for (std::size_t i = 0; i < kEnumNames<E>.size(); ++i) {
    if (kEnumNames<E>[i] == text) return static_cast<E>(i);
  }
  return std::nullopt;
}

}  // namespace loopcurb
