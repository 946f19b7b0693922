#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "loopcurb/core/json_dump.hpp"

namespace loopcurb::sim {

/// Preserves key order, on which cache keys and signatures depend.
using Json = nlohmann::ordered_json;

/// Returns null if `object` lacks `key` or is not an object.
inline const Json& get_field(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(std::string(key));
  return found == object.end() ? kNull : *found;
}

inline const Json& get_field(const Json& object, std::string_view key, auto... nested_keys)
  requires(sizeof...(nested_keys) > 0)
{
  return get_field(get_field(object, key), nested_keys...);
}

/// Returns an empty string if the field is missing. Throws `Json::type_error` if it is not a string.
inline std::string get_string(const Json& object, auto... keys) {
  const Json& value = get_field(object, keys...);
  return value.is_null() ? std::string() : value.get<std::string>();
}

inline bool equals_string(const Json& value, std::string_view text) {
  return value.is_string() && value.get_ref<const std::string&>() == text;
}

inline bool is_true(const Json& value) { return value.is_boolean() && value.get<bool>(); }

/// Unlike the template, this overload accepts a braced initializer list.
inline std::string dump_json(const Json& value) { return loopcurb::dump_json(value); }

/// Parses `arguments` for the formats that send them as an object. Returns `{}` if they are not a valid object.
inline Json parse_arguments_object(std::string_view arguments) {
  Json parsed = Json::parse(arguments, nullptr, false);
  return parsed.is_object() ? parsed : Json::object();
}

}  // namespace loopcurb::sim
