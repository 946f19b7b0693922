#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "json.hpp"

namespace loopcurb::wire {

/// Edits a JSON text and preserves all other bytes. Edits can be added in any order; commas are inserted and removed as
/// needed.
class JsonEditor {
 public:
  bool empty() const { return splices_.empty(); }
  void clear() { splices_.clear(); }

  void replace(json::Value value, std::string json);
  /// Inserts `before` and `after` around `value`.
  void surround(json::Value value, std::string before, std::string after);
  /// Replaces the value of member `key`, or adds the member.
  void set(json::Value object, std::string_view key, std::string json);
  /// Appends an element to an array, or a `"key":value` pair to an object.
  void append(json::Value container, std::string json);
  void prepend(json::Value array, std::string json);
  void insert_after(json::Value element, const std::string& json);
  /// Escapes `text` and appends it to the JSON string `string`.
  void append_to_string(json::Value string, std::string_view text);
  /// Erases an element or a member. Other edits inside `child` are discarded.
  void erase(json::Value container, json::Value child);

  /// Returns the edited text as views into `source` and into this object.
  std::vector<std::string_view> build_segments(std::string_view source);
  std::string apply(std::string_view source);

 private:
  enum class Kind : std::uint8_t {
    text,
    item,   // needs a leading comma unless it is first in its container
    close,  // the end of a container, where a trailing comma is removed
  };

  struct Splice {
    const char* position;
    std::size_t removed_bytes;
    std::string text;
    Kind kind = Kind::text;
    std::size_t sequence = 0;  // preserves the insertion order of splices at the same position
  };

  void add_splice(Splice splice);

  std::vector<Splice> splices_;
};

}  // namespace loopcurb::wire
