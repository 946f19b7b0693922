#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <string>
#include <string_view>

namespace loopcurb::net {

enum class DecodeError : std::uint8_t { too_large, corrupt };

/// Incrementally decodes a Content-Encoding: gzip, deflate, br or zstd.
class Decoder {
 public:
  /// Returns null if `content_encoding` is not supported.
  static std::unique_ptr<Decoder> make(std::string_view content_encoding);
  virtual ~Decoder() = default;

  /// Decodes `input` and appends the result to `output`. Fails with `too_large` before `output` exceeds `max_bytes`.
  virtual std::expected<void, DecodeError> feed(std::string_view input, std::string& output, std::size_t max_bytes) = 0;
  /// Whether the input so far is a complete encoded stream.
  virtual bool is_complete() const = 0;
};

}  // namespace loopcurb::net
