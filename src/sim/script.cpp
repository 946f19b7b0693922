#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "json.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/sim/model.hpp"

namespace loopcurb::sim {
namespace {

bool is_wrap_up_request(std::string_view text) {
  return !std::ranges::search(text, std::string_view("answer now"), {}, to_lower).empty();
}

bool is_human_message(const Block& block) {
  const std::size_t start = block.text.find_first_not_of(" \n");
  return block.kind == Block::Kind::user && start != std::string::npos && block.text[start] != '<' &&
         block.text[start] != '[' && !is_wrap_up_request(block.text);
}

/// The parsed directives of a message; see `follow_directives`.
class ScriptDirectives {
 public:
  explicit ScriptDirectives(std::string_view text) {
    std::istringstream input{std::string(text)};
    while (!(input >> std::ws).eof()) {
      const std::string name = read_until(input, " \n=");
      if (input.peek() == '=') input.get();
      values_[name] = read_until(input, name == "call" ? " \n:" : " \n");
      if (name == "call") tool_calls.push_back({values_[name], input.peek() == ':' ? read_json(input) : ""});
    }
  }

  bool contains(const std::string& name) const { return values_.contains(name); }
  std::string_view get_value(const std::string& name) const {
    return contains(name) ? values_.at(name) : std::string_view();
  }
  std::optional<int> get_integer(const std::string& name) const {
    return parse_integer(get_value(name)).transform([](std::int64_t n) { return static_cast<int>(n); });
  }

  std::vector<ToolCall> tool_calls;

 private:
  static std::string read_until(std::istream& input, std::string_view delimiters) {
    std::string text;
    while (input.peek() != EOF && !delimiters.contains(static_cast<char>(input.peek())))
      text += static_cast<char>(input.get());
    return text;
  }

  /// Reads up to the first whitespace outside quotes and brackets.
  static std::string read_json(std::istream& input) {
    input.get();
    std::string text;
    int depth = 0;
    bool quoted = false;
    for (char c = 0; input.get(c) && (quoted || depth > 0 || (c != ' ' && c != '\n'));) {
      text += c;
      if (c == '\\' && input.get(c)) {
        text += c;
      } else if (c == '"') {
        quoted = !quoted;
      } else if (!quoted) {
        depth += static_cast<int>(c == '{' || c == '[') - static_cast<int>(c == '}' || c == ']');
      }
    }
    return text;
  }

  std::map<std::string, std::string> values_;
};

/// Returns a minimal value that matches `schema`, with `text` for each string.
Json make_example(const Json& schema, const std::string& text) {
  std::string type = get_field(schema, "type").is_string() ? get_string(schema, "type") : "object";
  std::ranges::transform(type, type.begin(), to_lower);
  if (!get_field(schema, "enum").empty()) return schema["enum"].front();
  if (type == "string") return text;
  if (type == "integer" || type == "number") return 1;
  if (type == "boolean") return false;
  if (type == "array") return Json::array();
  Json object = Json::object();
  for (const auto& [key, property] : get_field(schema, "properties").items())
    object[key] = make_example(property, text);
  return object;
}

std::vector<ToolCall> make_tool_calls(const Request& request, const ScriptDirectives& directives) {
  std::vector<ToolCall> calls = directives.tool_calls;
  if (calls.empty()) {
    const std::vector<std::string> tool_names = request.get_tool_names();
    calls.push_back({tool_names.empty() ? "lookup" : tool_names.front(), ""});
  }
  const std::string step = std::to_string(directives.contains("same") ? 1 : request.count_steps() + 1);
  constexpr std::string_view kStepPlaceholder = "$step";
  for (ToolCall& call : calls) {
    if (call.arguments.empty()) call.arguments = R"({"key":"k$step"})";
    for (std::size_t position = 0; (position = call.arguments.find(kStepPlaceholder, position)) != std::string::npos;) {
      call.arguments.replace(position, kStepPlaceholder.size(), step);
    }
  }
  return calls;
}

ResponsePlan make_transport_plan(const ScriptDirectives& directives) {
  using std::chrono::milliseconds;
  return {.output_tokens =
              directives.get_value("tokens") == "max" ? kFullOutputCap : parse_integer(directives.get_value("tokens")),
          .added_input_tokens = directives.get_integer("added").value_or(0),
          .text_event_count = std::clamp(directives.get_integer("events").value_or(3), 1, 1'000'000),
          .interleave = directives.contains("interleave"),
          .delay = milliseconds(directives.get_integer("delay").value_or(0)),
          .event_interval = milliseconds(directives.get_integer("pace").value_or(0)),
          .status = directives.get_integer("status").value_or(200),
          .disconnect_after = directives.get_integer("cut"),
          .stall_after = directives.get_integer("stall")};
}

}  // namespace

std::vector<std::string> Request::get_tool_names() const {
  std::vector<std::string> names;
  for (const Block& block : prompt) {
    if (block.kind == Block::Kind::tool) names.push_back(block.name);
  }
  return names;
}

std::string_view Request::get_user_text() const {
  const auto found = std::ranges::find_if(prompt.rbegin(), prompt.rend(), is_human_message);
  return found == prompt.rend() ? std::string_view() : found->text;
}

int Request::count_steps() const {
  int count = 0;
  Block::Kind previous_kind = Block::Kind::user;
  for (const Block& block : prompt) {
    if (is_human_message(block)) count = 0;
    if (block.kind == Block::Kind::tool_call && previous_kind != block.kind) ++count;
    previous_kind = block.kind;
  }
  return count;
}

bool Request::has_wrap_up_request() const {
  for (const Block& block : prompt | std::views::reverse) {
    if (block.kind == Block::Kind::assistant || block.kind == Block::Kind::tool_call || is_human_message(block)) break;
    if (is_wrap_up_request(block.text)) return true;
  }
  return false;
}

bool Request::contains_text(std::string_view text) const {
  return std::ranges::any_of(prompt, [&](const Block& block) { return block.text.contains(text); });
}

ResponsePlan follow_directives(const Request& request) {
  const std::string_view header = request.headers.get("x-sim");
  const ScriptDirectives directives(header.empty() ? request.get_user_text() : header);
  const int completed_steps = request.count_steps();
  const int requested_steps = directives.get_integer("steps").value_or(directives.tool_calls.empty() ? 0 : 1);
  // A title or routing call quotes the user's directives too, but offers no tools.
  const bool has_more_steps =
      !request.get_tool_names().empty() &&
      (directives.contains("forever") || directives.contains("stubborn") || completed_steps < requested_steps);
  const bool must_wrap_up =
      !directives.contains("stubborn") && (request.tools_forbidden || request.has_wrap_up_request());

  ResponsePlan plan = make_transport_plan(directives);
  if (request.thinking || directives.contains("think"))
    plan.thinking = fmt::format("That makes {} steps so far.", completed_steps);
  if (has_more_steps && !must_wrap_up) {
    if (directives.contains("talk")) plan.text = "Let me look that up.";
    plan.tool_calls = make_tool_calls(request, directives);
  } else if (directives.contains("events")) {
    for (int i = 0; i < plan.text_event_count; ++i) plan.text += "word ";
  } else {
    plan.text = fmt::format("{} after {} steps.", has_more_steps ? "Stopped" : "Done", completed_steps);
    if (!request.json_schema.empty()) plan.text = dump_json(make_example(Json::parse(request.json_schema), plan.text));
  }
  return plan;
}

}  // namespace loopcurb::sim
