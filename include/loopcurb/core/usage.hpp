#pragma once

#include <cstdint>
#include <string>

namespace loopcurb {

/// The tokens and hosted tool calls of a call. Counts nest: `input` includes cache reads, cache writes and each
/// modality, `cache_write` includes each lifetime, and `output` includes reasoning.
struct Usage {
  std::int64_t input = 0;
  std::int64_t input_audio = 0;  // cached or not, like the next two
  std::int64_t input_image = 0;
  std::int64_t input_video = 0;
  std::int64_t cache_read = 0;
  std::int64_t cache_read_audio = 0;
  std::int64_t cache_read_image = 0;
  std::int64_t cache_write = 0;
  std::int64_t cache_write_1h = 0;
  std::int64_t cache_write_12h = 0;
  std::int64_t output = 0;
  std::int64_t reasoning = 0;
  std::int64_t output_audio = 0;
  std::int64_t output_image = 0;
  std::int64_t web_searches = 0;
  std::int64_t file_searches = 0;

  std::int64_t get_total_tokens() const { return input + output; }
  Usage& operator+=(const Usage& other);
  bool operator==(const Usage&) const = default;

  static void visit_fields(auto& u, auto&& visit) {
    visit(u.input, u.input_audio, u.input_image, u.input_video, u.cache_read, u.cache_read_audio, u.cache_read_image,
          u.cache_write, u.cache_write_1h, u.cache_write_12h, u.output, u.reasoning, u.output_audio, u.output_image,
          u.web_searches, u.file_searches);
  }
};

enum class ServiceTier : std::uint8_t { standard, flex, priority, ultrafast };

/// The options that change a call's price besides its model and usage.
struct PricingOptions {
  ServiceTier tier = ServiceTier::standard;
  bool fast = false;      // Anthropic's `speed: "fast"`
  bool regional = false;  // processing is pinned to a region, by the request or by the upstream's host

  static void visit_fields(auto& t, auto&& visit) { visit(t.tier, t.fast, t.regional); }
};

}  // namespace loopcurb
