#include "request_body.hpp"

#include <fmt/format.h>

#include <utility>

#include "loopcurb/core/text.hpp"
#include "loopcurb/net/decoder.hpp"

namespace loopcurb::proxy {
namespace {

/// The server's own memory limit counts compressed bytes only.
constexpr std::size_t kMaxTotalDecodedBytes = std::size_t{512} << 20U;

}  // namespace

Refusal make_overloaded_refusal() {
  return {.reason = Reason::overloaded,
          .message = "too many large requests are in progress",
          .retry_after = std::chrono::seconds(1)};
}

Refusal make_too_large_refusal(std::size_t max_body_bytes, bool is_decompressed) {
  return {Reason::too_large,
          fmt::format("the request body is larger than is allowed{} (config key: max_body_bytes)",
                      is_decompressed ? " once decompressed" : ""),
          std::to_string(max_body_bytes)};
}

RequestBody::RequestBody(std::string bytes, std::atomic<std::size_t>& decoded_byte_count,
                         std::function<void()> on_release)
    : original_(std::move(bytes)), decoded_byte_count_(decoded_byte_count), on_release_(std::move(on_release)) {}

std::expected<void, Refusal> RequestBody::decompress(std::string_view encoding, std::size_t max_bytes) {
  if (encoding.empty()) return {};
  const std::unique_ptr<net::Decoder> decoder = net::Decoder::make(encoding);
  if (!decoder) {
    return std::unexpected(Refusal{
        Reason::bad_request, fmt::format("Content-Encoding \"{}\" is not supported; use gzip, deflate, br or zstd",
                                         escape_control_characters(truncate_utf8(encoding, 64)))});
  }
  if (decoded_byte_count_ > kMaxTotalDecodedBytes) return std::unexpected(make_overloaded_refusal());
  const auto decoded = decoder->feed(original_, content_, max_bytes);
  decoded_size_ = content_.size();
  decoded_byte_count_ += decoded_size_;
  if (decoded && decoder->is_complete() && !content_.empty()) return {};
  if (!decoded && decoded.error() == net::DecodeError::too_large) {
    return std::unexpected(make_too_large_refusal(max_bytes, true));
  }
  return std::unexpected(
      Refusal{Reason::bad_request, "the request body is empty or does not match its Content-Encoding"});
}

std::expected<void, Refusal> RequestBody::parse(const wire::Endpoint& endpoint,
                                                wire::CapabilityLookup find_capabilities, RequestInfo& info) {
  if (!parsed_) parsed_.emplace();
  Result<> result = parsed_->parse(endpoint, get_content(), info, find_capabilities);
  if (!result) return std::unexpected(Refusal{Reason::bad_request, std::move(result.error())});
  return {};
}

void RequestBody::replace_content(std::string content) {
  content_ = std::move(content);
  is_replaced_ = true;
}

RequestBody::Serialized RequestBody::serialize(const RequestInfo& info, const RequestEdits& edits,
                                               const ProviderProfile& profile) {
  if (parsed_) {
    if (const auto segments = parsed_->apply_edits(info, edits, profile); !segments.empty()) return {segments, true};
  }
  single_segment_ = is_replaced_ ? content_ : original_;
  return {{&single_segment_, 1}, is_replaced_};
}

void RequestBody::release() {
  parsed_.reset();
  std::string().swap(original_);
  std::string().swap(content_);
  if (decoded_size_ > 0) decoded_byte_count_ -= std::exchange(decoded_size_, 0);
  if (on_release_) std::exchange(on_release_, nullptr)();
}

}  // namespace loopcurb::proxy
