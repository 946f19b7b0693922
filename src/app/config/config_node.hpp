#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/document.hpp"
#include "loopcurb/core/money.hpp"
#include "loopcurb/core/time.hpp"

namespace loopcurb::app::config {

/// The file being parsed and the errors found so far.
struct ParseContext {
  struct Diagnostic {
    int line = 0;
    std::string text{};

    auto operator<=>(const Diagnostic&) const = default;
  };

  std::filesystem::path file{};
  std::vector<Diagnostic> diagnostics{};
};

/// Returns `; did you mean "x"?` for the choice closest to `input`. If none is close, lists `choices` if they are few.
std::string format_suggestion(std::string_view input, std::span<const std::string_view> choices);

/// A config node with its key path. On invalid input, a `read_` method records a diagnostic and returns a placeholder,
/// so that parsing continues and all errors are reported together.
class ConfigNode {
 public:
  struct Field {
    std::string_view key;
    std::function<void(const ConfigNode&)> read;
  };

  ConfigNode(const YamlNode& yaml, std::string path, ParseContext& context)
      : yaml_(&yaml), path_(std::move(path)), context_(&context) {}

  const std::string& get_key() const { return yaml_->key; }
  const std::string& get_path() const { return path_; }
  bool is_list() const { return yaml_->kind == YamlNode::Kind::list; }
  /// Whether the value is `none`, which removes an inherited limit.
  bool is_none() const;

  /// Records only the first error for a node, since later ones follow from it.
  void report_error(std::string_view message) const;
  /// Reports `expectation` and the value as written, unless that is long enough to be a secret.
  void report_expected(std::string_view expectation) const;
  /// Reports that the value, shortened if it may be a secret, is not a known `kind`. Appends `hint`.
  void report_unknown(std::string_view kind, std::string_view hint) const;

  /// Reads a mapping with fixed keys, in the order of `fields`.
  void read_fields(std::span<const Field> fields) const;
  void read_fields(std::initializer_list<Field> fields) const { read_fields(std::span(fields)); }
  /// Reports an error unless the mapping contains `key`.
  void require_key(std::string_view key) const;
  bool has_key(std::string_view key) const;
  /// Returns the members of a mapping with user-defined keys.
  std::vector<ConfigNode> get_members() const;
  /// Returns the items of a list. Any other value is treated as a list of one item.
  std::vector<ConfigNode> get_items() const;

  /// Reads a non-empty scalar and expands `${NAME}` in it.
  std::string read_string() const;
  std::vector<std::string> read_strings() const;
  /// Reads a string that is valid in an HTTP header. Diagnostics never quote it.
  std::string read_secret() const;
  std::string read_url(std::initializer_list<std::string_view> schemes) const;
  /// Reads the path of a readable file. A relative path is resolved against the config's directory.
  std::string read_file_path() const;
  std::string read_json() const;

  double read_number() const;
  std::int64_t read_integer(std::int64_t minimum, std::int64_t maximum = kMaxAmount) const;
  NanoUsd read_usd() const;
  /// Accepts `0.8` or `80%`.
  double read_ratio() const;
  std::int64_t read_byte_size() const;
  Duration read_duration(Duration minimum) const;
  bool read_boolean() const;

  std::size_t read_choice_index(std::span<const std::string_view> choices) const;
  /// `choices` must be in the order of the enumerators of `E`.
  template <class E>
  E read_enum(std::initializer_list<std::string_view> choices) const {
    return static_cast<E>(read_choice_index(std::span(choices)));
  }

 private:
  ConfigNode make_member(const YamlNode& child) const;

  const YamlNode* yaml_;
  std::string path_;
  ParseContext* context_;
};

}  // namespace loopcurb::app::config
