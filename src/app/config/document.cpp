#include "config/document.hpp"

#include <fmt/format.h>
#include <yaml-cpp/anchor.h>
#include <yaml-cpp/emitterstyle.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <sstream>
#include <utility>

#include "loopcurb/core/text.hpp"

namespace loopcurb::app::config {
namespace {

constexpr std::size_t kMaxNestingDepth = 32;
/// Nested aliases expand exponentially, so a short file could otherwise exhaust the memory.
constexpr std::size_t kMaxExpandedBytes = std::size_t{64} << 20U;
/// After a stray comma, yaml-cpp yields empty documents indefinitely.
constexpr int kMaxDocumentCount = 8;

/// Builds the tree from parser events, because yaml-cpp's own tree loses duplicate keys and the line numbers of
/// aliases.
class TreeBuilder final : public YAML::EventHandler {
 public:
  YamlNode take_root() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++document_count_ > kMaxDocumentCount) throw YAML::ParserException(mark, "unexpected text");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add_node({}, mark, anchor); }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    add_node({.kind = YamlNode::Kind::scalar, .text = text, .quoted = tag == "!" || tag.ends_with(":str")}, mark,
             anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto entry = anchors_.find(anchor);
    if (entry == anchors_.end()) throw YAML::ParserException(mark, "an alias is used inside its own anchor");
    add_node(copy_node(entry->second, mark), mark, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_collections_.push_back({.node = {.kind = YamlNode::Kind::list}, .mark = mark, .anchor = anchor});
  }
  void OnSequenceEnd() override { close_collection(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_collections_.push_back({.node = {.kind = YamlNode::Kind::map}, .mark = mark, .anchor = anchor});
  }
  void OnMapEnd() override { close_collection(); }

 private:
  struct OpenCollection {
    YamlNode node;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::optional<YamlNode> pending_key{};  // parsed, but its value is not yet
    std::vector<YamlNode> merge_sources{};
  };

  void check_expansion_limits(const YamlNode& node, const YAML::Mark& mark, std::size_t depth) {
    expanded_bytes_ += sizeof(YamlNode) + node.key.size() + node.text.size();
    if (expanded_bytes_ > kMaxExpandedBytes) {
      throw YAML::ParserException(mark, fmt::format("aliases expand to more than {} bytes", kMaxExpandedBytes));
    }
    if (depth > kMaxNestingDepth) {
      throw YAML::ParserException(mark, fmt::format("the nesting depth exceeds {}", kMaxNestingDepth));
    }
    for (const YamlNode& child : node.children) check_expansion_limits(child, mark, depth + 1);
  }

  YamlNode copy_node(const YamlNode& node, const YAML::Mark& mark) {
    check_expansion_limits(node, mark, open_collections_.size());
    return node;
  }

  void add_node(YamlNode node, const YAML::Mark& mark, YAML::anchor_t anchor) {
    node.line = mark.line + 1;
    if (anchor != YAML::NullAnchor) anchors_[anchor] = copy_node(node, mark);
    if (open_collections_.empty()) {
      if (node.kind == YamlNode::Kind::null) return;
      if (root_.kind != YamlNode::Kind::null) throw YAML::ParserException(mark, "a second document starts here");
      root_ = std::move(node);
    } else if (OpenCollection& parent = open_collections_.back(); parent.node.kind == YamlNode::Kind::list) {
      parent.node.children.push_back(std::move(node));
    } else if (parent.pending_key) {
      add_member(parent, std::move(node), mark);
    } else if (node.kind == YamlNode::Kind::scalar) {
      parent.pending_key = std::move(node);
    } else {
      throw YAML::ParserException(mark, "a key is missing, or is not a scalar");
    }
  }

  static void add_member(OpenCollection& map, YamlNode member, const YAML::Mark& mark) {
    YamlNode key = *std::exchange(map.pending_key, std::nullopt);
    if (key.text != "<<" || key.quoted) {
      member.key = std::move(key.text);
      member.line = key.line;
      map.node.children.push_back(std::move(member));
      return;
    }
    for (YamlNode& source : member.kind == YamlNode::Kind::list ? std::span(member.children) : std::span(&member, 1)) {
      if (source.kind != YamlNode::Kind::map)
        throw YAML::ParserException(mark, "`<<` requires a mapping or a list of mappings");
      map.merge_sources.push_back(std::move(source));
    }
  }

  void close_collection() {
    OpenCollection closed = std::move(open_collections_.back());
    open_collections_.pop_back();
    for (YamlNode& source : closed.merge_sources) {
      std::set<std::string> existing_keys;
      for (const YamlNode& member : closed.node.children) existing_keys.insert(member.key);
      for (YamlNode& member : source.children) {
        if (!existing_keys.contains(member.key)) closed.node.children.push_back(std::move(member));
      }
    }
    add_node(std::move(closed.node), closed.mark, closed.anchor);
  }

  YamlNode root_;
  std::vector<OpenCollection> open_collections_;
  std::map<YAML::anchor_t, YamlNode> anchors_;
  std::size_t expanded_bytes_ = 0;
  int document_count_ = 0;
};

std::string_view get_syntax_hint(std::string_view yaml, int line_index) {
  if (yaml.contains("\u00A0")) return " (the file has a no-break space, as text copied from a web page may)";
  for (; line_index > 0; --line_index) yaml.remove_prefix(yaml.find('\n') + 1);
  const std::string_view line = yaml.substr(0, yaml.find('\n'));
  if (line.substr(0, line.find_first_not_of(" \t")).contains('\t')) return " (indent with spaces, not tabs)";
  if (line.contains(" ${") || line.contains("[${")) return " (inside braces or brackets, put \"${NAME}\" in quotes)";
  if (line.contains('*')) return " (a pattern that starts with * needs quotes)";
  return "";
}

}  // namespace

Result<YamlNode> parse_document(std::string_view yaml) {
  std::string text(yaml);
  if (const bool is_utf8_encoded = !text.contains('\0'); is_utf8_encoded) {
    // yaml-cpp does not treat a lone CR as a line break. It also accepts an unterminated quoted scalar at the end of
    // the file if the last character is a line break.
    if (!text.contains('\n')) std::ranges::replace(text, '\r', '\n');
    text.erase(text.find_last_not_of(" \t\r\n") + 1);
  }
  std::istringstream input(text);
  try {
    YAML::Parser parser(input);
    TreeBuilder builder;
    while (parser.HandleNextDocument(builder)) {
    }
    return builder.take_root();
  } catch (const YAML::Exception& error) {
    return std::unexpected(fmt::format("{}: not valid YAML: {}{}", std::max(error.mark.line, 0) + 1,
                                       escape_control_characters(error.msg), get_syntax_hint(text, error.mark.line)));
  }
}

}  // namespace loopcurb::app::config
