#include "ledger/totals.hpp"

#include <algorithm>

namespace loopcurb::store {
namespace {

template <class Bin, class Label>
Bin& get_or_create_bin(std::vector<Bin>& bins, Label Bin::* label_member, Label label_value) {
  auto bin = std::ranges::lower_bound(bins, label_value, {}, label_member);
  if (bin == bins.end() || (*bin).*label_member != label_value) bin = bins.insert(bin, Bin{label_value});
  return *bin;
}

}  // namespace

void Totals::add(const CallRecord& call, std::int64_t sign) {
  const auto count_if = [sign](bool condition) { return condition ? sign : 0; };
  calls += sign;
  refused_calls += count_if(call.outcome == CallOutcome::refused);
  observed_calls += count_if(call.observed != Reason::none);
  estimated_calls += count_if(call.estimated);
  unpriced_calls += count_if(call.unpriced);
  steps += count_if(call.step > 0);
  input += sign * call.usage.input;
  cache_read += sign * call.usage.cache_read;
  cache_write += sign * call.usage.cache_write;
  output += sign * call.usage.output;
  cost += sign * call.cost;
  cache_savings += sign * call.cache_savings;
  if (call.cache_break.cause != CacheCause::none)
    add(CacheBreakBin{call.cache_break.cause, sign, sign * call.cache_break.cost});
}

void Totals::add(const StepBin& addend) {
  StepBin& bin = get_or_create_bin(step_bins, &StepBin::step, addend.step);
  bin.runs += addend.runs;
  bin.cost += addend.cost;
}

void Totals::add(const CacheBreakBin& addend) {
  CacheBreakBin& bin = get_or_create_bin(cache_break_bins, &CacheBreakBin::cause, addend.cause);
  bin.count += addend.count;
  bin.cost += addend.cost;
}

void Totals::add(const Totals& addend) {
  calls += addend.calls;
  refused_calls += addend.refused_calls;
  observed_calls += addend.observed_calls;
  estimated_calls += addend.estimated_calls;
  unpriced_calls += addend.unpriced_calls;
  steps += addend.steps;
  input += addend.input;
  cache_read += addend.cache_read;
  cache_write += addend.cache_write;
  output += addend.output;
  cost += addend.cost;
  cache_savings += addend.cache_savings;
  runs_at_max_steps += addend.runs_at_max_steps;
  for (const StepBin& bin : addend.step_bins) add(bin);
  for (const CacheBreakBin& bin : addend.cache_break_bins) add(bin);
}

Totals& TotalsTable::get_or_create_row(std::string_view team, std::string_view agent, std::string_view name) {
  const Fingerprint key = compute_fingerprint(name, compute_fingerprint(agent, compute_fingerprint(team)));
  const auto [index_entry, is_new] = row_indexes_.try_emplace(key, rows_.size());
  if (is_new) rows_.push_back({.team = std::string(team), .agent = std::string(agent), .name = std::string(name)});
  return rows_[index_entry->second];
}

}  // namespace loopcurb::store
