#pragma once

#include <expected>

#include "idempotency_cache.hpp"
#include "local_response.hpp"

namespace loopcurb::proxy {

bool has_idempotency_key(const CallTarget& target);

/// Waits while an earlier call with the same Idempotency-Key is open. Returns the writer through which this call
/// caches its response, or else the earlier call's response or a conflict.
net::Task<std::expected<IdempotencyCache::EntryWriter, LocalResult>> claim_idempotency_key(
    CallContext& context, const CallTarget& target, std::shared_ptr<const Admission> admission,
    std::string_view content);

}  // namespace loopcurb::proxy
