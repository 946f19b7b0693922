#include "ledger/checkpointer.hpp"

#include <spdlog/spdlog.h>

namespace loopcurb::store {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheckpointInterval = 1s;
constexpr Duration kRetryInterval = 250ms;
// Delay between compaction steps, which lets queries acquire `mutex_`.
constexpr Duration kCompactionStepInterval = 10ms;
constexpr int kIterationsPerCompaction = 10;

}  // namespace

void Checkpointer::start(std::function<void()> on_idle) {
  thread_ = std::jthread(
      [this, on_idle = std::move(on_idle)](const std::stop_token& stop_token) { run_loop(stop_token, on_idle); });
}

void Checkpointer::stop() {
  thread_ = {};
  // Each checkpoint moves entries from the journal's overflow queue into its ring buffer.
  while (apply_journal() && journal_.get_ring().get_used_bytes() > 0) {
  }
}

Result<> Checkpointer::apply_journal() {
  const std::scoped_lock lock(mutex_);
  const Result<> result = catch_database_error([this] {
    writer_.apply_journal(journal_.get_ring(),
                          [this](RingBuffer::Position position) { journal_.set_checkpoint(position); });
  });
  if (!result) journal_.report_checkpoint_failure(result.error());
  return result;
}

void Checkpointer::run_loop(const std::stop_token& stop_token, const std::function<void()>& on_idle) {
  RingBuffer::Position last_head = 0;
  bool was_idle = false;
  bool is_compacting = false;
  for (int iteration = 0; !stop_token.stop_requested(); iteration = (iteration + 1) % kIterationsPerCompaction) {
    const bool is_checkpointed = apply_journal().has_value();
    is_compacting = (is_compacting || iteration == 0) && compact_and_prune();

    const RingBuffer::Position head = journal_.get_ring().get_head();
    const bool is_idle = std::exchange(last_head, head) == head && !is_compacting;
    if (is_idle && !was_idle) {
      journal_.get_ring().release_memory();
      std::ignore = run_with_writer([](LedgerWriter& writer) { writer.release_memory(); });
      on_idle();
    }
    was_idle = is_idle;
    journal_.wait_for_batch(stop_token, !is_checkpointed ? kRetryInterval
                                        : is_compacting  ? kCompactionStepInterval
                                                         : kCheckpointInterval);
  }
}

/// Returns whether work may remain.
bool Checkpointer::compact_and_prune() {
  const Result<bool> has_more =
      run_with_writer([this](LedgerWriter& writer) { return writer.compact_and_prune(clock_(), retention_); });
  if (!has_more && journal_.is_healthy()) spdlog::warn("Cannot compact and prune the ledger: {}", has_more.error());
  return has_more.value_or(false);
}

}  // namespace loopcurb::store
