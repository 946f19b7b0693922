#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <ranges>
#include <set>
#include <span>
#include <unordered_map>

#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/policy/prices.hpp"
#include "prices/rates.hpp"
#include "prices/table.hpp"

namespace loopcurb::policy {
namespace prices {
namespace {

constexpr std::int64_t kAssumedMaxOutput = 128'000;
constexpr std::size_t kMaxModelNameBytes = 512;
constexpr std::size_t kMaxCachedModels = 2048;

void merge_override(PriceOverride& base, const PriceOverride& overlay) {
  if (overlay.input) base = {.max_output = base.max_output};
  base.pattern = overlay.pattern;
  for (const auto field :
       {&PriceOverride::input, &PriceOverride::output, &PriceOverride::cache_read, &PriceOverride::cache_write,
        &PriceOverride::cache_write_1h, &PriceOverride::cache_write_12h, &PriceOverride::max_output}) {
    if (overlay.*field) base.*field = overlay.*field;
  }
}

/// A model's price table entry, combined with the config's overrides.
class PricedModel final : public Model {
 public:
  /// Later `overrides` take precedence.
  PricedModel(std::shared_ptr<const LayeredPriceTable> table, std::span<const PriceOverride> overrides,
              std::string_view provider, std::string_view model)
      : table_(std::move(table)) {
    if (model.starts_with("models/")) model.remove_prefix(std::string_view("models/").size());
    const std::string name = to_lower_case(model);
    const std::string_view base_name = strip_date_suffix(name);
    lookup_ = table_->look_up_model(provider, name);
    // In reverse, because the first family that sets a capability takes precedence.
    for (const Family* family : std::views::reverse(lookup_.families)) {
      for (const CapabilitySetter& set_capability : family->capability_setters) set_capability(capabilities_);
    }
    if (const ModelEntry* entry = lookup_.entry) {
      const bool is_literal_match =
          entry->id == base_name || entry->match.matches_literally(name) || entry->match.matches_literally(base_name);
      listed_ = entry->id == model || (is_literal_match && name == model && !name.empty());
    }
    for (const PriceOverride& entry : overrides) {
      const std::string pattern = to_lower_case(entry.pattern);
      if (matches_pattern(pattern, name) || matches_pattern(pattern, base_name)) merge_override(override_, entry);
      listed_ = listed_ || entry.pattern == strip_date_suffix(model);
    }
  }

  bool is_priced() const override { return override_.input || (lookup_.entry && !lookup_.entry->schedules.empty()); }
  bool is_configured() const override { return override_.input.has_value(); }
  bool is_listed() const override { return listed_; }
  std::int64_t get_context_window() const override { return lookup_.entry ? lookup_.entry->context_window : 0; }
  const ModelCapabilities& get_capabilities() const override { return capabilities_; }

  std::int64_t get_max_output() const override {
    if (override_.max_output) return *override_.max_output;
    const std::int64_t max_tokens = find_family_value(&Family::max_output).value_or(kAssumedMaxOutput);
    return get_context_window() > 0 ? std::min(max_tokens, get_context_window()) : max_tokens;
  }

  NanoUsd compute_cost(const Usage& usage, const PricingOptions& pricing_options, Time time) const override {
    if (!is_priced()) return 0;
    const Rates rates = compute_rates(usage.input, pricing_options, time);
    if (usage.web_searches <= 1 || !find_family_value(&Family::searches_billed_once)) return rates.compute_cost(usage);
    Usage billed = usage;
    billed.web_searches = 1;
    return rates.compute_cost(billed);
  }

  std::vector<PriceListEntry> list_prices(const PricingOptions& pricing_options, Time time) const override {
    if (!is_priced()) return {};
    std::set<std::int64_t> thresholds{0};
    for (const Schedule& schedule : get_schedules()) {
      for (const Price& price : schedule.prices) thresholds.insert(price.input_threshold);
    }
    std::vector<PriceListEntry> entries;
    Rates previous_rates;
    for (const std::int64_t threshold : thresholds) {
      const Rates rates = compute_rates(threshold + 1, pricing_options, time);
      for (const std::string_view kind : kEnumNames<Item>) {
        const Item item = *parse_enum<Item>(kind);
        const bool is_per_use = item >= Item::web_search;
        if (rates[item] != previous_rates[item])
          entries.push_back({kind, threshold, *rates[item] / (is_per_use ? 1000 : 1), is_per_use});
      }
      previous_rates = rates;
    }
    return entries;
  }

  std::string format_price_source() const override {
    std::string table = lookup_.entry ? fmt::format("{} at {}", lookup_.entry->id, lookup_.provider) : "";
    if (override_.pattern.empty()) return table;
    const bool extends_table = !override_.input && !table.empty();
    return fmt::format("the config's \"{}\"{}", override_.pattern, extends_table ? ", over " + table : "");
  }

 private:
  template <class T>
  std::optional<T> find_family_value(std::optional<T> Family::* field, Time time = Time::max()) const {
    for (const Family* family : lookup_.families) {
      if (family->*field && family->from <= time) return family->*field;
    }
    return std::nullopt;
  }

  std::span<const Schedule> get_schedules() const {
    return lookup_.entry ? lookup_.entry->schedules : std::span<const Schedule>();
  }

  const Schedule* find_schedule(ServiceTier tier, Time time) const {
    for (const Schedule& schedule : std::views::reverse(get_schedules())) {
      if (schedule.tier == tier && schedule.is_active_at(time)) return &schedule;
    }
    return nullptr;
  }

  Rates compute_rates(std::int64_t input_tokens, const PricingOptions& pricing_options, Time time) const {
    Rates rates;
    if (const Schedule* standard = find_schedule(ServiceTier::standard, time))
      rates.apply_schedule(*standard, input_tokens);
    const NanoUsd standard_input = rates[Item::input].value_or(0);

    double factor = 1;
    const Schedule* tier_schedule =
        pricing_options.tier == ServiceTier::standard ? nullptr : find_schedule(pricing_options.tier, time);
    if (tier_schedule && override_.input && standard_input > 0) {
      // The config gives standard prices; a service tier scales them by the same factor as in the table.
      Rates tiered = rates;
      tiered.apply_schedule(*tier_schedule, input_tokens);
      factor = to_usd(*tiered[Item::input]) / to_usd(standard_input);
    } else if (tier_schedule) {
      rates.apply_schedule(*tier_schedule, input_tokens);
    } else {
      factor = get_tier_factor(pricing_options.tier, time);
    }
    if (pricing_options.fast) factor *= find_family_value(&Family::fast, time).value_or(1);
    if (pricing_options.regional) factor *= find_family_value(&Family::regional, time).value_or(1);

    if (!override_.pattern.empty()) apply_override(rates);
    derive_missing_rates(rates);
    rates.scale_tokens(factor);
    return rates;
  }

  double get_tier_factor(ServiceTier tier, Time time) const {
    switch (tier) {
      case ServiceTier::standard: return 1;
      case ServiceTier::flex: return find_family_value(&Family::flex, time).value_or(1);
      case ServiceTier::priority: return find_family_value(&Family::priority, time).value_or(1);
      case ServiceTier::ultrafast: return find_family_value(&Family::ultrafast, time).value_or(1);
    }
    std::unreachable();
  }

  void apply_override(Rates& rates) const {
    if (override_.input) {
      // An omitted `output` falls back to the table's price, or else to `input`; never to zero.
      const NanoUsd output = rates[Item::output].value_or(*override_.input);
      rates.clear_tokens();
      rates[Item::input] = override_.input;
      rates[Item::output] = output;
    }
    if (override_.output) rates[Item::output] = override_.output;
    if (override_.cache_read) rates[Item::cache_read] = override_.cache_read;
    if (override_.cache_write) rates[Item::cache_write] = override_.cache_write;
    if (override_.cache_write_1h) rates[Item::cache_write_1h] = override_.cache_write_1h;
    if (override_.cache_write_12h) rates[Item::cache_write_12h] = override_.cache_write_12h;
  }

  void derive_missing_rates(Rates& rates) const {
    const NanoUsd input = rates[Item::input].value_or(0);
    const auto derive_rate = [&](Item item, std::optional<double> Family::* field) {
      if (rates[item]) return;
      if (const auto factor = find_family_value(field)) rates[item] = scale_price(input, *factor);
    };
    derive_rate(Item::cache_write_1h, &Family::cache_write_1h);
    derive_rate(Item::cache_write_12h, &Family::cache_write_12h);
    if (!rates[Item::web_search]) rates[Item::web_search] = find_family_value(&Family::web_search);
  }

  std::shared_ptr<const LayeredPriceTable> table_;  // owns what `lookup_` points to
  ModelLookup lookup_;
  PriceOverride override_;
  ModelCapabilities capabilities_;
  bool listed_ = false;
};

}  // namespace
}  // namespace prices

struct PriceResolver::Impl {
  struct CacheEntry {
    std::string provider;
    std::string name;
    std::shared_ptr<const Model> model;
  };

  std::shared_ptr<const prices::LayeredPriceTable> table;
  std::vector<PriceOverride> overrides;  // sorted by ascending specificity
  std::mutex mutex;
  std::unordered_map<Fingerprint, CacheEntry> cache;
};

PriceResolver::PriceResolver(std::shared_ptr<const PriceTable> table, std::vector<PriceOverride> overrides)
    : impl_(std::make_unique<Impl>()) {
  const auto compute_specificity = [](const PriceOverride& entry) {
    return std::ranges::count_if(entry.pattern, [](char c) { return c != '*' && c != '?'; }) * 2 +
           (entry.pattern.contains('*') ? 0 : 1);
  };
  // Reversed, so that the first of two equally specific patterns is sorted last and takes precedence.
  for (PriceOverride& entry : std::views::reverse(overrides)) {
    const auto position =
        std::ranges::upper_bound(impl_->overrides, compute_specificity(entry), {}, compute_specificity);
    impl_->overrides.insert(position, std::move(entry));
  }
  impl_->table = std::static_pointer_cast<const prices::LayeredPriceTable>(std::move(table));
}

PriceResolver::~PriceResolver() = default;

const PriceTable& PriceResolver::get_table() const { return *impl_->table; }

std::shared_ptr<const Model> PriceResolver::find_model(std::string_view provider, std::string_view model) const {
  model = truncate_utf8(model, prices::kMaxModelNameBytes);
  const Fingerprint key = compute_fingerprint(model, compute_fingerprint(provider));
  const std::scoped_lock lock(impl_->mutex);
  auto& cache = impl_->cache;
  if (const auto found = cache.find(key); found != cache.end()) {
    if (found->second.name == model && found->second.provider == provider) return found->second.model;
  }
  if (cache.size() >= prices::kMaxCachedModels) cache.clear();
  auto priced_model = std::make_shared<const prices::PricedModel>(impl_->table, impl_->overrides, provider, model);
  cache[key] = {std::string(provider), std::string(model), priced_model};
  return priced_model;
}

}  // namespace loopcurb::policy
