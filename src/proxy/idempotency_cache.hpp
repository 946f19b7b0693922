#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "loopcurb/core/headers.hpp"
#include "loopcurb/net/loop.hpp"

namespace loopcurb::proxy {

/// The responses of recent calls with an Idempotency-Key, in bounded memory. Thread-safe.
class IdempotencyCache {
 public:
  struct CachedResponse {
    int status = 0;
    Headers headers{};
    std::string body{};
  };

  /// Owned by the first call with a key, which later calls wait for. If it is destroyed without `publish`, one of the
  /// waiting calls acquires the key. A default-constructed writer ignores every operation.
  class EntryWriter {
   public:
    EntryWriter() = default;
    EntryWriter(IdempotencyCache& cache, std::string key);

    void set_head(int status, const Headers& headers);
    /// Abandons the entry if the body exceeds the size limit.
    void append_body(std::string_view bytes);
    void publish(Time now);
    void abandon_entry() { pending_.reset(); }

   private:
    struct PendingEntry {
      IdempotencyCache* cache;
      std::string key;
      CachedResponse response{};
    };
    struct Abandoner {
      void operator()(PendingEntry* entry) const;
    };

    std::unique_ptr<PendingEntry, Abandoner> pending_;
  };

  enum class State : std::uint8_t { acquired, wait, replay, conflict };

  struct ClaimResult {
    State state = State::acquired;
    EntryWriter writer{};                              // for `acquired`
    std::shared_ptr<const CachedResponse> response{};  // for `replay`
  };

  /// A key conflicts if it is reused with another `request_digest`. After `wait`, `waiter` is notified when to retry.
  ClaimResult claim_key(const std::string& key, const std::string& request_digest, const net::AsyncEvent& waiter,
                        Time now);

 private:
  struct Entry {
    std::string request_digest{};
    std::shared_ptr<const CachedResponse> response{};  // null while the first call is open
    std::vector<net::AsyncEvent> waiters{};
  };

  struct CompletedEntry {
    std::string key{};
    std::size_t byte_count = 0;
    Time expires_at{};
  };

  /// Erases the entry if `response` is null.
  void complete_entry(const std::string& key, std::shared_ptr<const CachedResponse> response, Time now);
  void evict_entries(Time now);

  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  std::list<CompletedEntry> completed_entries_;  // oldest first
  std::size_t total_bytes_ = 0;
};

}  // namespace loopcurb::proxy
