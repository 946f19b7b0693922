#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <string>
#include <vector>

#include "loopcurb/core/call_record.hpp"
#include "loopcurb/core/hash.hpp"

namespace loopcurb::store {

/// Selects whether `Totals::name` is a model or a user.
enum class Breakdown : std::uint8_t { model, user };

/// Sums over the calls and runs of one team, agent and name. A run is counted at its start time. Any value may be
/// negative, to reverse an earlier addition.
struct Totals {
  struct StepBin {
    std::int64_t step = 0;
    std::int64_t runs = 0;  // runs with exactly `step` steps
    NanoUsd cost = 0;       // of the calls made when their run's step count was `step`

    static void visit_fields(auto& s, auto&& visitor) { visitor(s.step, s.runs, s.cost); }
  };

  struct CacheBreakBin {
    CacheCause cause = CacheCause::none;
    std::int64_t count = 0;
    NanoUsd cost = 0;

    static void visit_fields(auto& b, auto&& visitor) { visitor(b.cause, b.count, b.cost); }
  };

  std::string team{};
  std::string agent{};
  std::string name{};
  std::int64_t calls = 0;
  std::int64_t refused_calls = 0;
  std::int64_t observed_calls = 0;
  std::int64_t estimated_calls = 0;
  std::int64_t unpriced_calls = 0;
  std::int64_t steps = 0;
  std::int64_t input = 0;
  std::int64_t cache_read = 0;
  std::int64_t cache_write = 0;
  std::int64_t output = 0;
  NanoUsd cost = 0;
  NanoUsd cache_savings = 0;
  std::int64_t runs_at_max_steps = 0;
  std::vector<StepBin> step_bins{};               // sorted by `step`
  std::vector<CacheBreakBin> cache_break_bins{};  // sorted by `cause`

  /// A `sign` of -1 subtracts `call`.
  void add(const CallRecord& call, std::int64_t sign);
  void add(const StepBin& addend);
  void add(const CacheBreakBin& addend);
  /// Does not change `team`, `agent` or `name`.
  void add(const Totals& addend);

  static void visit_fields(auto& t, auto&& visitor) {
    visitor(t.team, t.agent, t.name, t.calls, t.refused_calls, t.observed_calls, t.estimated_calls, t.unpriced_calls,
            t.steps, t.input, t.cache_read, t.cache_write, t.output, t.cost, t.cache_savings, t.runs_at_max_steps,
            t.step_bins, t.cache_break_bins);
  }
};

class TotalsTable {
 public:
  /// The reference is valid until the next call of this method.
  Totals& get_or_create_row(std::string_view team, std::string_view agent, std::string_view name);
  const std::vector<Totals>& get_rows() const { return rows_; }

 private:
  std::vector<Totals> rows_;
  boost::unordered_flat_map<Fingerprint, std::size_t> row_indexes_;
};

}  // namespace loopcurb::store
