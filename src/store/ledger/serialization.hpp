#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "ledger/database.hpp"
#include "loopcurb/core/codec.hpp"

namespace loopcurb::store {

// `flatten` inlines the codec for a call's roughly sixty small fields; `noinline` keeps one copy of the result.
template <class T>
[[gnu::flatten, gnu::noinline]] std::string_view encode_stored(const T& value) {
  return encode(value);
}

template <class T>
[[gnu::flatten, gnu::noinline]] T decode_stored(std::string_view bytes) {
  T value;
  codec::Reader reader(bytes);
  reader.read(value);
  if (!reader.is_valid())
    throw DatabaseError(fmt::format("the ledger contains a corrupt record of {} bytes", bytes.size()));
  return value;
}

std::string compress(std::string_view bytes);
/// Throws DatabaseError if `bytes` is corrupt.
std::string decompress(std::string_view bytes);

/// Removes and returns the first of the size-prefixed encoded structs in `bytes`.
inline std::string_view take_encoded(std::string_view& bytes) {
  std::uint32_t size = 0;
  if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
  const std::string_view first_record = bytes.substr(0, sizeof size + size);
  bytes.remove_prefix(first_record.size());
  return first_record;
}

}  // namespace loopcurb::store
