#pragma once

#include <memory>

#include "loopcurb/store/store.hpp"

namespace loopcurb::store {

/// Returns an embedded store without persistence.
std::unique_ptr<Store> make_memory_store(Clock clock);

}  // namespace loopcurb::store
