#include "async_transaction.hpp"

#include <atomic>
#include <memory>

namespace loopcurb::proxy {

net::Task<bool> run_transaction(store::Store& store, store::Store::TransactionBody body,
                                store::OutageMode outage_mode) {
  if (!store.is_shared()) {
    bool committed = false;
    store.transact(std::move(body), [&committed](bool result) { committed = result; }, outage_mode);
    co_return committed;
  }
  net::AsyncEvent completion;
  const auto committed = std::make_shared<std::atomic<bool>>(false);
  store.transact(
      std::move(body),
      [completion, committed](bool result) {
        *committed = result;
        completion.notify();
      },
      outage_mode);
  // There is no timeout: the store always completes, and until then `body` refers to the caller's frame.
  for (bool is_complete = false; !is_complete;) is_complete = co_await completion.wait(std::chrono::minutes(1));
  co_return committed->load();
}

}  // namespace loopcurb::proxy
