#include "loopcurb/core/headers.hpp"

#include "loopcurb/core/text.hpp"

namespace loopcurb {

Headers::Headers(std::initializer_list<Header> fields) {
  for (const Header& field : fields) add(field.name, field.value);
}

void Headers::add(std::string_view name, std::string_view value) {
  const std::size_t offset = lines_.size();
  fields_.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(name.size()),
                     static_cast<std::uint32_t>(value.size())});
  const std::size_t total = offset + name.size() + value.size() + 4;
  lines_.resize_and_overwrite(total, [&](char* lines, std::size_t /*capacity*/) {
    char* out = std::ranges::copy(name, lines + offset).out;
    *out++ = ':';
    *out++ = ' ';
    out = std::ranges::copy(value, out).out;
    *out++ = '\r';
    *out = '\n';
    return total;
  });
  presence_mask_ |= compute_presence_bit(name);
}

std::string_view Headers::find(std::string_view name) const {
  for (const Field& field : fields_) {
    if (field.name_size == name.size() && equals_ignoring_case(make_header(field).name, name))
      return make_header(field).value;
  }
  return {};
}

void Headers::reserve_like(const Headers& other) {
  lines_.reserve(other.lines_.size() + 256);
  fields_.reserve(other.fields_.size() + 6);
}

void Headers::clear() {
  lines_.clear();
  fields_.clear();
  presence_mask_ = 0;
}

}  // namespace loopcurb
