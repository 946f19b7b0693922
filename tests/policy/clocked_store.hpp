#pragma once

#include <gtest/gtest.h>

#include <type_traits>

#include "loopcurb/store/memory_store.hpp"

namespace loopcurb::policy {

/// An in-memory store whose clock is `now`.
class ClockedStore {
 public:
  /// Runs `body` in one transaction and returns its result.
  template <class Body>
  auto transact(Body body) {
    std::invoke_result_t<Body, Transaction&> result{};
    EXPECT_TRUE(store::transact_blocking(*store_, [&](Transaction& tx) { result = body(tx); }));
    return result;
  }

  Time now = std::chrono::sys_days(std::chrono::year(2027) / 1 / 2);

 private:
  std::unique_ptr<store::Store> store_ = store::make_memory_store([this] { return now; });
};

// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest requires its own base class
class ClockedStoreTest : public testing::Test, protected ClockedStore {};

}  // namespace loopcurb::policy
