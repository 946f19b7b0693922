#pragma once

#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace loopcurb {

struct Header {
  std::string_view name;
  std::string_view value;
};

/// HTTP header fields in their original order and case, stored in wire format.
class Headers {
 public:
  Headers() = default;
  Headers(std::initializer_list<Header> fields);

  /// `value` must contain no line break: pass untrusted text through `escape_control_characters` first.
  void add(std::string_view name, std::string_view value);

  /// Returns the first value of `name`, matched case-insensitively, or an empty view. Valid until the next change.
  std::string_view get(std::string_view name) const {
    return (presence_mask_ & compute_presence_bit(name)) != 0 ? find(name) : "";
  }

  /// Reserves capacity for the fields of `other` and a few more.
  void reserve_like(const Headers& other);

  /// Retains the capacity, so that a connection's next message allocates nothing.
  void clear();

  auto get_fields() const {
    return fields_ | std::views::transform([this](const Field& field) { return make_header(field); });
  }

  /// `Name: value\r\n` for each field.
  std::string_view get_lines() const { return lines_; }

 private:
  struct Field {
    std::uint32_t offset;
    std::uint32_t name_size;
    std::uint32_t value_size;
  };

  /// The bit of `name` in `presence_mask_`, a Bloom filter that avoids a search for most absent names.
  static constexpr std::uint64_t compute_presence_bit(std::string_view name) {
    return name.empty()
               ? 0
               : std::uint64_t{1} << ((name.size() * 7 + (static_cast<unsigned char>(name.back()) & 31U)) % 64);
  }

  std::string_view find(std::string_view name) const;

  Header make_header(const Field& field) const {
    const char* start = lines_.data() + field.offset;
    return {{start, field.name_size}, {start + field.name_size + 2, field.value_size}};
  }

  std::string lines_;
  std::vector<Field> fields_;
  std::uint64_t presence_mask_ = 0;
};

}  // namespace loopcurb
