#pragma once

#include <array>
#include <optional>
#include <utility>

#include "prices/catalog.hpp"

namespace loopcurb::policy::prices {

/// The prices that apply to one call, in nano-dollars per million.
class Rates {
 public:
  using Rate = std::optional<NanoUsd>;

  Rate& operator[](Item item) { return rates_[std::to_underlying(item)]; }
  const Rate& operator[](Item item) const { return rates_[std::to_underlying(item)]; }

  void apply_schedule(const Schedule& schedule, std::int64_t input_tokens);
  void scale_tokens(double factor);
  void clear_tokens();

  /// A token type without its own price is billed at the price of the type that includes it.
  NanoUsd compute_cost(const Usage& usage) const;

 private:
  std::array<Rate, kEnumNames<Item>.size()> rates_{};
};

inline NanoUsd scale_price(NanoUsd price, double factor) { return from_usd(to_usd(price) * factor); }

}  // namespace loopcurb::policy::prices
