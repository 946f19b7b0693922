#include "prices/catalog.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <stdexcept>

#include "loopcurb/core/text.hpp"
#include "loopcurb/core/timestamp.hpp"

namespace loopcurb::policy::prices {
namespace {

using Json = nlohmann::json;

/// The JSON key of each `Item`.
constexpr std::array<std::string_view, kEnumNames<Item>.size()> kPriceKeys{
    "input_mtok",          "input_audio_mtok",      "input_image_mtok",      "input_video_mtok",
    "cache_read_mtok",     "cache_audio_read_mtok", "cache_image_read_mtok", "cache_write_mtok",
    "cache_write_1h_mtok", "cache_write_12h_mtok",  "output_mtok",           "output_reasoning_mtok",
    "output_audio_mtok",   "output_image_mtok",     "web_searches_kcount",   "storage_searches_kcount",
    "requests_kcount"};

constexpr int kMaxMatcherDepth = 16;

/// Matches `5`, `5.10` and `5-10`. The limits on digits exclude dates and Azure's spelling of 3.5 as `35`.
constexpr std::string_view kVersionPattern = R"(([1-9]|[12]\d)(?:[-.](0|[1-9]\d?))?\b)";

/// Returns JSON null, which iterates as empty, if `key` is missing.
const Json& get_member(const Json& object, std::string_view key) {
  static const Json missing;
  const auto found = object.find(key);
  return found == object.end() ? missing : *found;
}

template <class T>
std::optional<T> get_optional_member(const Json& object, std::string_view key) {
  const Json& value = get_member(object, key);
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

NameMatcher compile_regex(const std::string& pattern) {
  RE2::Options options;
  options.set_case_sensitive(false);
  options.set_log_errors(false);
  options.set_max_mem(std::int64_t{256} << 10U);
  auto regex = std::make_shared<const RE2>(pattern, options);
  if (regex->ok()) return {.kind = NameMatcher::Kind::regex, .regex = std::move(regex)};

  // RE2 has no lookahead. The data uses it only as ^(?!EXCLUDED)SUFFIX, which is equivalent to two matchers.
  constexpr std::string_view kLookAhead = "^(?!";
  if (!pattern.starts_with(kLookAhead)) return {};
  for (auto end = pattern.find(')'); end != std::string::npos; end = pattern.find(')', end + 1)) {
    NameMatcher excluded = compile_regex("^(?:" + pattern.substr(kLookAhead.size(), end + 1 - kLookAhead.size()));
    if (!excluded.regex) continue;
    return {.kind = NameMatcher::Kind::all_of,
            .operands = {{.kind = NameMatcher::Kind::none_of, .operands = {std::move(excluded)}},
                         compile_regex("^" + pattern.substr(end + 1))}};
  }
  return {};
}

/// An unknown matcher type matches nothing, so that the other entries of a newer file remain usable.
NameMatcher read_matcher(const Json& json, int depth = 0) {
  using enum NameMatcher::Kind;
  if (depth > kMaxMatcherDepth) throw std::invalid_argument("`match` is nested too deeply");
  if (const auto pattern = get_optional_member<std::string>(json, "regex")) return compile_regex(*pattern);
  for (const auto& [key, kind] : {std::pair{"equals", equals}, std::pair{"starts_with", starts_with},
                                  std::pair{"ends_with", ends_with}, std::pair{"contains", contains}}) {
    if (const auto text = get_optional_member<std::string>(json, key))
      return {.kind = kind, .text = to_lower_case(*text)};
  }
  NameMatcher match{.kind = json.contains("and") ? all_of : any_of};
  const Json& operands = get_member(json, match.kind == all_of ? "and" : "or");
  match.operands.reserve(operands.size());
  for (const Json& operand : operands) match.operands.push_back(read_matcher(operand, depth + 1));
  return match;
}

Time read_date(const Json& json) {
  const auto date = parse_date(json.get<std::string>());
  if (!date) throw std::invalid_argument(json.dump() + " is not a date such as 2027-01-02");
  return std::chrono::sys_days(*date);
}

std::chrono::seconds get_time_of_day(Time time) {
  return std::chrono::floor<std::chrono::seconds>(time - std::chrono::floor<std::chrono::days>(time));
}

std::chrono::seconds read_time_of_day(const Json& json) {
  const auto timestamp = parse_timestamp("1970-01-01T" + json.get<std::string>());
  if (!timestamp) throw std::invalid_argument(json.dump() + " is not a time of day such as 16:30:00Z");
  return get_time_of_day(*timestamp);
}

NanoUsd read_price(Item item, const Json& json) {
  const double usd = json.get<double>();
  if (usd < 0) throw std::invalid_argument("a price is negative");
  return from_usd(item >= Item::web_search ? usd * 1000 : usd);
}

std::vector<Price> read_prices(const Json& map) {
  if (!map.is_object()) throw std::invalid_argument("`prices` is not an object");
  std::vector<Price> prices;
  for (const auto& [key, value] : map.items()) {
    const auto* price_key = std::ranges::find(kPriceKeys, key);
    if (price_key == kPriceKeys.end() || value.is_null()) continue;
    const auto item = static_cast<Item>(price_key - kPriceKeys.begin());
    prices.push_back({item, 0, read_price(item, value.is_object() ? value.at("base") : value)});
    for (const Json& tier : get_member(value, "tiers")) {
      prices.push_back({item, tier.at("start").get<std::int32_t>(), read_price(item, tier.at("price"))});
    }
  }
  std::ranges::sort(prices, {}, &Price::input_threshold);
  prices.shrink_to_fit();
  return prices;
}

void add_schedule(ModelEntry& entry, ServiceTier tier, const Json& prices, const Json& constraint) {
  Schedule schedule{.tier = tier, .prices = read_prices(prices)};
  if (constraint.contains("start_date")) {
    schedule.from = read_date(constraint.at("start_date"));
  } else if (constraint.contains("start_time")) {
    schedule.daily_from = read_time_of_day(constraint.at("start_time"));
    schedule.daily_until = read_time_of_day(constraint.at("end_time"));
  } else if (!constraint.is_null()) {
    return;
  }
  // Empty `prices` mean a free model. A model priced only by the hour or page cannot be metered.
  const bool is_token_priced =
      std::ranges::any_of(schedule.prices, [](const Price& p) { return p.item < Item::web_search; });
  if (is_token_priced || prices.empty()) entry.schedules.push_back(std::move(schedule));
}

std::optional<ServiceTier> read_tier(const Json& when) {
  const Json& tier = get_member(when, "service_tier");
  if (when.size() != 1) return std::nullopt;
  if (tier == "flex") return ServiceTier::flex;
  if (tier == "priority") return ServiceTier::priority;
  if (tier == "ultrafast") return ServiceTier::ultrafast;
  return std::nullopt;
}

ModelEntry read_entry(const Json& json) {
  ModelEntry entry{.id = json.at("id").get<std::string>(),
                   .match = read_matcher(json.at("match")),
                   .context_window = get_optional_member<std::int64_t>(json, "context_window").value_or(0)};
  if (const Json& prices = json.at("prices"); prices.is_array()) {
    for (const Json& dated_prices : prices) {
      add_schedule(entry, ServiceTier::standard, dated_prices.at("prices"), get_member(dated_prices, "constraint"));
    }
  } else {
    add_schedule(entry, ServiceTier::standard, prices, nullptr);
  }
  // The first matching variant takes precedence, so they are added in reverse.
  for (const Json& variant : std::views::reverse(get_member(json, "price_variants"))) {
    if (const auto tier = read_tier(variant.at("when"))) {
      add_schedule(entry, *tier, variant.at("prices"), get_member(variant, "constraint"));
    }
  }
  return entry;
}

Provider read_provider(const Json& json, std::string& location) {
  using Ids = std::vector<std::string>;
  Provider provider{.id = json.at("id").get<std::string>()};
  location = "provider " + provider.id;
  if (const auto pattern = get_optional_member<std::string>(json, "api_pattern")) {
    provider.url = compile_regex("^(?:" + *pattern + ")");
  }
  provider.upstream_name = read_matcher(get_member(json, "provider_match"));
  provider.vendor_models = read_matcher(get_member(json, "model_match"));
  provider.fallback_ids = get_optional_member<Ids>(json, "fallback_model_providers").value_or(Ids{});
  provider.self_hosted = json.value("self_hosted", false);
  provider.entries.reserve(json.at("models").size());
  for (const Json& model : json.at("models")) {
    location = fmt::format("model {} of provider {}", model.value("id", "without an id"), provider.id);
    provider.entries.push_back(read_entry(model));
  }
  return provider;
}

std::optional<ModelVersion> find_version(const RE2& regex, std::string_view text) {
  int major = 0;
  std::string minor;
  if (!RE2::PartialMatch(text, regex, &major, &minor)) return std::nullopt;
  return ModelVersion{major, static_cast<int>(parse_integer(minor).value_or(0))};
}

std::optional<ModelVersion> read_version(const Json& family, std::string_view key) {
  static const RE2 regex(fmt::format("^{}$", kVersionPattern));
  const auto text = get_optional_member<std::string>(family, key);
  if (!text) return std::nullopt;
  if (const auto version = find_version(regex, *text)) return version;
  throw std::invalid_argument(fmt::format("`{}` is not a version such as 5.6: {}", key, *text));
}

/// With `since` or `before`, `models` matches the text directly before the version.
void read_family_models(const Json& json, Family& family) {
  const auto pattern = json.at("models").get<std::string>();
  const auto since = read_version(json, "since");
  const auto before = read_version(json, "before");
  if (!since && !before) {
    family.models = compile_regex(pattern);
    return;
  }
  family.versions = {since.value_or(ModelVersion{}), before};
  family.models = compile_regex(fmt::format("(?:{}){}", pattern, kVersionPattern));
  if (!family.models.regex || family.models.regex->NumberOfCapturingGroups() != 2)
    throw std::invalid_argument("with `since` or `before`, `models` must be a regex without capturing groups");
}

template <auto Member, class T>
CapabilitySetter read_capability(const Json& json) {
  return [value = json.get<T>()](ModelCapabilities& capabilities) { capabilities.*Member = value; };
}

std::vector<CapabilitySetter> read_capabilities(const Json& json) {
  static const std::map<std::string_view, CapabilitySetter (*)(const Json&)> readers{
      {"reasons_by_default", read_capability<&ModelCapabilities::reasons_by_default, bool>},
      {"accepts_max_completion_tokens", read_capability<&ModelCapabilities::accepts_max_completion_tokens, bool>},
      {"accepts_cache_markers", read_capability<&ModelCapabilities::accepts_cache_markers, bool>},
      {"accepts_cache_breakpoints", read_capability<&ModelCapabilities::accepts_cache_breakpoints, bool>},
      {"tool_choice_invalidates_cache", read_capability<&ModelCapabilities::tool_choice_invalidates_cache, bool>},
      {"generates_images", read_capability<&ModelCapabilities::generates_images, bool>},
      {"min_cacheable_tokens", read_capability<&ModelCapabilities::min_cacheable_tokens, std::uint32_t>},
      {"max_image_tokens", read_capability<&ModelCapabilities::max_image_tokens, std::uint32_t>},
  };
  std::vector<CapabilitySetter> setters;
  for (const auto& [key, value] : json.items()) {
    const auto reader = readers.find(key);
    if (reader == readers.end()) throw std::invalid_argument(fmt::format("unknown capability `{}`", key));
    setters.push_back(reader->second(value));
  }
  return setters;
}

Family read_family(const Json& json) {
  Family family{.providers = json.value("providers", std::vector<std::string>{}),
                .capability_setters = read_capabilities(get_member(json, "capabilities")),
                .max_output = get_optional_member<std::int64_t>(json, "max_output"),
                .searches_billed_once = get_optional_member<bool>(json, "searches_billed_once"),
                .flex = get_optional_member<double>(json, "flex"),
                .priority = get_optional_member<double>(json, "priority"),
                .ultrafast = get_optional_member<double>(json, "ultrafast"),
                .fast = get_optional_member<double>(json, "fast"),
                .regional = get_optional_member<double>(json, "regional"),
                .cache_write_1h = get_optional_member<double>(json, "cache_write_1h"),
                .cache_write_12h = get_optional_member<double>(json, "cache_write_12h")};
  read_family_models(json, family);
  if (json.contains("from")) family.from = read_date(json.at("from"));
  if (const Json& fee = get_member(json, "web_searches_kcount"); !fee.is_null()) {
    family.web_search = read_price(Item::web_search, fee);
  }
  return family;
}

}  // namespace

std::string to_lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), to_lower);
  return lower;
}

bool NameMatcher::matches(std::string_view name) const {
  const auto part_matches = [name](const NameMatcher& operand) { return operand.matches(name); };
  switch (kind) {
    case Kind::any_of: return std::ranges::any_of(operands, part_matches);
    case Kind::all_of: return std::ranges::all_of(operands, part_matches);
    case Kind::none_of: return std::ranges::none_of(operands, part_matches);
    case Kind::equals: return name == text;
    case Kind::starts_with: return name.starts_with(text);
    case Kind::ends_with: return name.ends_with(text);
    case Kind::contains: return name.contains(text);
    case Kind::regex: return RE2::PartialMatch(name, *regex);
  }
  std::unreachable();
}

bool NameMatcher::matches_literally(std::string_view name) const {
  return text == name ||
         std::ranges::any_of(operands, [name](const NameMatcher& operand) { return operand.matches_literally(name); });
}

bool Family::matches(std::string_view model) const {
  if (!versions) return models.matches(model);
  const std::optional<ModelVersion> version = find_version(*models.regex, model);
  return version && *version >= versions->since && (!versions->before || *version < *versions->before);
}

bool Schedule::is_active_at(Time time) const {
  if (time < from) return false;
  if (daily_from == daily_until) return true;
  const std::chrono::seconds now = get_time_of_day(time);
  return daily_from < daily_until ? now >= daily_from && now < daily_until : now >= daily_from || now < daily_until;
}

Result<Catalog> parse_catalog(std::string_view json) {
  std::string location = "the top level";
  try {
    const Json file = Json::parse(json);
    const Json& providers = file.is_object() ? get_member(file, "providers") : file;
    if (!providers.is_array()) throw std::invalid_argument("expected an array of providers");
    Catalog catalog;
    for (const Json& provider : providers) catalog.providers.push_back(read_provider(provider, location));
    for (const Json& family : get_member(file, "families")) {
      location = fmt::format("families[{}]", catalog.families.size());
      catalog.families.push_back(read_family(family));
    }
    return catalog;
  } catch (const std::exception& error) {
    return std::unexpected(escape_control_characters(
        fmt::format("not a genai-prices file: at {}: {}", location, truncate_utf8(error.what(), 300))));
  }
}

}  // namespace loopcurb::policy::prices
