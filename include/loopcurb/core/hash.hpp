#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace loopcurb {

/// A fast hash that is stable across processes and versions. It is not cryptographic.
using Fingerprint = std::uint64_t;

Fingerprint compute_fingerprint(std::string_view bytes, Fingerprint seed = 0);

/// Not commutative.
constexpr Fingerprint combine_fingerprints(Fingerprint first, Fingerprint second) {
  const Fingerprint mixed = (first * 0x9E3779B97F4A7C15ULL + second + 1) * 0xD6E8FEB86659FD93ULL;
  return mixed ^ (mixed >> 32U);
}

std::string compute_sha256_hex(std::string_view bytes);
std::string compute_hmac_sha256_hex(std::string_view secret, std::string_view bytes);

/// Returns `byte_count` cryptographically random bytes as hexadecimal text.
std::string generate_random_hex(std::size_t byte_count);

}  // namespace loopcurb
