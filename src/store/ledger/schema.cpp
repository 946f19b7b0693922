#include "ledger/schema.hpp"

#include <fmt/format.h>

#include <array>

namespace loopcurb::store {
namespace {

// Times are microseconds since the Unix epoch. `origin` is a replica id: 0 for this data dir, otherwise another
// proxy's.
constexpr const char* kSchemaVersion1 = R"sql(
  CREATE TABLE state(
    identity INTEGER,  -- this data dir's replica id in a fleet
    folded INTEGER,    -- the checkpoint: journal entries before this position are applied
    publishes INTEGER,
    feed_cursor TEXT,
    pulls_wished INTEGER, pulls_granted INTEGER);
  INSERT INTO state VALUES(random() | 1, 0, 0, '0', 0, 0);

  CREATE TABLE open_calls(id INTEGER PRIMARY KEY, charged INTEGER, call BLOB);

  CREATE TABLE blocks(
    id INTEGER PRIMARY KEY AUTOINCREMENT, origin INTEGER, calls INTEGER,
    first_time INTEGER, last_time INTEGER, first_call INTEGER, last_call INTEGER,
    tags BLOB, tool_outcomes BLOB);
  CREATE INDEX blocks_by_time ON blocks(last_time, first_time);
  CREATE INDEX blocks_by_origin ON blocks(origin);
  CREATE TABLE block_calls(block INTEGER PRIMARY KEY, calls BLOB);

  CREATE TABLE runs(
    place INTEGER PRIMARY KEY,  -- the CallPosition of the run's first call
    id TEXT, team TEXT,
    outcome TEXT,               -- the outcome's name; empty if completed
    idle_since INTEGER,         -- last_seen if the run is running and was served locally, otherwise 0
    run BLOB);
  CREATE UNIQUE INDEX runs_by_id ON runs(id, team);
  CREATE INDEX runs_by_outcome ON runs(outcome) WHERE outcome != '';
  CREATE INDEX runs_by_idleness ON runs(idle_since) WHERE idle_since != 0;

  CREATE TABLE totals(
    id INTEGER PRIMARY KEY AUTOINCREMENT, breakdown INTEGER, span INTEGER, rolled_up INTEGER, start INTEGER,
    own INTEGER, totals BLOB);
  CREATE INDEX totals_by_time ON totals(breakdown, span, rolled_up, start);

  CREATE TABLE records(key BLOB PRIMARY KEY, expires INTEGER, record BLOB);
  CREATE INDEX records_by_expiry ON records(expires);

  CREATE TABLE outbox(id INTEGER PRIMARY KEY AUTOINCREMENT, entries BLOB);
  CREATE TABLE imported(origin INTEGER PRIMARY KEY, parcel INTEGER, seen INTEGER);
)sql";

constexpr std::array kMigrations{kSchemaVersion1};

std::size_t read_schema_version(Database& database, std::size_t max_version) {
  const auto version = static_cast<std::size_t>(database.query_integer("PRAGMA user_version"));
  if (version > max_version) {
    throw DatabaseError(fmt::format(
        "the ledger has schema version {}, written by a newer loopcurb; the maximum supported version is {}", version,
        max_version));
  }
  return version;
}

}  // namespace

std::span<const char* const> get_ledger_migrations() { return kMigrations; }

void migrate(Database& database, std::span<const char* const> migrations) {
  const std::size_t version = read_schema_version(database, migrations.size());
  if (version == migrations.size()) return;
  database.execute_script("PRAGMA journal_mode = WAL");
  database.run_write_transaction([&] {
    for (const char* script : migrations.subspan(version)) database.execute_script(script);
    database.execute_script(fmt::format("PRAGMA user_version = {}", migrations.size()).c_str());
  });
}

void require_current_schema(Database& database) {
  if (const std::size_t version = read_schema_version(database, kMigrations.size()); version < kMigrations.size()) {
    throw DatabaseError(fmt::format("the ledger has schema version {}, expected {}; `loopcurb serve` migrates it",
                                    version, kMigrations.size()));
  }
}

}  // namespace loopcurb::store
