#include "fleet/ledger_replicator.hpp"

#include <spdlog/spdlog.h>

#include <condition_variable>

#include "fleet/lua_scripts.hpp"
#include "ledger/serialization.hpp"

namespace loopcurb::store {
namespace {

constexpr auto kPublishInterval = std::chrono::milliseconds(250);
constexpr auto kFeedTimeout = std::chrono::milliseconds(1500);
constexpr std::int64_t kMaxBatchesPerPublish = 16;
constexpr std::size_t kFullPageBytes = 512U << 10U;

}  // namespace

LedgerReplicator::LedgerReplicator(const RedisEndpoint& endpoint, const Store& store, Checkpointer& checkpointer,
                                   Clock clock)
    : store_(store),
      checkpointer_(checkpointer),
      clock_(std::move(clock)),
      script_(endpoint, get_feed_script()),
      thread_([this](const std::stop_token& stop_token) { run_loop(stop_token); }) {}

Result<> LedgerReplicator::pull() {
  const std::scoped_lock lock(pull_mutex_);
  while (true) {
    const Result<std::string> cursor =
        checkpointer_.run_with_writer([](LedgerWriter& writer) { return writer.get_replication_cursor(); });
    if (!cursor) return std::unexpected(cursor.error());
    const Result<std::string> page = run_script({"read", *cursor, std::to_string(kFullPageBytes)});
    if (!page) return std::unexpected(page.error());
    const std::size_t space = page->find(' ');
    std::string_view remaining = std::string_view(*page).substr(space + 1);
    if (remaining.empty()) return {};
    const Result<> imported = checkpointer_.run_with_writer([&](LedgerWriter& writer) {
      std::vector<ReplicationBatch> replication_batches;
      while (!remaining.empty())
        replication_batches.push_back(decode_stored<ReplicationBatch>(take_encoded(remaining)));
      writer.import_batches(replication_batches, page->substr(0, space), clock_());
    });
    // A busy fleet always has more. A page that is not full was all there was when it was read.
    if (!imported || page->size() < kFullPageBytes) return imported;
  }
}

void LedgerReplicator::run_loop(const std::stop_token& stop_token) {
  std::mutex idle;
  std::condition_variable_any never;
  bool publishing = true;
  for (bool last = false; !last;) {
    std::unique_lock lock(idle);
    last = never.wait_for(lock, stop_token, kPublishInterval, [&] { return stop_token.stop_requested(); });
    const Result<> published = publish();
    if (std::exchange(publishing, published.has_value()) && !published && store_.is_healthy()) {
      spdlog::warn("Calls are not reaching the fleet's history for now: {}", published.error());
    }
    if (const auto sync_id =
            checkpointer_.run_with_writer([](LedgerWriter& writer) { return writer.get_pending_sync(); }).value_or(0)) {
      std::ignore = pull();
      std::ignore = checkpointer_.run_with_writer([sync_id](LedgerWriter& writer) { writer.complete_sync(sync_id); });
    }
  }
}

Result<> LedgerReplicator::publish() {
  std::ignore = checkpointer_.apply_journal();
  while (true) {
    const auto replication_batches =
        checkpointer_.run_with_writer([](LedgerWriter& writer) { return writer.read_outbox(kMaxBatchesPerPublish); });
    if (!replication_batches) return std::unexpected(replication_batches.error());
    if (replication_batches->empty()) return {};
    std::vector<std::string> words{"publish"};
    for (const ReplicationBatch& replication_batch : *replication_batches)
      words.emplace_back(encode(replication_batch));
    if (const auto sent = run_script({words.begin(), words.end()}); !sent) return std::unexpected(sent.error());
    const Result<> marked = checkpointer_.run_with_writer(
        [&](LedgerWriter& writer) { writer.mark_sent(replication_batches->back().sequence_number); });
    if (!marked || std::ssize(*replication_batches) < kMaxBatchesPerPublish) return marked;
  }
}

Result<std::string> LedgerReplicator::run_script(const std::vector<std::string_view>& arguments) {
  const std::scoped_lock lock(script_mutex_);
  if (!store_.is_healthy()) return std::unexpected("the store is unavailable");
  return script_.run(arguments, get_steady_time() + kFeedTimeout);
}

}  // namespace loopcurb::store
