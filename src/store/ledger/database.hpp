#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <type_traits>

#include "loopcurb/core/result.hpp"
#include "loopcurb/core/time.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace loopcurb::store {

/// Rolls back a database transaction. It never leaves this module: `catch_database_error` converts it to a Result.
class DatabaseError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class Operation>
Result<std::invoke_result_t<Operation>> catch_database_error(const Operation& operation) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Operation>>) {
      operation();
      return {};
    } else {
      return operation();
    }
  } catch (const DatabaseError& error) {
    return std::unexpected(error.what());
  }
}

struct Blob {
  std::string_view bytes;
};

/// One execution of a prepared statement.
class RowCursor {
 public:
  explicit RowCursor(sqlite3_stmt* statement) : statement_(statement) {}

  bool next();
  std::int64_t get_integer(int column) const;
  Time get_time(int column) const { return Time(Duration(get_integer(column))); }
  /// The view is valid until `next` is called.
  std::string_view get_bytes(int column) const;

  void bind(int index, std::int64_t number);
  void bind(int index, Duration duration) { bind(index, duration.count()); }
  void bind(int index, Time time) { bind(index, time.time_since_epoch()); }
  void bind(int index, std::string_view text);
  void bind(int index, Blob blob);

 private:
  struct StatementResetter {
    void operator()(sqlite3_stmt* statement) const;
  };

  std::unique_ptr<sqlite3_stmt, StatementResetter> statement_;
};

/// A SQLite connection. Not thread-safe.
class Database {
 public:
  /// `file` must exist.
  explicit Database(const std::filesystem::path& file);

  /// `sql` must be a literal: its prepared statement is cached by address. Text and blob `arguments` are not copied, so
  /// they must outlive the cursor.
  RowCursor query(const char* sql, const auto&... arguments) {
    RowCursor rows(get_prepared_statement(sql));
    [[maybe_unused]] int index = 0;
    (rows.bind(++index, arguments), ...);
    return rows;
  }

  /// Returns the number of changed rows.
  int execute(const char* sql, const auto&... arguments) {
    query(sql, arguments...).next();
    return get_changed_row_count();
  }

  /// Returns the first column of the first row, or 0 if there is no row.
  std::int64_t query_integer(const char* sql, const auto&... arguments) {
    RowCursor rows = query(sql, arguments...);
    return rows.next() ? rows.get_integer(0) : 0;
  }

  void execute_script(const char* sql);

  /// Each runs `operation` in one transaction.
  auto run_read_transaction(const auto& operation) { return run_transaction("BEGIN", operation); }
  auto run_write_transaction(const auto& operation) { return run_transaction("BEGIN IMMEDIATE", operation); }

  void release_memory();

 private:
  struct HandleDeleter {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  /// A no-op after a commit.
  struct TransactionRollback {
    void operator()(sqlite3* connection) const;
  };

  template <class Operation>
  auto run_transaction(const char* begin_sql, const Operation& operation) {
    execute(begin_sql);
    const std::unique_ptr<sqlite3, TransactionRollback> guard(connection_.get());
    if constexpr (std::is_void_v<std::invoke_result_t<Operation>>) {
      operation();
      execute("COMMIT");
    } else {
      auto value = operation();
      execute("COMMIT");
      return value;
    }
  }

  sqlite3_stmt* get_prepared_statement(const char* sql);
  int get_changed_row_count() const;

  std::unique_ptr<sqlite3, HandleDeleter> connection_;
  boost::unordered_flat_map<const char*, std::unique_ptr<sqlite3_stmt, HandleDeleter>> statements_;
};

}  // namespace loopcurb::store
