#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/enum_names.hpp"
#include "loopcurb/core/model_capabilities.hpp"
#include "loopcurb/core/money.hpp"
#include "loopcurb/core/result.hpp"
#include "loopcurb/core/time.hpp"
#include "loopcurb/core/usage.hpp"

namespace re2 {
class RE2;
}

/// The parsed contents of a price file.
namespace loopcurb::policy::prices {

std::string to_lower_case(std::string_view text);

/// A predicate on names. A default-constructed matcher matches nothing.
struct NameMatcher {
  enum class Kind : std::uint8_t { any_of, all_of, none_of, equals, starts_with, ends_with, contains, regex };

  Kind kind = Kind::any_of;
  std::string text{};
  std::shared_ptr<const re2::RE2> regex{};
  std::vector<NameMatcher> operands{};

  /// For both methods, `name` must be in lower case.
  bool matches(std::string_view name) const;
  bool matches_literally(std::string_view name) const;
};

/// Billable items: token types, followed from `web_search` on by per-use fees.
enum class Item : std::uint8_t {
  input,
  input_audio,
  input_image,
  input_video,
  cache_read,
  cache_read_audio,
  cache_read_image,
  cache_write,
  cache_write_1h,
  cache_write_12h,
  output,
  reasoning,
  output_audio,
  output_image,
  web_search,
  file_search,
  request,
};
constexpr auto get_enum_names(Item /*tag*/) {
  return std::to_array<std::string_view>({"input", "input_audio", "input_image", "input_video", "cache_read",
                                          "cache_read_audio", "cache_read_image", "cache_write", "cache_write_1h",
                                          "cache_write_12h", "output", "reasoning", "output_audio", "output_image",
                                          "web_search", "file_search", "request"});
}

struct Price {
  Item item = Item::input;
  std::int32_t input_threshold = 0;  // 0 for the base price
  NanoUsd per_million = 0;
};

/// The prices of one service tier, and the times at which they apply.
struct Schedule {
  ServiceTier tier = ServiceTier::standard;
  Time from = Time::min();
  std::chrono::seconds daily_from{};  // UTC; equal to `daily_until` for all day
  std::chrono::seconds daily_until{};
  std::vector<Price> prices{};  // sorted by ascending `input_threshold`

  bool is_active_at(Time time) const;
};

struct ModelEntry {
  std::string id{};
  NameMatcher match{};
  std::int64_t context_window = 0;
  /// Among the active schedules of a tier, the last takes precedence. Empty if the model is not billed by tokens.
  std::vector<Schedule> schedules{};
};

struct Provider {
  std::string id{};
  NameMatcher url{};
  NameMatcher upstream_name{};
  NameMatcher vendor_models{};
  std::vector<std::string> fallback_ids{};
  bool self_hosted = false;
  std::vector<ModelEntry> entries{};
};

/// The major and minor version in a model name.
using ModelVersion = std::array<int, 2>;

/// A half-open range.
struct VersionRange {
  ModelVersion since{};
  std::optional<ModelVersion> before{};
};

using CapabilitySetter = std::function<void(ModelCapabilities&)>;

/// Properties of a group of models that genai-prices does not record. Each field is taken from the first family that
/// sets it.
struct Family {
  NameMatcher models{};
  std::optional<VersionRange> versions{};  // if set, `models` is a regex whose only groups capture the version
  std::vector<std::string> providers{};    // empty for all providers
  Time from = Time::min();                 // applies only to the token price factors
  std::vector<CapabilitySetter> capability_setters{};
  std::optional<std::int64_t> max_output{};
  std::optional<NanoUsd> web_search{};
  std::optional<bool> searches_billed_once{};
  // Factors on all token prices.
  std::optional<double> flex{};
  std::optional<double> priority{};
  std::optional<double> ultrafast{};
  std::optional<double> fast{};
  std::optional<double> regional{};
  // Factors on the input price.
  std::optional<double> cache_write_1h{};
  std::optional<double> cache_write_12h{};

  /// `model` must be in lower case.
  bool matches(std::string_view model) const;
};

struct Catalog {
  std::vector<Provider> providers{};
  std::vector<Family> families{};
};

/// Parses genai-prices' array of providers, or an object with that array as `providers` and an array `families`.
Result<Catalog> parse_catalog(std::string_view json);

}  // namespace loopcurb::policy::prices
