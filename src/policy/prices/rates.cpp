#include "prices/rates.hpp"

#include <algorithm>
#include <span>

namespace loopcurb::policy::prices {
namespace {

constexpr std::size_t kTokenItemCount = std::to_underlying(Item::web_search);

class CostAccumulator {
 public:
  void add_units(std::int64_t count, NanoUsd per_million) {
    if (count > 0) millionths_ += static_cast<UInt128>(count) * static_cast<UInt128>(per_million);
  }

  /// Bills `part_count` tokens at `rate`, if it is set, and subtracts them from `superset_count`.
  void add_subset(std::int64_t& superset_count, std::int64_t part_count, Rates::Rate rate) {
    if (!rate || part_count <= 0 || superset_count <= 0) return;
    part_count = std::min(part_count, superset_count);
    superset_count -= part_count;
    add_units(part_count, *rate);
  }

  NanoUsd get_total() const {
    return static_cast<NanoUsd>(std::min<UInt128>((millionths_ + 500'000) / 1'000'000, kMaxAmount));
  }

 private:
  using UInt128 = __uint128_t;
  UInt128 millionths_ = 0;
};

/// Clamps at 0, since providers' counts may overlap or be negative.
std::int64_t subtract_clamped(std::int64_t minuend, std::int64_t subtrahend) {
  return minuend > subtrahend ? minuend - std::max<std::int64_t>(subtrahend, 0) : 0;
}

}  // namespace

void Rates::apply_schedule(const Schedule& schedule, std::int64_t input_tokens) {
  for (const Price& price : schedule.prices) {
    if (price.input_threshold == 0 || input_tokens > price.input_threshold) (*this)[price.item] = price.per_million;
  }
}

void Rates::scale_tokens(double factor) {
  if (factor == 1) return;
  for (Rate& rate : std::span(rates_).first(kTokenItemCount)) {
    if (rate) rate = scale_price(*rate, factor);
  }
}

void Rates::clear_tokens() { std::ranges::fill(std::span(rates_).first(kTokenItemCount), std::nullopt); }

NanoUsd Rates::compute_cost(const Usage& usage) const {
  using enum Item;
  const Rates& rate = *this;
  const NanoUsd input_rate = rate[input].value_or(0);
  CostAccumulator accumulator;

  std::int64_t uncached_count = subtract_clamped(subtract_clamped(usage.input, usage.cache_read), usage.cache_write);
  accumulator.add_subset(uncached_count, subtract_clamped(usage.input_audio, usage.cache_read_audio),
                         rate[input_audio]);
  accumulator.add_subset(uncached_count, subtract_clamped(usage.input_image, usage.cache_read_image),
                         rate[input_image]);
  accumulator.add_subset(uncached_count, usage.input_video, rate[input_video]);
  accumulator.add_units(uncached_count, input_rate);

  const auto get_cached_rate = [&](Item cached_item, Item uncached_item) {
    return rate[cached_item] || rate[cache_read] ? rate[cached_item] : rate[uncached_item];
  };
  std::int64_t cache_read_count = usage.cache_read;
  accumulator.add_subset(cache_read_count, usage.cache_read_audio, get_cached_rate(cache_read_audio, input_audio));
  accumulator.add_subset(cache_read_count, usage.cache_read_image, get_cached_rate(cache_read_image, input_image));
  accumulator.add_units(cache_read_count, rate[cache_read].value_or(input_rate));

  std::int64_t cache_write_count = usage.cache_write;
  accumulator.add_subset(cache_write_count, usage.cache_write_12h, rate[cache_write_12h]);
  accumulator.add_subset(cache_write_count, usage.cache_write_1h, rate[cache_write_1h]);
  accumulator.add_units(cache_write_count, rate[cache_write].value_or(input_rate));

  std::int64_t output_count = usage.output;
  accumulator.add_subset(output_count, usage.output_audio, rate[output_audio]);
  accumulator.add_subset(output_count, usage.output_image, rate[output_image]);
  accumulator.add_subset(output_count, usage.reasoning, rate[reasoning]);
  accumulator.add_units(output_count, rate[output].value_or(0));

  accumulator.add_units(usage.web_searches, rate[web_search].value_or(0));
  accumulator.add_units(usage.file_searches, rate[file_search].value_or(0));
  if (usage.input > 0 || usage.output > 0) accumulator.add_units(1, rate[request].value_or(0));
  return accumulator.get_total();
}

}  // namespace loopcurb::policy::prices
