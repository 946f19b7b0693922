#include "prices/table.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "prices/built_in_files.hpp"

namespace loopcurb::policy {
namespace prices {
namespace {

/// The release date of genai-prices 0.1.13.
constexpr std::chrono::sys_days kBuiltInPublicationDate = std::chrono::year(2026) / 10 / 15;

const LayeredPriceTable::Layers& get_built_in_layers() {
  static const LayeredPriceTable::Layers layers{
      std::make_shared<const Catalog>(parse_catalog(get_genai_prices_json()).value()),
      std::make_shared<const Catalog>(parse_catalog(get_price_additions_json()).value())};
  return layers;
}

/// A closed-weights model costs the same through any gateway. The price of an open-weights model depends on its host.
bool has_closed_weights(std::string_view vendor, std::string_view model) {
  return (vendor == "openai" || vendor == "anthropic" || vendor == "google" || vendor == "x-ai") &&
         !model.contains("gpt-oss");
}

/// Returns `gpt-5` for `openai/gpt-5:nitro`.
std::string_view strip_routing(std::string_view model) {
  const std::size_t slash = model.rfind('/');
  if (slash == std::string_view::npos) return model;
  model.remove_prefix(slash + 1);
  return model.substr(0, model.find(':'));
}

}  // namespace

std::string_view strip_date_suffix(std::string_view model) {
  static const RE2 date_suffix(R"((.+)[-@]20[23]\d(?:[01]\d[0-3]\d|-[01]\d-[0-3]\d))");
  re2::StringPiece base_name;
  return RE2::FullMatch(model, date_suffix, &base_name) ? model.substr(0, base_name.size()) : model;
}

LayeredPriceTable::LayeredPriceTable(Layers layers, Time published_at)
    : layers_(std::move(layers)), published_at_(published_at) {
  for (const auto& layer : layers_) {
    for (const Provider& provider : layer->providers) providers_.push_back(&provider);
  }
}

const Provider* LayeredPriceTable::find_provider(const auto& predicate) const {
  const auto found = std::ranges::find_if(providers_, [&](const Provider* provider) { return predicate(*provider); });
  return found == providers_.end() ? nullptr : *found;
}

std::string LayeredPriceTable::detect_provider(std::string_view upstream_name, std::string_view url) const {
  const std::string name = to_lower_case(upstream_name);
  const std::string_view first_word = std::string_view(name).substr(0, name.find_first_of("-_."));
  const Provider* found = find_provider([&](const Provider& p) { return p.url.matches(url); });
  if (!found) found = find_provider([&](const Provider& p) { return p.id == name; });
  if (!found) found = find_provider([&](const Provider& p) { return p.self_hosted && p.upstream_name.matches(name); });
  if (!found) found = find_provider([&](const Provider& p) { return p.id == first_word; });
  if (!found) found = find_provider([&](const Provider& p) { return p.upstream_name.matches(name); });
  return found ? found->id : "";
}

std::vector<std::string> LayeredPriceTable::list_providers() const {
  std::set<std::string> ids;
  for (const Provider* provider : providers_) ids.insert(provider->id);
  return {ids.begin(), ids.end()};
}

std::size_t LayeredPriceTable::count_models() const {
  std::set<std::pair<std::string_view, std::string_view>> models;
  for (const Provider* provider : providers_) {
    for (const ModelEntry& entry : provider->entries) models.emplace(provider->id, entry.id);
  }
  return models.size();
}

ModelLookup LayeredPriceTable::find_by_provider(std::string_view provider, std::string_view model) const {
  for (const std::string_view name : {model, strip_date_suffix(model)}) {
    for (const Provider* candidate : providers_) {
      if (candidate->id != provider) continue;
      const auto found =
          std::ranges::find_if(candidate->entries, [&](const ModelEntry& e) { return e.match.matches(name); });
      if (found != candidate->entries.end()) return {.provider = candidate->id, .entry = &*found};
    }
  }
  return {};
}

ModelLookup LayeredPriceTable::find_with_fallbacks(std::string_view provider, std::string_view model) const {
  ModelLookup lookup = find_by_provider(provider, model);
  for (const Provider* candidate : providers_) {
    if (candidate->id != provider) continue;
    for (const std::string& fallback : candidate->fallback_ids) {
      if (!lookup.entry) lookup = find_by_provider(fallback, model);
    }
  }
  return lookup;
}

ModelLookup LayeredPriceTable::find_by_vendor(std::string_view model, bool include_open_weights) const {
  for (const Provider* vendor : providers_) {
    if (!(include_open_weights || has_closed_weights(vendor->id, model)) || !vendor->vendor_models.matches(model))
      continue;
    if (ModelLookup lookup = find_by_provider(vendor->id, model); lookup.entry) return lookup;
  }
  // The names of OpenAI's embedding and legacy models do not identify the vendor.
  return has_closed_weights("openai", model) ? find_by_provider("openai", model) : ModelLookup{};
}

ModelLookup LayeredPriceTable::find_entry(std::string_view provider, std::string_view model) const {
  const Provider* known_provider = find_provider([&](const Provider& p) { return p.id == provider; });
  ModelLookup lookup = known_provider ? find_with_fallbacks(provider, model) : find_by_vendor(model, true);
  if (lookup.entry || (known_provider && known_provider->self_hosted)) return lookup;
  return find_by_vendor(strip_routing(model), false);
}

ModelLookup LayeredPriceTable::look_up_model(std::string_view provider, std::string_view model) const {
  ModelLookup lookup = find_entry(provider, model);
  const std::string_view billing_provider = provider.empty() ? lookup.provider : provider;
  for (const auto& layer : layers_) {
    for (const Family& family : layer->families) {
      const bool applies_to_provider =
          family.providers.empty() || std::ranges::count(family.providers, billing_provider) > 0;
      if (applies_to_provider && family.matches(strip_routing(model))) lookup.families.push_back(&family);
    }
  }
  return lookup;
}

}  // namespace prices

std::shared_ptr<const PriceTable> PriceTable::get_built_in() {
  static const auto table =
      std::make_shared<const prices::LayeredPriceTable>(prices::get_built_in_layers(), prices::kBuiltInPublicationDate);
  return table;
}

Result<std::shared_ptr<const PriceTable>> PriceTable::parse(std::string_view genai_prices_json, Time published_at) {
  Result<prices::Catalog> catalog = prices::parse_catalog(genai_prices_json);
  if (!catalog) return std::unexpected(catalog.error());
  if (std::ranges::all_of(catalog->providers, [](const prices::Provider& p) { return p.entries.empty(); })) {
    return std::unexpected("not a genai-prices file: it lists no models");
  }
  prices::LayeredPriceTable::Layers layers = prices::get_built_in_layers();
  layers.insert(layers.begin(), std::make_shared<const prices::Catalog>(std::move(*catalog)));
  return std::make_shared<const prices::LayeredPriceTable>(std::move(layers), published_at);
}

}  // namespace loopcurb::policy
