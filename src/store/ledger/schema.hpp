#pragma once

#include <span>

#include "ledger/database.hpp"

namespace loopcurb::store {

/// Script N migrates the schema from version N to N + 1. A released script is never edited.
std::span<const char* const> get_ledger_migrations();

/// Applies the pending `migrations` in one transaction.
void migrate(Database& database, std::span<const char* const> migrations);

/// Throws unless the schema is current. A reader must not migrate, because a proxy of another version may be running.
void require_current_schema(Database& database);

}  // namespace loopcurb::store
