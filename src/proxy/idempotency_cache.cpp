#include "idempotency_cache.hpp"

#include <utility>

namespace loopcurb::proxy {
namespace {

constexpr std::size_t kMaxCachedBodyBytes = std::size_t{4} << 20U;
constexpr std::size_t kMaxCacheBytes = std::size_t{32} << 20U;
constexpr std::size_t kEntryOverheadBytes = 1024;
constexpr Duration kEntryLifetime = std::chrono::hours(1);

}  // namespace

IdempotencyCache::EntryWriter::EntryWriter(IdempotencyCache& cache, std::string key)
    : pending_(new PendingEntry{&cache, std::move(key)}) {}

void IdempotencyCache::EntryWriter::Abandoner::operator()(PendingEntry* entry) const {
  const std::unique_ptr<PendingEntry> owner(entry);
  entry->cache->complete_entry(entry->key, nullptr, {});
}

void IdempotencyCache::EntryWriter::set_head(int status, const Headers& headers) {
  if (pending_) pending_->response = {status, headers};
}

void IdempotencyCache::EntryWriter::append_body(std::string_view bytes) {
  if (pending_ && pending_->response.body.size() + bytes.size() > kMaxCachedBodyBytes) abandon_entry();
  if (pending_) pending_->response.body += bytes;
}

void IdempotencyCache::EntryWriter::publish(Time now) {
  if (!pending_) return;
  auto response = std::make_shared<const CachedResponse>(std::move(pending_->response));
  const std::unique_ptr<PendingEntry> entry(pending_.release());
  entry->cache->complete_entry(entry->key, std::move(response), now);
}

IdempotencyCache::ClaimResult IdempotencyCache::claim_key(const std::string& key, const std::string& request_digest,
                                                          const net::AsyncEvent& waiter, Time now) {
  const std::scoped_lock lock(mutex_);
  evict_entries(now);
  const auto [position, is_new] = entries_.try_emplace(key, request_digest);
  Entry& entry = position->second;
  if (is_new) return {State::acquired, EntryWriter(*this, key)};
  if (entry.request_digest != request_digest) return {State::conflict};
  if (entry.response) return {.state = State::replay, .response = entry.response};
  entry.waiters.push_back(waiter);
  return {State::wait};
}

void IdempotencyCache::complete_entry(const std::string& key, std::shared_ptr<const CachedResponse> response,
                                      Time now) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_.at(key);
  for (const net::AsyncEvent& waiter : std::exchange(entry.waiters, {})) waiter.notify();
  if (!response) {
    entries_.erase(key);
    return;
  }
  const std::size_t byte_count = response->body.capacity() + response->headers.get_lines().size() + kEntryOverheadBytes;
  completed_entries_.push_back({key, byte_count, now + kEntryLifetime});
  total_bytes_ += byte_count;
  entry.response = std::move(response);
  evict_entries(now);
}

void IdempotencyCache::evict_entries(Time now) {
  while (!completed_entries_.empty() &&
         (total_bytes_ > kMaxCacheBytes || completed_entries_.front().expires_at <= now)) {
    total_bytes_ -= completed_entries_.front().byte_count;
    entries_.erase(completed_entries_.front().key);
    completed_entries_.pop_front();
  }
}

}  // namespace loopcurb::proxy
