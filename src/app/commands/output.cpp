#include "commands/output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "loopcurb/core/text.hpp"

namespace loopcurb::app::commands {
namespace {

constexpr std::size_t kMaxTruncatedCellBytes = 72;
constexpr std::int64_t kDefaultTableRowCount = 50;
constexpr std::int64_t kRowsPerRequest = 1000;

/// Returns the width of `text` in terminal cells. fmt computes it but exposes it only through its padding.
std::size_t compute_display_width(const std::string& text) {
  const std::size_t field_width = 2 * text.size();
  return field_width - (fmt::formatted_size("{:<{}}", text, field_width) - text.size());
}

/// Returns 2, or more if the largest amount in the column is below $1.
int compute_usd_decimals(const Json& rows, const char* key) {
  double max_amount = 0;
  for (const Json& row : rows)
    max_amount = std::max(max_amount, row.contains(key) ? std::abs(row[key].get<double>()) : 0);
  return max_amount >= 1 || max_amount == 0 ? 2 : max_amount >= 0.001 ? 4 : 6;
}

std::string format_cell(const Json& value, Column::Kind kind, int decimals) {
  using enum Column::Kind;
  if (value.is_null() || (kind == nonzero_count && value == 0)) return {};
  switch (kind) {
    case text: return escape_control_characters(value.get<std::string>());
    case truncated_text: {
      const auto full_text = value.get<std::string>();
      return escape_control_characters(truncate_utf8(full_text, kMaxTruncatedCellBytes)) +
             (full_text.size() > kMaxTruncatedCellBytes ? "…" : "");
    }
    case time: return escape_control_characters(format_table_time(value.get<std::string>()));
    case count:
    case nonzero_count: return fmt::format("{}", fmt::group_digits(value.get<std::uint64_t>()));
    case usd: return fmt::format("{}${:.{}f}", value < 0 ? "-" : "", std::abs(value.get<double>()), decimals);
    case percentage: return format_percentage(value.get<double>());
    case bytes: break;
  }
  return format_size(value.get<std::int64_t>());
}

/// Returns the header and each row's cell, padded to equal width; an empty vector if all cells are empty.
std::vector<std::string> format_column(const Column& column, const Json& rows) {
  const int decimals = column.kind == Column::Kind::usd ? compute_usd_decimals(rows, column.key) : 0;
  std::vector<std::string> cells{std::string(column.header)};
  for (const Json& row : rows) cells.push_back(format_cell(row.value(column.key, Json()), column.kind, decimals));
  if (std::all_of(cells.begin() + 1, cells.end(), [](const std::string& cell) { return cell.empty(); })) return {};

  std::size_t width = 0;
  for (const std::string& cell : cells) width = std::max(width, compute_display_width(cell));
  for (std::string& cell : cells) {
    cell.insert(column.kind >= Column::Kind::count ? 0 : cell.size(), width - compute_display_width(cell), ' ');
  }
  return cells;
}

std::vector<std::string> split_keys(std::string_view keys) {
  std::vector<std::string> key_list;
  for (const auto key : std::views::split(keys, ' ')) key_list.emplace_back(key.begin(), key.end());
  return key_list;
}

/// Prints a list incrementally, one page at a time.
class ListPrinter {
 public:
  ListPrinter(const ListSpec& spec, OutputFormat format) : spec_(spec), format_(format) {}

  std::int64_t get_row_count() const { return row_count_; }

  void add_rows(const Json& rows) {
    if (format_ == OutputFormat::csv) print_csv(spec_.csv_keys, rows, row_count_ == 0);
    if (format_ == OutputFormat::json && row_count_ == 0) fmt::print("{{\"{}\": [", spec_.name);
    for (const Json& row : rows) {
      if (format_ == OutputFormat::json) fmt::print("{}\n  {}", row_count_ == 0 ? "" : ",", admin::format_json(row));
      if (format_ == OutputFormat::table) table_.push_back(row);
      ++row_count_;
    }
  }

  void finish(bool has_more) const {
    if (format_ == OutputFormat::json) fmt::print("\n]}}\n");
    if (format_ != OutputFormat::table) return;
    if (table_.empty())
      print_line(spec_.empty_message);
    else
      print_table(spec_.columns, table_);
    if (has_more) fmt::print("\nShowing the newest {} rows. Use --limit for more.\n", row_count_);
  }

 private:
  const ListSpec& spec_;
  OutputFormat format_;
  std::int64_t row_count_ = 0;
  Json table_ = Json::array();
};

}  // namespace

void print_table(std::span<const Column> columns, const Json& rows) {
  std::vector<std::string> lines(rows.size() + 1);
  for (const Column& column : columns) {
    const std::vector<std::string> cells = format_column(column, rows);
    for (std::size_t i = 0; i < cells.size(); ++i) lines[i] += cells[i] + "  ";
  }
  for (const std::string& line : lines) fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
}

void print_csv(std::string_view keys, const Json& rows, bool include_header) {
  std::string header(keys);
  std::ranges::replace(header, '/', '_');
  if (include_header) fmt::print("{}", admin::format_csv_row(split_keys(header)));

  std::vector<Json::json_pointer> pointers;
  for (const std::string& key : split_keys(keys)) pointers.emplace_back('/' + key);
  for (const Json& row : rows) {
    Json cells = Json::array();
    for (const auto& pointer : pointers) cells.push_back(row.contains(pointer) ? row[pointer] : Json());
    fmt::print("{}", admin::format_csv_row(cells));
  }
}

void print_json(const Json& value) { fmt::print("{}\n", admin::format_json(value, 2)); }

void print_line(std::string_view text) { fmt::print("{}\n", escape_control_characters(text)); }

void print_paragraph(const std::vector<std::string>& lines) {
  if (!lines.empty()) print_line();
  for (const std::string& line : lines) print_line(line);
}

void print_result(OutputFormat format, const Json& response, std::string_view summary) {
  switch (format) {
    case OutputFormat::table: print_line(summary); break;
    case OutputFormat::json: print_json(response); break;
    case OutputFormat::csv:
      fmt::print("{}{}", admin::format_csv_header(response), admin::format_csv_row(response));
      break;
  }
}

Result<int> print_list(const ListSpec& spec, const CommandOptions& options) {
  const std::int64_t default_limit =
      options.format == OutputFormat::table ? kDefaultTableRowCount : std::numeric_limits<std::int64_t>::max();
  const std::int64_t limit = options.limit > 0 ? options.limit : default_limit;
  AdminClient client(options.connection);
  ListPrinter printer(spec, options.format);
  Query query = options.query;
  for (bool has_more = true; has_more && printer.get_row_count() < limit;) {
    query["limit"] = std::to_string(std::min(limit - printer.get_row_count(), kRowsPerRequest));
    const auto page = client.get({spec.path}, query);
    if (!page) return std::unexpected(page.error());
    printer.add_rows(page->at(spec.name));
    query["cursor"] = get_string_member(*page, "next_cursor");
    has_more = !query["cursor"].empty();
  }
  printer.finish(!query["cursor"].empty());
  return 0;
}

std::string get_string_member(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : std::string();
}

std::string format_caller(const Json& object) {
  const std::string agent = get_string_member(object, "agent");
  return get_string_member(object, "team") + (agent.empty() ? "" : '/' + agent);
}

std::string format_count(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(static_cast<std::uint64_t>(count)), noun, count == 1 ? "" : "s");
}

std::string format_size(std::int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (std::abs(size) < 1e3) return fmt::format("{} B", bytes);
  return std::abs(size) < 1e6 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{:.1f} MB", size / 1e6);
}

std::string format_percentage(double ratio) {
  return fmt::format("{:.{}f}%", 100 * ratio, ratio > 0 && ratio < 0.1 ? 1 : 0);
}

std::string format_table_time(std::string_view rfc3339) {
  std::string text(rfc3339.substr(0, rfc3339.find('Z')));
  std::ranges::replace(text, 'T', ' ');
  return text;
}

}  // namespace loopcurb::app::commands
