#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "loopcurb/core/result.hpp"

/// In-place JSON parsing. Unlike in a DOM, each value refers to its source bytes, so it can be hashed or replaced
/// without serialization.
namespace loopcurb::wire::json {

class Value;

class Document {
 public:
  /// Validates and indexes all of `text`, which must outlive the returned values.
  Result<Value> parse(std::string_view text, std::size_t max_values = std::numeric_limits<std::size_t>::max());

  /// Returns a key that a lookup found twice in one object, which parsers resolve differently; empty if there is none.
  std::string_view get_ambiguous_key() const { return ambiguous_key_; }

  /// Whether any object in the document contains `key` or `other_key`.
  bool has_key(std::string_view key, std::string_view other_key) const;
  bool has_key(std::string_view key) const { return has_key(key, key); }

  /// Frees the index if its capacity exceeds `kMaxRetainedNodes`.
  void shrink();

 private:
  friend class Value;
  class Builder;

  /// Nodes are stored in document order; the children of an object alternate between key and value.
  struct Node {
    std::uint32_t begin;
    std::uint32_t end;
    std::uint32_t next;  // index of the first node after this node's subtree
    std::uint32_t is_key;
  };

  const char* text_ = nullptr;
  std::unique_ptr<Node[]> nodes_;  // NOLINT(modernize-avoid-c-arrays): a vector would zero the nodes
  std::size_t capacity_ = 0;
  std::size_t node_count_ = 0;
  bool has_escaped_keys_ = false;
  mutable std::string_view ambiguous_key_;
};

/// A value in a document, or an absent value. An accessor for a different type returns an absent or empty result.
class Value {
 public:
  Value() = default;

  /// True if the value is present and not null.
  explicit operator bool() const { return get_first_char() != '\0' && get_first_char() != 'n'; }
  bool is_present() const { return document_ != nullptr; }
  bool is_object() const { return get_first_char() == '{'; }
  bool is_array() const { return get_first_char() == '['; }
  bool is_string() const { return get_first_char() == '"'; }
  bool is_true() const { return get_first_char() == 't'; }
  bool is_false() const { return get_first_char() == 'f'; }
  bool operator==(const Value&) const = default;

  /// Returns the source bytes of the value.
  std::string_view get_raw() const {
    return is_present() ? std::string_view(document_->text_ + get_node().begin, get_node().end - get_node().begin) : "";
  }
  /// Returns the source bytes of a string without the quotes; escapes are not decoded.
  std::string_view get_raw_string() const { return is_string() ? get_raw().substr(1, get_raw().size() - 2) : ""; }
  std::string get_text() const;
  void append_text(std::string& out) const;
  [[gnu::always_inline]] bool equals(std::string_view expected) const {
    const std::string_view raw_string = get_raw_string();
    return raw_string == expected ||
           (raw_string.size() > expected.size() && document_->has_escaped_keys_ && equals_unescaped(expected));
  }

  std::optional<double> get_number() const;
  /// Returns a non-negative number, rounded up and clamped to `kMaxCount`.
  std::optional<std::int64_t> get_count() const;
  std::int64_t get_count_or_zero() const { return get_count().value_or(0); }

  Value operator[](std::string_view key) const;
  /// Looks up a member that an API accepts under two names. If both are present, `key` is marked as ambiguous.
  Value find_either_key(std::string_view key, std::string_view other_key) const;
  /// Returns this value if it is present and not null, otherwise `other`.
  Value operator|(const Value& other) const { return *this ? *this : other; }

  /// Returns the key of an object member, or an absent value if this is not a member.
  Value get_key() const {
    return is_present() && index_ > 0 && document_->nodes_[index_ - 1].is_key ? get_value_at(index_ - 1) : Value();
  }

  /// Iterates over the elements of an array or the member values of an object.
  class Iterator {
   public:
    Value operator*() const { return {document_, index_ + skip_}; }
    Iterator& operator++() {
      index_ = document_->nodes_[index_ + skip_].next;
      return *this;
    }
    bool operator==(const Iterator& other) const { return index_ == other.index_; }

   private:
    friend class Value;
    Iterator(const Document* document, std::uint32_t index, std::uint32_t skip)
        : document_(document), index_(index), skip_(skip) {}

    const Document* document_;
    std::uint32_t index_;
    std::uint32_t skip_;
  };

  Iterator begin() const { return {document_, is_present() ? index_ + 1 : 0, is_object() ? 1U : 0U}; }
  Iterator end() const { return {document_, is_present() ? get_node().next : 0, 0}; }
  bool empty() const { return begin() == end(); }
  std::size_t size() const;
  Value front() const { return empty() ? Value() : *begin(); }
  Value back() const;

  const Document& get_document() const { return *document_; }
  void mark_ambiguous(std::string_view key) const { document_->ambiguous_key_ = key; }

 private:
  friend class Document;
  Value(const Document* document, std::uint32_t index) : document_(document), index_(index) {}

  const Document::Node& get_node() const { return document_->nodes_[index_]; }
  Value get_value_at(std::uint32_t index) const { return {document_, index}; }
  char get_first_char() const { return is_present() ? document_->text_[get_node().begin] : '\0'; }
  Value find_escaped(std::string_view key) const;
  bool equals_unescaped(std::string_view expected) const;

  const Document* document_ = nullptr;
  std::uint32_t index_ = 0;
};

/// Inlined, so that the comparison is specialized for each literal `key`.
[[gnu::always_inline]] inline Value Value::operator[](std::string_view key) const {
  if (!is_object()) return {};
  if (document_->has_escaped_keys_) [[unlikely]]
    return find_escaped(key);
  const Document::Node* const nodes = document_->nodes_.get();
  Value found;
  for (std::uint32_t i = index_ + 1, last = nodes[index_].next; i < last; i = nodes[i + 1].next) {
    if (nodes[i].end - nodes[i].begin != key.size() + 2) continue;
    if (std::memcmp(document_->text_ + nodes[i].begin + 1, key.data(), key.size()) != 0) continue;
    if (found.is_present()) mark_ambiguous(key);
    found = get_value_at(i + 1);
  }
  return found;
}

/// Returns `text` as a JSON string literal.
std::string quote_string(std::string_view text);

}  // namespace loopcurb::wire::json
