#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/policy/prices.hpp"
#include "prices/catalog.hpp"

namespace loopcurb::policy::prices {

/// The table's data for one model.
struct ModelLookup {
  std::string_view provider{};  // the provider that lists `entry`
  const ModelEntry* entry = nullptr;
  std::vector<const Family*> families{};
};

/// Removes a trailing `-2026-03-05`, `-20260305` or `@20260305`.
std::string_view strip_date_suffix(std::string_view model);

/// Layered catalogs: if two list a model at the same provider, the earlier layer takes precedence.
class LayeredPriceTable final : public PriceTable {
 public:
  using Layers = std::vector<std::shared_ptr<const Catalog>>;

  LayeredPriceTable(Layers layers, Time published_at);

  Time get_publication_time() const override { return published_at_; }
  std::string detect_provider(std::string_view upstream_name, std::string_view url) const override;
  std::vector<std::string> list_providers() const override;
  std::size_t count_models() const override;

  /// `model` must be in lower case. The result points into this table.
  ModelLookup look_up_model(std::string_view provider, std::string_view model) const;

 private:
  const Provider* find_provider(const auto& predicate) const;
  ModelLookup find_by_provider(std::string_view provider, std::string_view model) const;
  ModelLookup find_with_fallbacks(std::string_view provider, std::string_view model) const;
  ModelLookup find_by_vendor(std::string_view model, bool include_open_weights) const;
  ModelLookup find_entry(std::string_view provider, std::string_view model) const;

  Layers layers_;
  std::vector<const Provider*> providers_;  // of all layers, in order
  Time published_at_;
};

}  // namespace loopcurb::policy::prices
