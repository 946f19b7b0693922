#include "embedded_store.hpp"

#include <future>
#include <utility>

#include "loopcurb/store/memory_store.hpp"

namespace loopcurb::store {
namespace {

constexpr auto kSweepInterval = std::chrono::seconds(2);

}  // namespace

EmbeddedStore::EmbeddedStore(Clock clock, RingBuffer evictable_buffer, std::vector<DurableRecord> durable_records,
                             PersistCallback persist)
    : clock_(std::move(clock)),
      persist_(std::move(persist)),
      now_(clock_()),
      last_sweep_time_(now_),
      evictable_records_(std::move(evictable_buffer)) {
  for (DurableRecord& record : durable_records) {
    const Key key = record.key;
    durable_records_[key] = std::move(record);
  }
}

void EmbeddedStore::transact(TransactionBody body, CompletionCallback on_complete, OutageMode /*on_outage*/) {
  {
    const std::scoped_lock lock(mutex_);
    now_ = clock_();
    if (std::chrono::abs(now_ - last_sweep_time_) > kSweepInterval) remove_expired();
    body(*this);
  }
  if (on_complete) on_complete(true);
}

std::string_view EmbeddedStore::get(const Key& key) {
  const DurableRecord* record = durable_records_.find(key);
  if (record == nullptr) return evictable_records_.get(key, now_);
  return record->expires_at > now_ ? record->value : std::string_view();
}

void EmbeddedStore::put(const Key& key, std::string_view value, Duration lifetime, Retention retention) {
  const Time expires_at = now_ + std::min(lifetime, Time::max() - now_);
  if (retention == Retention::evictable) {
    evictable_records_.put(key, value, expires_at, now_);
    erase_durable(key);
    return;
  }
  DurableRecord record{key, std::string(value), expires_at};
  persist_(record);
  durable_records_[key] = std::move(record);
  evictable_records_.erase(key, now_);
}

void EmbeddedStore::erase(const Key& key) {
  evictable_records_.erase(key, now_);
  erase_durable(key);
}

void EmbeddedStore::erase_durable(const Key& key) {
  if (durable_records_.erase(key)) persist_({.key = key});
}

void EmbeddedStore::remove_expired() {
  last_sweep_time_ = now_;
  counters_.remove_expired(now_);
  durable_records_.sweep_next_shard([this](const DurableRecord& record) { return record.expires_at <= now_; });
}

std::unique_ptr<Store> make_memory_store(Clock clock) {
  return std::make_unique<EmbeddedStore>(std::move(clock), RingBuffer::create_in_memory(RecordLog::kLimits),
                                         std::vector<DurableRecord>(), [](const DurableRecord&) {});
}

bool transact_blocking(Store& store, Store::TransactionBody body) {
  // Shared ownership, because the store's thread may still be inside `set_value` when `future.get()` returns.
  const auto promise = std::make_shared<std::promise<bool>>();
  std::future<bool> future = promise->get_future();
  store.transact(
      std::move(body), [promise](bool committed) { promise->set_value(committed); }, OutageMode::fail_closed);
  return future.get();
}

}  // namespace loopcurb::store
