#include "strict_json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "loopcurb/core/text.hpp"

namespace loopcurb::policy {
namespace {

bool is_exact_double(double value, std::string_view literal) {
  constexpr double kMaxExactInteger = 0x1p53;
  std::string_view digits = literal.substr(0, literal.find_first_of("eE"));
  const std::size_t first_digit_index = digits.find_first_of("123456789");
  if (first_digit_index == std::string_view::npos) return true;
  digits = digits.substr(first_digit_index, digits.find_last_of("123456789") - first_digit_index + 1);
  const auto digit_count = std::ssize(digits) - std::ranges::count(digits, '.');
  return std::isnormal(value) && std::abs(value) < kMaxExactInteger &&
         digit_count <= std::numeric_limits<double>::max_digits10;
}

/// Implements nlohmann's SAX interface.
class StrictJsonBuilder {
 public:
  using Json = nlohmann::json;

  explicit StrictJsonBuilder(StrictJson& document) : document_(document) {}

  const std::string& get_error() const { return error_; }

  bool null() { return add_value(nullptr); }
  bool boolean(bool value) { return add_value(value); }
  bool number_integer(std::int64_t value) { return add_value(value); }
  bool number_unsigned(std::uint64_t value) { return add_value(value); }
  bool string(std::string& text) { return add_value(std::move(text)); }
  static bool binary(Json::binary_t& /*bytes*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open_container(Json::object()); }
  bool start_array(std::size_t /*size*/) { return open_container(Json::array()); }
  bool end_object() { return close_container(); }
  bool end_array() { return close_container(); }

  bool number_float(double value, const std::string& literal) {
    const bool exact = is_exact_double(value, literal);
    document_.exact = document_.exact && exact;
    return exact && value == std::trunc(value) ? add_value(static_cast<std::int64_t>(value)) : add_value(value);
  }

  bool key(std::string& name) {
    if (open_containers_.back()->contains(name))
      return set_error(fmt::format("has the key \"{}\" twice in one object", truncate_utf8(name, 64)));
    key_ = std::move(name);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) {
    return set_error(fmt::format("is not valid JSON at byte {}", position));
  }

 private:
  static constexpr std::size_t kMaxDepth = 64;

  Json& insert_value(Json value) {
    if (open_containers_.empty()) return document_.value = std::move(value);
    Json& parent = *open_containers_.back();
    return parent.is_array() ? parent.emplace_back(std::move(value)) : parent[key_] = std::move(value);
  }

  bool add_value(Json value) {
    insert_value(std::move(value));
    return true;
  }

  bool open_container(Json container) {
    if (open_containers_.size() == kMaxDepth)
      return set_error(fmt::format("is nested more than {} levels deep", kMaxDepth));
    open_containers_.push_back(&insert_value(std::move(container)));
    return true;
  }

  bool close_container() {
    open_containers_.pop_back();
    return true;
  }

  bool set_error(std::string message) {
    error_ = std::move(message);
    return false;
  }

  StrictJson& document_;
  std::vector<Json*> open_containers_;
  std::string key_;
  std::string error_;
};

}  // namespace

Result<StrictJson> parse_strict_json(std::string_view text) {
  // nlohmann treats a NUL byte as the end of input.
  if (text.contains('\0')) return std::unexpected("contains a NUL byte");
  StrictJson document;
  StrictJsonBuilder builder(document);
  if (!nlohmann::json::sax_parse(text, &builder)) return std::unexpected(builder.get_error());
  return document;
}

}  // namespace loopcurb::policy
