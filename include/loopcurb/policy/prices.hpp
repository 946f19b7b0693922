#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/model_capabilities.hpp"
#include "loopcurb/core/money.hpp"
#include "loopcurb/core/result.hpp"
#include "loopcurb/core/time.hpp"
#include "loopcurb/core/usage.hpp"

namespace loopcurb::policy {

/// An entry of the config's `prices`, in nano-dollars per million tokens. If it has neither `input` nor `output`, its
/// other fields override those of the price table.
struct PriceOverride {
  std::string pattern{};
  std::optional<NanoUsd> input{};
  std::optional<NanoUsd> output{};
  std::optional<NanoUsd> cache_read{};
  std::optional<NanoUsd> cache_write{};
  std::optional<NanoUsd> cache_write_1h{};
  std::optional<NanoUsd> cache_write_12h{};
  std::optional<std::int64_t> max_output{};
};

/// One price of a model, for display.
struct PriceListEntry {
  std::string_view kind{};
  std::int64_t input_threshold = 0;  // applies to calls with more input tokens than this
  NanoUsd price = 0;
  bool per_thousand_uses = false;  // if false, per million tokens

  bool operator==(const PriceListEntry&) const = default;
};

/// The prices and limits of one model at one provider. Immutable.
class Model {
 public:
  virtual ~Model() = default;

  virtual bool is_priced() const = 0;
  /// Whether the config sets its prices.
  virtual bool is_configured() const = 0;
  /// Whether the table or the config contains this exact name, ignoring a date suffix. Only then is it a safe metric
  /// label.
  virtual bool is_listed() const = 0;
  /// Returns the largest output cap that the model accepts (128,000 if unknown), limited to its context window.
  virtual std::int64_t get_max_output() const = 0;
  /// Returns 0 if unknown.
  virtual std::int64_t get_context_window() const = 0;
  virtual const ModelCapabilities& get_capabilities() const = 0;

  /// Returns the exact cost, including context tiers, service tiers, dated price changes and hosted-tool fees, rounded
  /// once. Returns 0 if the model is unpriced. On the hot path: does not allocate.
  virtual NanoUsd compute_cost(const Usage& usage, const PricingOptions& pricing_options, Time time) const = 0;

  virtual std::vector<PriceListEntry> list_prices(const PricingOptions& pricing_options, Time time) const = 0;
  /// Names the config entry and the table entry that supply the prices.
  virtual std::string format_price_source() const = 0;
};

/// The providers and models of a genai-prices file, with loopcurb's additions.
class PriceTable {
 public:
  static std::shared_ptr<const PriceTable> get_built_in();
  /// Models that are missing from `genai_prices_json` fall back to the built-in table.
  static Result<std::shared_ptr<const PriceTable>> parse(std::string_view genai_prices_json, Time published_at);
  virtual ~PriceTable() = default;

  virtual Time get_publication_time() const = 0;
  /// Returns the provider id that matches `url`, or else `upstream_name`; empty if neither matches.
  virtual std::string detect_provider(std::string_view upstream_name, std::string_view url) const = 0;
  /// Returns all provider ids, sorted.
  virtual std::vector<std::string> list_providers() const = 0;
  virtual std::size_t count_models() const = 0;
};

/// Resolves model names against a `PriceTable` and the config's `prices`, which take precedence. Thread-safe.
class PriceResolver {
 public:
  PriceResolver(std::shared_ptr<const PriceTable> table, std::vector<PriceOverride> overrides);
  ~PriceResolver();
  PriceResolver(const PriceResolver&) = delete;
  PriceResolver& operator=(const PriceResolver&) = delete;

  /// Never returns null. If `provider` is empty, it is inferred from `model`. On the hot path: results are kept in a
  /// bounded cache, and a hit costs one hash lookup.
  std::shared_ptr<const Model> find_model(std::string_view provider, std::string_view model) const;

  const PriceTable& get_table() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace loopcurb::policy
