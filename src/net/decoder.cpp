#include "loopcurb/net/decoder.hpp"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <span>

#include "loopcurb/core/text.hpp"

namespace loopcurb::net {
namespace {

/// Runs a library's decoder through a fixed-size buffer, so that a decompression bomb stops at `max_bytes`.
class BufferedDecoder : public Decoder {
 public:
  BufferedDecoder() = default;
  BufferedDecoder(const BufferedDecoder&) = delete;
  BufferedDecoder& operator=(const BufferedDecoder&) = delete;

  std::expected<void, DecodeError> feed(std::string_view input, std::string& output, std::size_t max_bytes) final {
    std::array<char, std::size_t{32} << 10U> buffer;
    bool has_more_output = false;
    while (!input.empty() || has_more_output) {
      std::span<char> output_space = buffer;
      if (!decode_step(input, output_space)) return std::unexpected(DecodeError::corrupt);
      const std::size_t decoded_size = buffer.size() - output_space.size();
      if (output.size() + decoded_size > max_bytes) return std::unexpected(DecodeError::too_large);
      output.append(buffer.data(), decoded_size);
      has_more_output = output_space.empty() && !is_complete_;
    }
    return {};
  }

  bool is_complete() const final { return is_complete_; }

 protected:
  /// Advances `input` and `output_space` past the bytes that it used. Returns false if `input` is corrupt.
  virtual bool decode_step(std::string_view& input, std::span<char>& output_space) = 0;

  bool is_complete_ = false;
};

class ZlibDecoder final : public BufferedDecoder {
 public:
  explicit ZlibDecoder(bool is_gzip) : is_gzip_(is_gzip) {}
  ~ZlibDecoder() override { inflateEnd(&stream_); }

 private:
  bool decode_step(std::string_view& input, std::span<char>& output_space) override {
    if (stream_.state == nullptr && inflateInit2(&stream_, get_window_bits(input.front())) != Z_OK) return false;
    if (is_complete_ && (!is_gzip_ || inflateReset(&stream_) != Z_OK)) return false;  // gzip may have several members
    const auto input_size = static_cast<uInt>(std::min(input.size(), std::size_t{1} << 30U));
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = input_size;
    stream_.next_out = reinterpret_cast<Bytef*>(output_space.data());
    stream_.avail_out = static_cast<uInt>(output_space.size());
    const int result = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(input_size - stream_.avail_in);
    output_space = output_space.last(stream_.avail_out);
    is_complete_ = result == Z_STREAM_END;
    return is_complete_ || result == Z_OK || result == Z_BUF_ERROR;
  }

  /// Peers send "deflate" both with and without the zlib header.
  int get_window_bits(char first_byte) const {
    if (is_gzip_) return MAX_WBITS + 16;
    return (first_byte & 0x0F) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
  }

  z_stream stream_{};
  bool is_gzip_;
};

class BrotliDecoder final : public BufferedDecoder {
 public:
  ~BrotliDecoder() override { BrotliDecoderDestroyInstance(state_); }

 private:
  bool decode_step(std::string_view& input, std::span<char>& output_space) override {
    if (is_complete_ || state_ == nullptr) return false;
    std::size_t input_left = input.size();
    std::size_t output_left = output_space.size();
    const auto* in = reinterpret_cast<const std::uint8_t*>(input.data());
    auto* out = reinterpret_cast<std::uint8_t*>(output_space.data());
    const auto result = BrotliDecoderDecompressStream(state_, &input_left, &in, &output_left, &out, nullptr);
    input.remove_prefix(input.size() - input_left);
    output_space = output_space.last(output_left);
    is_complete_ = result == BROTLI_DECODER_RESULT_SUCCESS;
    return result != BROTLI_DECODER_RESULT_ERROR;
  }

  BrotliDecoderState* state_ = BrotliDecoderCreateInstance(nullptr, nullptr, nullptr);
};

class ZstdDecoder final : public BufferedDecoder {
 public:
  ~ZstdDecoder() override { ZSTD_freeDCtx(context_); }

 private:
  bool decode_step(std::string_view& input, std::span<char>& output_space) override {
    if (context_ == nullptr) return false;
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output_space.data(), output_space.size(), 0};
    const std::size_t result = ZSTD_decompressStream(context_, &out, &in);
    input.remove_prefix(in.pos);
    output_space = output_space.subspan(out.pos);
    is_complete_ = result == 0;
    return ZSTD_isError(result) == 0;
  }

  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

}  // namespace

std::unique_ptr<Decoder> Decoder::make(std::string_view content_encoding) {
  const auto is_encoding = [&](std::string_view name) { return equals_ignoring_case(content_encoding, name); };
  if (is_encoding("gzip") || is_encoding("x-gzip")) return std::make_unique<ZlibDecoder>(true);
  if (is_encoding("deflate")) return std::make_unique<ZlibDecoder>(false);
  if (is_encoding("br")) return std::make_unique<BrotliDecoder>();
  if (is_encoding("zstd")) return std::make_unique<ZstdDecoder>();
  return nullptr;
}

}  // namespace loopcurb::net
