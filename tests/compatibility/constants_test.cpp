#include <gtest/gtest.h>

#include <format>
#include <source_location>
#include <utility>

#include "golden_values.hpp"
#include "ledger/bloom_filter.hpp"
#include "ledger/entries.hpp"
#include "ledger/schema.hpp"
#include "ledger/totals.hpp"
#include "loopcurb/core/budget.hpp"
#include "loopcurb/policy/admission_types.hpp"

namespace loopcurb::compatibility {
namespace {

template <class E>
void expect_consecutive_values(std::initializer_list<E> enumerators,
                               std::source_location caller = std::source_location::current()) {
  int expected = 0;
  for (const E enumerator : enumerators) {
    EXPECT_EQ(static_cast<int>(enumerator), expected++) << "in the list at line " << caller.line();
  }
}

TEST(Version1Constants, StoredEnumeratorsKeepTheirValues) {
  expect_consecutive_values({Reason::none,
                             Reason::max_steps,
                             Reason::max_tokens,
                             Reason::max_usd,
                             Reason::max_duration,
                             Reason::subagents,
                             Reason::loop,
                             Reason::stopped,
                             Reason::max_concurrent,
                             Reason::budget,
                             Reason::unpriced_model,
                             Reason::unmetered_endpoint,
                             Reason::model_not_allowed,
                             Reason::too_many_tools,
                             Reason::tool_denied,
                             Reason::needs_human,
                             Reason::lost_state,
                             Reason::rate_limit,
                             Reason::budget_held,
                             Reason::bad_request,
                             Reason::unknown_key,
                             Reason::unknown_team,
                             Reason::unknown_agent,
                             Reason::unknown_upstream,
                             Reason::too_large,
                             Reason::websocket,
                             Reason::upstream_failed,
                             Reason::store_unavailable,
                             Reason::upstream_timeout,
                             Reason::forbidden_origin,
                             Reason::overloaded,
                             Reason::max_output_tokens,
                             Reason::max_tool_result_bytes});
  expect_consecutive_values({CallKind::step, CallKind::side, CallKind::unmetered});
  expect_consecutive_values({CallOutcome::ok, CallOutcome::refused, CallOutcome::answered, CallOutcome::replayed,
                             CallOutcome::provider_error, CallOutcome::failed, CallOutcome::cancelled,
                             CallOutcome::unmetered, CallOutcome::interrupted});
  expect_consecutive_values({RunState::running, RunState::completed, RunState::abandoned, RunState::limited});
  expect_consecutive_values({ToolAction::allow, ToolAction::deny, ToolAction::ask});
  expect_consecutive_values(
      {ToolOutcome::requested, ToolOutcome::ran, ToolOutcome::failed, ToolOutcome::denied, ToolOutcome::pending});
  expect_consecutive_values({CacheCause::none, CacheCause::model, CacheCause::tools, CacheCause::system,
                             CacheCause::history, CacheCause::settings, CacheCause::expired});
  expect_consecutive_values({ServiceTier::standard, ServiceTier::flex, ServiceTier::priority, ServiceTier::ultrafast});
  expect_consecutive_values({store::Breakdown::model, store::Breakdown::user});
}

TEST(Version1Constants, HashedEnumeratorsKeepTheirValues) {
  expect_consecutive_values({Period::hour, Period::day, Period::week, Period::month});
  expect_consecutive_values({Unit::usd, Unit::tokens});
  using Measure = policy::Limit::Measure;
  expect_consecutive_values({Measure::cost, Measure::tokens, Measure::requests, Measure::rate_tokens, Measure::slots});
  using store::BloomField;
  expect_consecutive_values({BloomField::team, BloomField::agent, BloomField::user, BloomField::session,
                             BloomField::run, BloomField::model, BloomField::tool, BloomField::outcome,
                             BloomField::approval});
}

TEST(Version1Constants, JournalEntryKindsKeepTheirLetters) {
  EXPECT_EQ(std::to_underlying(store::EntryKind::open), 'o');
  EXPECT_EQ(std::to_underlying(store::EntryKind::close), 'c');
  EXPECT_EQ(std::to_underlying(store::EntryKind::correction), 'x');
  EXPECT_EQ(std::to_underlying(store::EntryKind::run_end), 'e');
  EXPECT_EQ(std::to_underlying(store::EntryKind::decision), 'd');
  EXPECT_EQ(std::to_underlying(store::EntryKind::record), 'r');
}

TEST(Version1Constants, FingerprintsMatchGoldenBytes) {
  // One size for each of XXH3's code paths.
  for (const int size : {0, 3, 8, 16, 128, 240, 241, 5000}) {
    std::string input;
    for (int index = 0; index < size; ++index) input += static_cast<char>('a' + index % 26);
    const std::vector<Fingerprint> results{compute_fingerprint(input), compute_fingerprint(input, 7)};
    expect_golden_bytes(std::format("fingerprints of {} bytes", size), encode(results));
  }
  expect_golden_bytes("combined fingerprints", encode(combine_fingerprints(1, 2)));
}

/// One line for each column of each table and index. It omits the comments that SQLite keeps in a table's SQL.
std::string format_schema(store::Database& database) {
  std::string schema = std::format("format {}\n", database.query_integer("PRAGMA user_version"));
  store::RowCursor rows = database.query(R"sql(
      SELECT printf('%s %d %s %s not_null=%d default=%s key=%d autoincrement=%d', s.name, c.cid, c.name, c.type,
                    c."notnull", c.dflt_value, c.pk, instr(s.sql, 'AUTOINCREMENT') > 0)
        FROM sqlite_schema s, pragma_table_info(s.name) c WHERE s.type = 'table'
      UNION ALL SELECT sql FROM sqlite_schema WHERE type != 'table' AND sql IS NOT NULL
      ORDER BY 1)sql");
  while (rows.next()) schema.append(rows.get_bytes(0)).append("\n");
  return schema;
}

TEST(Version1Constants, FirstMigrationCreatesSchemaOfFixture) {
  const TempDirectory directory;
  extract_fixture("embedded", directory.get_path());
  store::Database fixture_database(directory.get_path() / "data/ledger.db");
  const std::string expected = format_schema(fixture_database);
  ASSERT_TRUE(expected.contains("state 1 folded INTEGER")) << expected;

  std::ofstream(directory.get_path() / "new.db").close();
  store::Database new_database(directory.get_path() / "new.db");
  store::migrate(new_database, store::get_ledger_migrations().first(1));
  EXPECT_EQ(format_schema(new_database), expected);
}

}  // namespace
}  // namespace loopcurb::compatibility
