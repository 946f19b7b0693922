#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>

#include "commands/admin_client.hpp"

namespace loopcurb::app::commands {

/// A table column. It is omitted if all its cells are empty.
struct Column {
  enum class Kind : std::uint8_t {
    text,
    truncated_text,  // limited to `kMaxTruncatedCellBytes`
    time,
    // The following kinds are right-aligned.
    count,
    nonzero_count,
    usd,
    percentage,
    bytes,
  };

  std::string_view header;
  const char* key;
  Kind kind = Kind::text;
};

void print_table(std::span<const Column> columns, const Json& rows);

/// `keys` are separated by spaces; `a/b` selects member `b` of object `a`.
void print_csv(std::string_view keys, const Json& rows, bool include_header = true);

void print_json(const Json& value);

/// Prints `text` as a single line, with control characters escaped.
void print_line(std::string_view text = {});

/// Prints a blank line followed by `lines`, unless `lines` is empty.
void print_paragraph(const std::vector<std::string>& lines);

/// Prints the object `response` as JSON or as one CSV row, or prints `summary` for the table format.
void print_result(OutputFormat format, const Json& response, std::string_view summary);

/// Describes a paginated list of the API and how to print it.
struct ListSpec {
  std::string_view path;
  const char* name;
  std::span<const Column> columns;
  std::string_view csv_keys;
  std::string_view empty_message;
};

/// Fetches pages up to `options.limit` rows. JSON and CSV are printed page by page, so their size is unbounded.
Result<int> print_list(const ListSpec& spec, const CommandOptions& options);

std::string get_string_member(const Json& object, const char* key);
/// Returns `team` or `team/agent`.
std::string format_caller(const Json& object);
/// Returns text such as `1 step` or `1,200 steps`.
std::string format_count(std::int64_t count, std::string_view noun);
std::string format_size(std::int64_t bytes);
std::string format_percentage(double ratio);
/// Converts an RFC 3339 timestamp to the form `2027-01-02 17:00:00`.
std::string format_table_time(std::string_view rfc3339);

}  // namespace loopcurb::app::commands
