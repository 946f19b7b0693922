#include "loopcurb/core/hash.hpp"

// Every call's key is hashed, and OpenSSL's EVP interface costs several times as much as the hash itself.
#define OPENSSL_SUPPRESS_DEPRECATED

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
// The same hash, dispatched to the processor's widest vectors. Its header conflicts with XXH_INLINE_ALL.
// NOLINTNEXTLINE(readability-identifier-naming): declared by xxHash
extern "C" std::uint64_t XXH3_64bits_dispatch(const void* bytes, std::size_t size);
constexpr auto kHashLong = XXH3_64bits_dispatch;
#else
constexpr auto kHashLong = XXH3_64bits;
#endif

namespace loopcurb {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

std::string to_hex(const auto& bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text(2 * bytes.size(), '0');
  auto out = text.begin();
  for (const unsigned char byte : bytes) {
    *out++ = kDigits[byte >> 4U];
    *out++ = kDigits[byte & 0xFU];
  }
  return text;
}

}  // namespace

Fingerprint compute_fingerprint(std::string_view bytes, Fingerprint seed) {
  // Seeding XXH3 itself would make it derive a new secret for each long input.
  const Fingerprint unseeded =
      bytes.size() > XXH3_MIDSIZE_MAX ? kHashLong(bytes.data(), bytes.size()) : XXH3_64bits(bytes.data(), bytes.size());
  return seed == 0 ? unseeded : combine_fingerprints(seed, unseeded);
}

std::string compute_sha256_hex(std::string_view bytes) {
  SHA256_CTX state;
  Digest digest{};
  SHA256_Init(&state);
  SHA256_Update(&state, bytes.data(), bytes.size());
  SHA256_Final(digest.data(), &state);
  return to_hex(digest);
}

std::string compute_hmac_sha256_hex(std::string_view secret, std::string_view bytes) {
  Digest digest{};
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data(), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL cannot compute an HMAC");
  }
  return to_hex(digest);
}

std::string generate_random_hex(std::size_t byte_count) {
  std::vector<unsigned char> random(byte_count);
  if (RAND_bytes(random.data(), static_cast<int>(byte_count)) != 1)
    throw std::runtime_error("RAND_bytes failed: no source of randomness");
  return to_hex(random);
}

}  // namespace loopcurb
