#include "ledger/rollups.hpp"

#include <algorithm>
#include <array>

#include "ledger/serialization.hpp"

namespace loopcurb::store {
namespace {

using namespace std::chrono_literals;

constexpr Duration kUnlimitedRetention = std::chrono::years(1000);

struct Tier {
  Duration span;
  /// Reaching either threshold triggers a roll-up. `byte_threshold` also limits one roll-up's memory and duration.
  std::int64_t segment_threshold;
  std::int64_t byte_threshold;
  /// How long rolled-up segments are kept, indexed by `Breakdown`.
  std::array<Duration, 2> retention;
};

// Every time zone's offset is a multiple of 15 minutes.
constexpr std::array<Tier, 3> kTiers{{
    {1min, 1000, 2 << 20, {49h, 49h}},
    {15min, 200, 8 << 20, {kUnlimitedRetention, std::chrono::days(100)}},
    {24h, 0, 0, {kUnlimitedRetention, kUnlimitedRetention}},
}};

Time round_down(Time time, Duration span) { return time - (time.time_since_epoch() % span + span) % span; }
Time round_up(Time time, Duration span) { return round_down(time + span - 1us, span); }
Interval align_inward(Interval period, Duration span) {
  return {round_up(period.begin, span), round_down(period.end, span)};
}

void write_segment(Database& database, Breakdown breakdown, Duration span, Time start, bool is_local,
                   const TotalsTable& table) {
  std::string segment;
  for (const Totals& row : table.get_rows()) segment += encode_stored(row);
  database.execute("INSERT INTO totals VALUES(NULL, ?, ?, 0, ?, ?, ?)", std::to_underlying(breakdown), span, start,
                   is_local, Blob{segment});
}

[[gnu::flatten]] void visit_segment(std::string_view segment, const TotalsVisitor& visitor) {
  Totals row;
  while (!segment.empty()) {
    const std::string_view encoded = take_encoded(segment);
    codec::Reader reader(encoded);
    reader.read(row);
    if (!reader.is_valid())
      throw DatabaseError(fmt::format("the ledger contains a corrupt totals row of {} bytes", encoded.size()));
    visitor(row);
  }
}

/// Returns false if neither threshold of `tier` is reached.
bool roll_up_segments(Database& database, Breakdown breakdown, const Tier& tier, Duration coarser_span) {
  std::vector<std::int64_t> segments;
  std::int64_t bytes = 0;
  for (RowCursor rows = database.query(
           "SELECT id, length(totals) FROM totals WHERE breakdown = ? AND span = ? AND rolled_up = 0 ORDER BY start",
           std::to_underlying(breakdown), tier.span);
       bytes < tier.byte_threshold && rows.next(); bytes += rows.get_integer(1)) {
    segments.push_back(rows.get_integer(0));
  }
  if (bytes < tier.byte_threshold && std::ssize(segments) < tier.segment_threshold) return false;

  std::map<std::pair<Time, bool>, TotalsTable> merged;
  for (const std::int64_t segment : segments) {
    if (RowCursor row = database.query("SELECT start, own, totals FROM totals WHERE id = ?", segment); row.next()) {
      TotalsTable& table = merged[{round_down(row.get_time(0), coarser_span), row.get_integer(1) != 0}];
      visit_segment(row.get_bytes(2), [&](const Totals& addend) {
        table.get_or_create_row(addend.team, addend.agent, addend.name).add(addend);
      });
    }
    database.execute("UPDATE totals SET rolled_up = 1 WHERE id = ?", segment);
  }
  for (const auto& [table_key, table] : merged)
    write_segment(database, breakdown, coarser_span, table_key.first, table_key.second, table);
  return true;
}

Duration get_finest_span(Time time, Breakdown breakdown, Time now) {
  const auto is_retained = [&](const Tier& tier) {
    return now - tier.retention.at(std::to_underlying(breakdown)) < time;
  };
  return std::ranges::find_if(kTiers.begin(), kTiers.end() - 1, is_retained)->span;
}

}  // namespace

void TotalsWriter::add_call(const CallRecord& call, std::int64_t run_steps, std::int64_t sign) {
  get_table(call.time, Breakdown::user).get_or_create_row(call.team, call.agent, call.user).add(call, sign);
  Totals& model_row = get_table(call.time, Breakdown::model).get_or_create_row(call.team, call.agent, call.model);
  model_row.add(call, sign);
  if (!call.run.empty()) model_row.add(Totals::StepBin{.step = run_steps, .cost = sign * call.cost});
}

void TotalsWriter::add_run(const RunSummary& run, std::string_view model, std::int64_t sign) {
  if (run.steps == 0) return;
  const auto add_to_breakdown = [&](Breakdown breakdown, std::string_view name) {
    Totals& row = get_table(run.started, breakdown).get_or_create_row(run.team, run.agent, name);
    row.add(Totals::StepBin{.step = run.steps, .runs = sign});
    if (run.outcome == RunOutcome{RunState::limited, Reason::max_steps}) row.runs_at_max_steps += sign;
  };
  add_to_breakdown(Breakdown::model, model);
  add_to_breakdown(Breakdown::user, run.user);
}

void TotalsWriter::flush() {
  for (const auto& [table_key, table] : tables_)
    write_segment(database_, table_key.second, kTiers[0].span, table_key.first, is_local_, table);
  tables_.clear();
}

TotalsTable& TotalsWriter::get_table(Time time, Breakdown breakdown) {
  return tables_[{std::chrono::floor<std::chrono::minutes>(time), breakdown}];
}

bool compact_totals(Database& database, Time now) {
  bool rolled_up = false;
  for (const Breakdown breakdown : {Breakdown::model, Breakdown::user}) {
    for (std::size_t i = 0; i + 1 < kTiers.size(); ++i) {
      const Tier& tier = kTiers.at(i);
      const Duration coarser_span = kTiers.at(i + 1).span;
      rolled_up = roll_up_segments(database, breakdown, tier, coarser_span) || rolled_up;
      database.execute("DELETE FROM totals WHERE breakdown = ? AND span = ? AND rolled_up = 1 AND start < ?",
                       std::to_underlying(breakdown), tier.span,
                       round_down(now - tier.retention.at(std::to_underlying(breakdown)), coarser_span));
    }
  }
  return rolled_up;
}

void visit_totals(Database& database, const TotalsQuery& query, Time now, const TotalsVisitor& visitor) {
  const auto [begin, end] = query.period;
  const Interval period{round_down(begin, get_finest_span(begin, query.breakdown, now)),
                        round_up(end, get_finest_span(end, query.breakdown, now))};
  const auto visit_segments = [&](Duration span, bool rolled_up, Interval start_range) {
    RowCursor rows = database.query(
        "SELECT totals FROM totals "
        "WHERE breakdown = ? AND span = ? AND rolled_up = ? AND start >= ? AND start < ? AND own >= ?",
        std::to_underlying(query.breakdown), span, rolled_up, start_range.begin, start_range.end, query.local_only);
    while (rows.next()) visit_segment(rows.get_bytes(0), visitor);
  };
  for (std::size_t i = 0; i < kTiers.size(); ++i) {
    const Duration span = kTiers.at(i).span;
    const Interval covered = align_inward(period, span);
    visit_segments(span, false, covered);
    if (i + 1 == kTiers.size()) break;
    // Rolled-up segments are counted through the next tier, except at the ends of the period, which its spans do not
    // cover.
    Interval coarse = align_inward(period, kTiers.at(i + 1).span);
    if (coarse.begin >= coarse.end) coarse = {covered.end, covered.end};
    visit_segments(span, true, {covered.begin, coarse.begin});
    visit_segments(span, true, {coarse.end, covered.end});
  }
}

SegmentId get_last_segment(Database& database) { return database.query_integer("SELECT max(id) FROM totals"); }

void visit_totals_after(Database& database, const TotalsQuery& query, SegmentId segment, const TotalsVisitor& visitor) {
  const Duration minute = kTiers[0].span;
  RowCursor rows = database.query(
      "SELECT totals FROM totals NOT INDEXED "
      "WHERE id > ? AND breakdown = ? AND span = ? AND start >= ? AND start < ? AND own >= ?",
      segment, std::to_underlying(query.breakdown), minute, round_down(query.period.begin, minute), query.period.end,
      query.local_only);
  while (rows.next()) visit_segment(rows.get_bytes(0), visitor);
}

}  // namespace loopcurb::store
