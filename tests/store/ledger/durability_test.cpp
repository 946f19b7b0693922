#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>

#include "ledger/schema.hpp"
#include "store/fixtures.hpp"

namespace loopcurb::store {
namespace {

namespace fs = std::filesystem;

/// Simulates a full disk: during this object's lifetime, file writes beyond the first byte fail.
class FileSizeLimit {
 public:
  FileSizeLimit() {
    ::getrlimit(RLIMIT_FSIZE, &original_limit_);
    const rlimit limit{1, original_limit_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { ::setrlimit(RLIMIT_FSIZE, &original_limit_); }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;

 private:
  rlimit original_limit_{};
};

class Durability : public LedgerTest {
 protected:
  /// Counters shared between the child process and the parent.
  struct Progress {
    std::atomic<std::int64_t> opened;
    std::atomic<std::int64_t> closed;
  };

  ~Durability() override { ::munmap(progress, sizeof(Progress)); }

  /// Forks a child that records calls with a hold of 1000 and a cost of 100, and kills it after `call_count` more
  /// calls.
  void kill_child_after(std::int64_t call_count) {
    storage.reset();
    const std::int64_t target_count = progress->closed + call_count;
    const pid_t child = ::fork();
    if (child == 0) serve_until_killed();
    EXPECT_TRUE(wait_until([&] { return progress->closed >= target_count; }));
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
  }

  [[noreturn]] void serve_until_killed() {
    restart();
    for (int i = 0; i < 10'000'000; ++i) {
      CallRecord record = make_call("run", progress->opened + 1);
      record.cost = 1000;
      StoreClient{storage->get_store()}.put("steps", std::to_string(record.step), 240h);
      if (!get_ledger().open_call(record)) continue;
      ++progress->opened;
      record.cost = 100;
      get_ledger().close_call(record);
      ++progress->closed;
    }
    ::_exit(1);
  }

  Progress* progress = static_cast<Progress*>(
      ::mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

TEST_F(Durability, LosesNoCallOnSigkill) {
  std::int64_t kill_count = 0;
  for (const std::int64_t call_count : {1, 300, 5000, 40, 12'000, 2500}) {
    kill_child_after(call_count);
    ++kill_count;
    clock.advance(24h);
    // On odd iterations, `LedgerQueries::open` runs before any proxy has restarted.
    if (kill_count % 2 == 0) restart();
    const ReportRow total = unwrap(unwrap(LedgerQueries::open(data_dir))->query_report(Grouping::team, {}, {})).at(0);
    const std::int64_t settled = total.calls - total.estimated_calls;
    // Each kill may fall between a ledger write and the update of `progress`.
    EXPECT_THAT(total.calls - progress->opened, testing::AllOf(testing::Ge(0), testing::Le(kill_count)));
    EXPECT_THAT(settled - progress->closed, testing::AllOf(testing::Ge(0), testing::Le(kill_count)));
    EXPECT_EQ(total.cost, settled * 100 + total.estimated_calls * 1000);
  }
  EXPECT_GE(std::stoll(StoreClient{storage->get_store()}.get("steps")), progress->opened);
  EXPECT_GE(query_run("run").steps, progress->opened);
}

TEST_F(Durability, ChargesInterruptedCallItsHoldOnce) {
  ASSERT_TRUE(get_ledger().open_call(make_call("run", 1)));
  storage.reset();
  EXPECT_EQ(unwrap(unwrap(LedgerQueries::open(data_dir))->query_calls({})).items.size(), 1);
  restart();
  EXPECT_EQ(storage->get_interrupted_calls().size(), 1);
  restart();
  EXPECT_THAT(storage->get_interrupted_calls(), IsEmpty());
  ASSERT_EQ(query_calls().size(), 1);
  EXPECT_EQ(query_calls()[0].outcome, CallOutcome::interrupted);
  EXPECT_TRUE(query_calls()[0].estimated);
  EXPECT_EQ(query_team_report().cost, 100);
}

TEST_F(Durability, ExternalReaderSeesClosedCallsAndDoesNotChargeOpenCalls) {
  const auto external_reader = unwrap(LedgerQueries::open(data_dir));
  ASSERT_TRUE(get_ledger().open_call(make_call()));
  for (std::int64_t count = 1; count <= 20; ++count) {
    get_ledger().close_call(make_call());
    ASSERT_EQ(unwrap(external_reader->query_report(Grouping::team, {}, {})).at(0).calls, count);
  }
  EXPECT_EQ(query_team_report().calls, 20);
}

TEST_F(Durability, RefusesNewCallsOnFullDiskAndKeepsInFlightCalls) {
  // Together these exceed the journal's capacity.
  std::vector<CallRecord> in_flight_calls(100);
  for (CallRecord& record : in_flight_calls) {
    record = make_call();
    ASSERT_TRUE(get_ledger().open_call(record));
    record.tool_calls = {{.arguments = std::string(200'000, 'x')}};
  }
  bool refused = false;
  {
    const FileSizeLimit full_disk;
    get_ledger().close_call(make_call());
    refused = wait_until([&] { return !get_ledger().is_healthy(); }) && !get_ledger().open_call(make_call());
    for (const CallRecord& record : in_flight_calls) get_ledger().close_call(record);
  }
  EXPECT_TRUE(refused);
  ASSERT_TRUE(wait_until([&] { return get_ledger().is_healthy(); }));
  restart();
  EXPECT_EQ(query_team_report().calls, 101);
  EXPECT_EQ(query_team_report().estimated_calls, 0);
  EXPECT_TRUE(get_ledger().open_call(make_call()));
}

TEST_F(Durability, KeepsCheckpointedCallsWhenJournalIsDeleted) {
  get_ledger().close_call(make_call());
  storage.reset();
  fs::remove(data_dir / "journal");
  restart();
  get_ledger().close_call(make_call());
  EXPECT_EQ(query_team_report().calls, 2);
}

TEST_F(Durability, RejectsLockedDataDir) {
  EXPECT_THAT(Storage::open({.data_dir = data_dir}).error_or(""), HasSubstr("locked by another loopcurb process"));
}

TEST_F(Durability, CreatesDataDirWithOwnerOnlyPermissions) {
  EXPECT_EQ(fs::status(data_dir).permissions(), fs::perms::owner_all);
  for (const fs::directory_entry& file : fs::directory_iterator(data_dir)) {
    EXPECT_EQ(file.status().permissions(), fs::perms::owner_read | fs::perms::owner_write) << file;
  }
}

TEST_F(Durability, ReportsMissingOrInvalidDatabase) {
  EXPECT_THAT(LedgerQueries::open(scratch_dir.get_path()).error_or(""), HasSubstr("no ledger"));
  std::ofstream(scratch_dir.get_path() / "ledger.db") << std::string(5000, 'x');
  EXPECT_THAT(Storage::open({.data_dir = scratch_dir.get_path()}).error_or(""),
              HasSubstr("ledger.db: file is not a database"));
}

TEST_F(Durability, RollsBackAllMigrationsWhenOneFails) {
  get_ledger().close_call(make_call());
  storage.reset();
  Database database(data_dir / "ledger.db");
  std::vector<const char*> migrations(get_ledger_migrations().begin(), get_ledger_migrations().end());
  migrations.push_back("CREATE TABLE later AS SELECT sum(calls) AS calls FROM blocks");
  migrations.push_back("NOT SQL");
  EXPECT_THROW(migrate(database, migrations), DatabaseError);
  migrations.pop_back();
  migrate(database, migrations);
  EXPECT_EQ(database.query_integer("SELECT calls FROM later"), 1);
}

TEST_F(Durability, RejectsNewerSchemaVersion) {
  storage.reset();
  Database(data_dir / "ledger.db")
      .execute_script(("PRAGMA user_version = " + std::to_string(get_ledger_migrations().size() + 1)).c_str());
  EXPECT_THAT(Storage::open({.data_dir = data_dir}).error_or(""), HasSubstr("newer loopcurb"));
  EXPECT_THAT(LedgerQueries::open(data_dir).error_or(""), HasSubstr("newer loopcurb"));
}

}  // namespace
}  // namespace loopcurb::store
