#pragma once

#include <functional>
#include <map>
#include <utility>

#include "ledger/database.hpp"
#include "ledger/totals.hpp"
#include "loopcurb/core/budget.hpp"

/// Storage of totals. Each batch appends one segment, a serialized `TotalsTable`, per minute that it affects. Segments
/// are immutable: 1-minute segments are later rolled up into 15-minute ones, and those into days.
namespace loopcurb::store {

/// Buffers the changes to totals within one transaction.
class TotalsWriter {
 public:
  TotalsWriter(Database& database, bool is_local) : database_(database), is_local_(is_local) {}

  /// `run_steps` is the run's step count including `call`, or 0 if the call has no run.
  void add_call(const CallRecord& call, std::int64_t run_steps, std::int64_t sign);
  void add_run(const RunSummary& run, std::string_view model, std::int64_t sign);
  void flush();

 private:
  TotalsTable& get_table(Time time, Breakdown breakdown);

  Database& database_;
  bool is_local_;
  std::map<std::pair<Time, Breakdown>, TotalsTable> tables_;
};

/// Rolls up the tiers that have reached a threshold and deletes rolled-up segments past their retention. Returns
/// whether work may remain.
bool compact_totals(Database& database, Time now);

struct TotalsQuery {
  Breakdown breakdown = Breakdown::model;
  Interval period{};  // rounded outward to the finest span retained at each bound
  bool local_only = false;
};

using TotalsVisitor = std::function<void(const Totals&)>;

/// Calls `visitor` with rows whose sum is the totals of `query.period`.
void visit_totals(Database& database, const TotalsQuery& query, Time now, const TotalsVisitor& visitor);

using SegmentId = std::int64_t;

SegmentId get_last_segment(Database& database);
/// Calls `visitor` with the rows added to `query.period` by segments whose id exceeds `segment`.
void visit_totals_after(Database& database, const TotalsQuery& query, SegmentId segment, const TotalsVisitor& visitor);

}  // namespace loopcurb::store
