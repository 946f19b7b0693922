#include "json_editor.hpp"

#include <algorithm>
#include <tuple>

namespace loopcurb::wire {
namespace {

constexpr std::string_view kJsonWhitespace = " \t\r\n";

const char* get_end(json::Value value) { return value.get_raw().data() + value.get_raw().size(); }

/// Removes trailing whitespace from `segments` and returns the last remaining segment, or null.
std::string_view* trim_to_last_token(std::vector<std::string_view>& segments) {
  while (!segments.empty()) {
    std::string_view& segment = segments.back();
    segment = segment.substr(0, segment.find_last_not_of(kJsonWhitespace) + 1);
    if (!segment.empty()) return &segment;
    segments.pop_back();
  }
  return nullptr;
}

}  // namespace

void JsonEditor::add_splice(Splice splice) {
  splice.sequence = splices_.size();
  splices_.push_back(std::move(splice));
}

void JsonEditor::replace(json::Value value, std::string json) {
  add_splice({value.get_raw().begin(), value.get_raw().size(), std::move(json)});
}

void JsonEditor::surround(json::Value value, std::string before, std::string after) {
  add_splice({value.get_raw().begin(), 0, std::move(before)});
  add_splice({get_end(value), 0, std::move(after)});
}

void JsonEditor::set(json::Value object, std::string_view key, std::string json) {
  if (const json::Value member = object[key]; member.is_present()) {
    replace(member, std::move(json));
  } else if (object.is_object()) {
    append(object, json::quote_string(key).append(":").append(json));
  }
}

void JsonEditor::append(json::Value container, std::string json) {
  if (!container.is_object() && !container.is_array()) return;
  // Insert before trailing whitespace, which is preserved.
  const std::string_view contents = container.get_raw().substr(0, container.get_raw().size() - 1);
  add_splice({contents.data() + contents.find_last_not_of(kJsonWhitespace) + 1, 0, std::move(json), Kind::item});
}

void JsonEditor::prepend(json::Value array, std::string json) {
  if (array.empty()) {
    append(array, std::move(json));
    return;
  }
  add_splice({array.get_raw().data() + 1, 0, std::move(json.append(","))});
}

void JsonEditor::insert_after(json::Value element, const std::string& json) {
  add_splice({get_end(element), 0, json, Kind::item});
}

void JsonEditor::append_to_string(json::Value string, std::string_view text) {
  if (!string.is_string()) return;
  const std::string quoted = json::quote_string(text);
  add_splice({get_end(string) - 1, 0, quoted.substr(1, quoted.size() - 2)});
}

void JsonEditor::erase(json::Value container, json::Value child) {
  const char* begin = (container.is_object() ? child.get_key() : child).get_raw().data();
  const std::string_view remaining(get_end(child), get_end(container));
  const std::size_t next_token = remaining.find_first_not_of(kJsonWhitespace);
  const char* end = remaining[next_token] == ',' ? &remaining[next_token + 1] : remaining.data();
  add_splice({begin, static_cast<std::size_t>(end - begin), {}});
  add_splice({get_end(container) - 1, 0, {}, Kind::close});
}

std::vector<std::string_view> JsonEditor::build_segments(std::string_view source) {
  const auto sort_key = [](const Splice& splice) {
    return std::tuple(splice.position, splice.removed_bytes != 0, splice.kind, splice.sequence);
  };
  std::ranges::sort(splices_, {}, sort_key);

  std::vector<std::string_view> segments;
  segments.reserve(3 * splices_.size() + 1);
  const char* copied_until = source.data();
  for (const Splice& splice : splices_) {
    if (splice.position < copied_until) continue;
    segments.emplace_back(copied_until, splice.position);
    copied_until = splice.position + splice.removed_bytes;
    if (std::string_view* previous = splice.kind == Kind::text ? nullptr : trim_to_last_token(segments)) {
      if (splice.kind == Kind::close && previous->ends_with(',')) previous->remove_suffix(1);
      if (splice.kind == Kind::item && !std::string_view("[{,").contains(previous->back())) segments.emplace_back(",");
    }
    segments.emplace_back(splice.text);
  }
  segments.emplace_back(copied_until, source.data() + source.size());
  return segments;
}

std::string JsonEditor::apply(std::string_view source) {
  std::string text;
  text.reserve(source.size());
  for (const std::string_view segment : build_segments(source)) text += segment;
  return text;
}

}  // namespace loopcurb::wire
