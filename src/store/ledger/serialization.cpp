#include "ledger/serialization.hpp"

#include <zstd.h>

#include <memory>

namespace loopcurb::store {
namespace {

// Call records are highly repetitive, so the fastest level achieves most of the possible compression.
constexpr int kCompressionLevel = -1;
constexpr std::size_t kMaxDecompressedBytes = 64U << 20U;

}  // namespace

std::string compress(std::string_view bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  std::string compressed(ZSTD_compressBound(bytes.size()), '\0');
  const std::size_t size = ZSTD_compressCCtx(context.get(), compressed.data(), compressed.size(), bytes.data(),
                                             bytes.size(), kCompressionLevel);
  if (ZSTD_isError(size) != 0) throw DatabaseError(ZSTD_getErrorName(size));
  compressed.resize(size);
  return compressed;
}

std::string decompress(std::string_view bytes) {
  const auto size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size <= kMaxDecompressedBytes) {
    std::string decompressed(size, '\0');
    if (ZSTD_decompress(decompressed.data(), decompressed.size(), bytes.data(), bytes.size()) == size)
      return decompressed;
  }
  throw DatabaseError(fmt::format("the ledger contains a corrupt compressed block of {} bytes", bytes.size()));
}

}  // namespace loopcurb::store
