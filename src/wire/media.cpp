#include "media.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <string>

namespace loopcurb::wire {
namespace {

/// A PDF page is sent to the model both as text and as an image.
constexpr std::int64_t kPageTokens = 5000;
/// Estimates the page count of a PDF whose page objects are compressed.
constexpr std::int64_t kBytesPerPage = 20000;
constexpr std::int64_t kMaxPages = 200;
/// These assume low bit rates, and 32 tokens per second of audio or 300 per second of video.
constexpr std::int64_t kWaveBytesPerToken = 250;
constexpr std::int64_t kAudioBytesPerToken = 60;
constexpr std::int64_t kVideoBytesPerToken = 40;
constexpr std::int64_t kMinVideoTokens = 5000;

std::string decode_base64(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  std::erase_if(text, [](char c) { return c == '\n' || c == '\r'; });
  std::string bytes(text.size() / 4 * 3, '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), reinterpret_cast<const unsigned char*>(text.data()),
                  static_cast<int>(text.size() / 4 * 4));
  return bytes;
}

std::int64_t count_pages(std::string_view pdf) {
  constexpr std::string_view kPage = "/Page";
  std::int64_t pages = 0;
  for (std::size_t offset = pdf.find(kPage); offset != std::string_view::npos; offset = pdf.find(kPage, offset + 1)) {
    const std::string_view next = pdf.substr(offset + kPage.size(), 1);
    if (next.find_first_of(" /\r\n>") == 0) ++pages;
  }
  return pages > 0 ? pages : std::min(kMaxPages, 1 + std::ssize(pdf) / kBytesPerPage);
}

}  // namespace

MediaType get_media_type(std::string_view mime_type) {
  if (mime_type.starts_with("image")) return MediaType::image;
  if (mime_type.starts_with("audio")) return MediaType::audio;
  return mime_type.starts_with("video") ? MediaType::video : MediaType::document;
}

std::int64_t estimate_media_tokens(MediaType kind, json::Value data, const ModelCapabilities& capabilities) {
  if (kind == MediaType::image) return capabilities.max_image_tokens;

  std::string_view base64 = data.get_raw_string();
  const std::size_t header_bytes = base64.starts_with("data:") ? base64.find(',') + 1 : 0;
  base64.remove_prefix(header_bytes);
  if (base64.empty() || base64.starts_with("http")) return kPageTokens;
  const std::int64_t bytes = std::ssize(base64) / 4 * 3;
  if (kind == MediaType::video) return kMinVideoTokens + bytes / kVideoBytesPerToken;
  if (kind == MediaType::audio) return bytes / (base64.starts_with("UklGR") ? kWaveBytesPerToken : kAudioBytesPerToken);
  if (!base64.starts_with("JVBER")) return bytes / 3;

  std::string text = data.get_text();
  if (header_bytes > 0) text.erase(0, text.find(',') + 1);
  return kPageTokens * count_pages(decode_base64(std::move(text)));
}

}  // namespace loopcurb::wire
