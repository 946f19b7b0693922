#include "ledger/database.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

namespace loopcurb::store {
namespace {

constexpr int kBusyTimeoutMs = 5000;

[[noreturn]] void throw_last_error(sqlite3* connection) {
  const char* file = sqlite3_db_filename(connection, "main");
  throw DatabaseError(fmt::format("{}: {}", file == nullptr ? "the ledger" : file, sqlite3_errmsg(connection)));
}

/// SQLite binds a null pointer as NULL, not as an empty value.
const char* get_non_null_data(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

void RowCursor::StatementResetter::operator()(sqlite3_stmt* statement) const { sqlite3_reset(statement); }

bool RowCursor::next() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) throw_last_error(sqlite3_db_handle(statement_.get()));
  return status == SQLITE_ROW;
}

std::int64_t RowCursor::get_integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::string_view RowCursor::get_bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void RowCursor::bind(int index, std::int64_t number) { sqlite3_bind_int64(statement_.get(), index, number); }

void RowCursor::bind(int index, std::string_view text) {
  sqlite3_bind_text64(statement_.get(), index, get_non_null_data(text), text.size(), SQLITE_STATIC, SQLITE_UTF8);
}

void RowCursor::bind(int index, Blob blob) {
  sqlite3_bind_blob64(statement_.get(), index, get_non_null_data(blob.bytes), blob.bytes.size(), SQLITE_STATIC);
}

void Database::HandleDeleter::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void Database::HandleDeleter::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

void Database::TransactionRollback::operator()(sqlite3* connection) const {
  if (sqlite3_get_autocommit(connection) == 0) sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
}

Database::Database(const std::filesystem::path& file) {
  // Memory statistics would take a mutex on every allocation.
  [[maybe_unused]] static const int kConfigured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(file.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (status != SQLITE_OK) throw DatabaseError(fmt::format("{}: {}", file.string(), sqlite3_errstr(status)));
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  execute_script(
      "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;"
      "PRAGMA journal_size_limit = 8388608");
}

void Database::execute_script(const char* sql) {
  if (sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) throw_last_error(connection_.get());
}

void Database::release_memory() { sqlite3_db_release_memory(connection_.get()); }

sqlite3_stmt* Database::get_prepared_statement(const char* sql) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* new_statement = nullptr;
    if (sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &new_statement, nullptr) !=
        SQLITE_OK) {
      throw_last_error(connection_.get());
    }
    statement.reset(new_statement);
  }
  return statement.get();
}

int Database::get_changed_row_count() const { return sqlite3_changes(connection_.get()); }

}  // namespace loopcurb::store
