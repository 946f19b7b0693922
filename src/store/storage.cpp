#include "loopcurb/store/storage.hpp"

#include <fmt/format.h>

#include <csignal>

#include "data_dir.hpp"
#include "fleet/ledger_replicator.hpp"
#include "fleet/shared_store.hpp"
#include "ledger/checkpointer.hpp"
#include "ledger/reader.hpp"
#include "ledger/schema.hpp"

namespace loopcurb::store {
namespace {

using namespace std::chrono_literals;

template <class T>
T unwrap_or_throw(Result<T> result) {
  if (!result) throw DatabaseError(result.error());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

LedgerWriter open_ledger_writer(const DataDir& data_directory, bool is_publishing) {
  Database database(data_directory.get_database_path());
  migrate(database, get_ledger_migrations());
  LedgerWriter writer(std::move(database));
  writer.set_publishing(is_publishing);
  return writer;
}

class DiskStorage final : public Storage {
 public:
  DiskStorage(const DataDir& data_directory, const StorageOptions& options)
      : lock_(unwrap_or_throw(data_directory.acquire_lock())),
        journal_(unwrap_or_throw(RingBuffer::open(data_directory.get_journal_path(), Journal::kLimits)), options.clock),
        checkpointer_(journal_, open_ledger_writer(data_directory, !options.shared_url.empty()), options.clock,
                      options.retention),
        reader_(Database(data_directory.get_database_path()), options.clock,
                [this](LedgerReader::QueryScope scope) { return sync_database(scope); }) {
    unwrap_or_throw(checkpointer_.apply_journal());
    if (options.shared_url.empty()) {
      open_embedded_store(data_directory, options.clock);
    } else {
      join_fleet(unwrap_or_throw(RedisEndpoint::parse(options.shared_url, options.shared_ca_file)), options.clock);
    }
    interrupted_calls_ = unwrap_or_throw(checkpointer_.run_with_writer([](LedgerWriter& writer) {
      writer.charge_open_calls([] { return true; });
      return writer.take_interrupted_calls();
    }));
    checkpointer_.start([this] {
      if (embedded_store_) embedded_store_->release_memory();
    });
  }

  ~DiskStorage() override { checkpointer_.stop(); }

  Store& get_store() override { return shared_store_ ? static_cast<Store&>(*shared_store_) : *embedded_store_; }
  Ledger& get_ledger() override { return journal_; }
  LedgerQueries& get_ledger_queries() override { return reader_; }
  const std::vector<CallRecord>& get_interrupted_calls() const override { return interrupted_calls_; }
  bool take_restore_request() override { return shared_store_ && shared_store_->take_restore_request(); }

 private:
  void open_embedded_store(const DataDir& data_directory, const Clock& clock) {
    auto durable_records = unwrap_or_throw(
        checkpointer_.run_with_writer([&](LedgerWriter& writer) { return writer.read_durable_records(clock()); }));
    embedded_store_.emplace(
        clock, unwrap_or_throw(RingBuffer::open(data_directory.get_records_path(), RecordLog::kLimits)),
        std::move(durable_records), [this](const DurableRecord& record) { journal_.persist_record(record); });
  }

  void join_fleet(const RedisEndpoint& endpoint, const Clock& clock) {
    const ReplicaId replica_id =
        unwrap_or_throw(checkpointer_.run_with_writer([](LedgerWriter& writer) { return writer.get_replica_id(); }));
    shared_store_ = unwrap_or_throw(
        SharedStore::open({.endpoint = endpoint, .replica_id = static_cast<std::uint64_t>(replica_id)}));
    replicator_.emplace(endpoint, *shared_store_, checkpointer_, clock);
  }

  Result<> sync_database(LedgerReader::QueryScope scope) {
    const Result<> checkpoint_result = checkpointer_.apply_journal();
    return checkpoint_result && replicator_ && scope == LedgerReader::QueryScope::fleet ? replicator_->pull()
                                                                                        : checkpoint_result;
  }

  FileDescriptor lock_;
  Journal journal_;
  Checkpointer checkpointer_;
  LedgerReader reader_;
  std::vector<CallRecord> interrupted_calls_;
  // Either `embedded_store_` is set, or both `shared_store_` and `replicator_` are.
  std::optional<EmbeddedStore> embedded_store_;
  std::unique_ptr<SharedStore> shared_store_;
  std::optional<LedgerReplicator> replicator_;
};

/// Applies a data dir's journal from another process, whether the proxy is busy, idle or not running.
class ExternalCheckpointer {
 public:
  explicit ExternalCheckpointer(const DataDir& data_directory)
      : data_dir_(data_directory),
        journal_(unwrap_or_throw(RingBuffer::open(data_directory.get_journal_path(), Journal::kLimits))),
        writer_(Database(data_directory.get_database_path())) {}

  Result<> sync_database() {
    const std::scoped_lock lock(mutex_);
    return catch_database_error([this] {
      // Check the lock first: a proxy that exits during `apply_journal` may leave an unapplied close entry in the
      // journal.
      const bool was_unlocked = !data_dir_.is_locked();
      writer_.apply_journal(journal_, [](RingBuffer::Position) {});
      if (was_unlocked) {
        writer_.charge_open_calls([this] { return !data_dir_.is_locked(); });
      } else if (get_steady_time() > next_sync_time_) {
        wait_for_fleet_sync();
      }
    });
  }

 private:
  void wait_for_fleet_sync() {
    const std::int64_t sync_id = writer_.request_sync();
    const SteadyTime deadline = get_steady_time() + 20s;
    while (!writer_.is_sync_complete(sync_id) && get_steady_time() < deadline && data_dir_.is_locked())
      std::this_thread::sleep_for(10ms);
    next_sync_time_ = get_steady_time() + 1s;
  }

  std::mutex mutex_;
  DataDir data_dir_;
  RingBuffer journal_;
  LedgerWriter writer_;
  SteadyTime next_sync_time_;
};

}  // namespace

Result<std::unique_ptr<Storage>> Storage::open(const StorageOptions& options) {
  // Turn an exceeded file size limit or a closed connection into an error instead of process termination.
  for (const int signal_number : {SIGXFSZ, SIGPIPE}) std::ignore = std::signal(signal_number, SIG_IGN);
  return catch_database_error(
      [&]() -> std::unique_ptr<Storage> { return std::make_unique<DiskStorage>(DataDir{options.data_dir}, options); });
}

Result<std::unique_ptr<LedgerQueries>> LedgerQueries::open(const std::filesystem::path& data_dir) {
  const DataDir data_directory{data_dir};
  if (::access(data_directory.get_database_path().c_str(), R_OK) != 0) {
    return std::unexpected(fmt::format("no ledger is readable in {}: {}", data_dir.string(), format_errno()));
  }
  return catch_database_error([&]() -> std::unique_ptr<LedgerQueries> {
    Database database(data_directory.get_database_path());
    require_current_schema(database);
    const auto checkpointer = std::make_shared<ExternalCheckpointer>(data_directory);
    return std::make_unique<LedgerReader>(
        std::move(database), get_system_time,
        [checkpointer](LedgerReader::QueryScope) { return checkpointer->sync_database(); });
  });
}

}  // namespace loopcurb::store
