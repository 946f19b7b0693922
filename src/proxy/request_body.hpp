#pragma once

#include <atomic>
#include <cstdint>
#include <expected>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "loopcurb/core/refusal.hpp"
#include "loopcurb/wire/request.hpp"

namespace loopcurb::proxy {

Refusal make_overloaded_refusal();
Refusal make_too_large_refusal(std::size_t max_body_bytes, bool is_decompressed);

/// Owns a request's bytes and their JSON index until the request can no longer be resent.
class RequestBody {
 public:
  /// `decoded_byte_count` is the process's total. `on_release` tells the transport that `bytes` has been freed.
  RequestBody(std::string bytes, std::atomic<std::size_t>& decoded_byte_count, std::function<void()> on_release);
  ~RequestBody() { release(); }
  RequestBody(const RequestBody&) = delete;
  RequestBody& operator=(const RequestBody&) = delete;

  /// Does nothing if `encoding` is empty.
  std::expected<void, Refusal> decompress(std::string_view encoding, std::size_t max_bytes);

  /// `info` must have its default values.
  std::expected<void, Refusal> parse(const wire::Endpoint& endpoint, wire::CapabilityLookup find_capabilities,
                                     RequestInfo& info);
  /// Valid after `parse`.
  const wire::Request& get_parsed() const { return *parsed_; }

  /// The body after decompression and `replace_content`.
  std::string_view get_content() const { return content_.empty() ? original_ : content_; }
  /// The caller must `parse` again.
  void replace_content(std::string content);

  struct Serialized {
    std::span<const std::string_view> segments;
    bool is_changed;  // the segments are not the bytes that the client sent, and have no Content-Encoding
  };
  /// The result is valid until this function is called again. A body that was not parsed is not edited.
  Serialized serialize(const RequestInfo& info, const RequestEdits& edits, const ProviderProfile& profile);

  /// Frees the memory before a response that may stream for minutes.
  void release();

 private:
  std::string original_;
  std::string content_;  // empty if equal to `original_`
  bool is_replaced_ = false;
  std::optional<wire::Request> parsed_;
  std::string_view single_segment_;
  std::size_t decoded_size_ = 0;  // this body's share of `decoded_byte_count_`
  std::atomic<std::size_t>& decoded_byte_count_;
  std::function<void()> on_release_;
};

}  // namespace loopcurb::proxy
