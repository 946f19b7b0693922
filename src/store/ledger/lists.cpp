#include "ledger/lists.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "ledger/batch.hpp"
#include "ledger/bloom_filter.hpp"
#include "ledger/serialization.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::store {
namespace {

// Exceeds the tool calls that fit in a journal entry. Its product with a `CallPosition` fits in `SortKey::tiebreak`.
constexpr std::int64_t kMaxToolCallsPerCall = 1 << 20;
constexpr std::size_t kMaxQuotedCursorBytes = 64;

/// The sort order of a list. A page cursor is the last item's key.
struct SortKey {
  Time time{};
  std::int64_t tiebreak = 0;

  auto operator<=>(const SortKey&) const = default;
};

SortKey compute_upper_bound(const LedgerFilter& filter) {
  const SortKey until_key{filter.until.value_or(Time::max()), std::numeric_limits<std::int64_t>::min()};
  if (filter.cursor.empty()) return until_key;
  const std::string_view cursor = filter.cursor;
  const std::size_t dot_index = cursor.find('.');
  const auto time = parse_integer(cursor.substr(0, dot_index));
  const auto tiebreak = parse_integer(cursor.substr(dot_index + 1));
  if (dot_index == std::string_view::npos || !time || !tiebreak) {
    throw DatabaseError(fmt::format("invalid cursor {:?}: expected the next_cursor of a previous page",
                                    truncate_utf8(cursor, kMaxQuotedCursorBytes)));
  }
  return std::min(until_key, SortKey{Time(Duration(*time)), *tiebreak});
}

/// Builds a page of the newest items from unordered candidates.
template <class T>
class PageBuilder {
 public:
  explicit PageBuilder(const LedgerFilter& filter)
      : limit_(std::max<std::size_t>(filter.limit, 1)),
        since_(filter.since.value_or(Time::min())),
        upper_bound_(compute_upper_bound(filter)) {}

  /// Calls `visitor` with the id and tool outcomes of each block that is in the page's time range and may contain all
  /// `bloom_keys`.
  void visit_candidate_blocks(Database& database, const std::vector<BloomKey>& bloom_keys, const auto& visitor) {
    RowCursor blocks = database.query(
        "SELECT id, last_time, tags, tool_outcomes FROM blocks WHERE last_time >= ? AND first_time <= ? "
        "ORDER BY last_time DESC",
        since_, upper_bound_.time);
    while (blocks.next() && (items_.size() <= limit_ || blocks.get_time(1) >= items_.begin()->first.time)) {
      const std::string_view bloom_filter = blocks.get_bytes(2);
      if (std::ranges::all_of(bloom_keys,
                              [&](const BloomKey& bloom_key) { return bloom_key.may_be_in(bloom_filter); })) {
        visitor(blocks.get_integer(0), blocks.get_bytes(3));
      }
    }
  }

  void add_candidate(SortKey sort_key, T item) {
    if (sort_key.time < since_ || sort_key >= upper_bound_) return;
    items_.emplace(sort_key, std::move(item));
    // Keep `limit_` + 1 items; the extra one indicates that there is a next page.
    if (items_.size() - 1 > limit_) items_.erase(items_.begin());
  }

  Page<T> build_page() {
    Page<T> page;
    if (items_.size() > limit_) {
      items_.erase(items_.begin());
      const SortKey last = items_.begin()->first;
      page.next_cursor = fmt::format("{}.{}", last.time.time_since_epoch().count(), last.tiebreak);
    }
    for (auto item = items_.rbegin(); item != items_.rend(); ++item) page.items.push_back(std::move(item->second));
    return page;
  }

 private:
  std::size_t limit_;
  Time since_;
  SortKey upper_bound_;
  std::map<SortKey, T> items_;
};

bool matches_filter(const std::string& filter, std::string_view value) { return filter.empty() || filter == value; }

bool matches_caller(const LedgerFilter& filter, const auto& item) {
  return matches_filter(filter.team, item.team) && matches_filter(filter.agent, item.agent) &&
         matches_filter(filter.user, item.user) && matches_filter(filter.session, item.session);
}

bool matches_call(const LedgerFilter& filter, const CallRecord& call) {
  return matches_caller(filter, call) && matches_filter(filter.run, call.run) &&
         matches_filter(filter.model, call.model);
}

std::vector<BloomKey> make_bloom_keys(const LedgerFilter& filter,
                                      std::initializer_list<std::pair<BloomField, std::string_view>> extra_fields) {
  std::vector<std::pair<BloomField, std::string_view>> field_values{{BloomField::team, filter.team},
                                                                    {BloomField::agent, filter.agent},
                                                                    {BloomField::user, filter.user},
                                                                    {BloomField::session, filter.session},
                                                                    {BloomField::run, filter.run}};
  field_values.insert(field_values.end(), extra_fields);
  std::vector<BloomKey> bloom_keys;
  for (const auto& [field, value] : field_values) {
    if (!value.empty()) bloom_keys.emplace_back(field, value);
  }
  return bloom_keys;
}

using RunKey = std::pair<std::string, std::string>;

/// Returns the runs that have an open call, including that call's step but not its hold.
std::map<RunKey, StoredRun> read_active_runs(Database& database) {
  std::map<RunKey, StoredRun> runs;
  for (CallRecord& call : read_open_calls(database)) {
    if (call.run.empty()) continue;
    const auto [run, is_new] = runs.try_emplace({call.team, call.run});
    if (is_new) {
      run->second = find_run(database, call.team, call.run)
                        .value_or(StoredRun::from_first_call(call, static_cast<CallPosition>(call.id)));
    }
    call.usage = {};
    call.cost = 0;
    run->second.add_call(call);
  }
  return runs;
}

}  // namespace

Page<CallRecord> list_calls(Database& database, const LedgerFilter& filter) {
  const auto is_match = [&](const CallRecord& call) {
    return matches_call(filter, call) &&
           (matches_filter(filter.outcome, get_enum_name(call.outcome)) ||
            filter.outcome == get_enum_name(call.reason)) &&
           (filter.tool.empty() || std::ranges::count(call.tool_calls, filter.tool, &ToolAudit::tool) > 0);
  };
  const auto bloom_keys = make_bloom_keys(
      filter,
      {{BloomField::model, filter.model}, {BloomField::tool, filter.tool}, {BloomField::outcome, filter.outcome}});
  PageBuilder<CallRecord> page_builder(filter);
  page_builder.visit_candidate_blocks(database, bloom_keys, [&](BlockId block, std::string_view /*tool_outcomes*/) {
    CallPosition position = block * kCallsPerBlock;
    for (CallRecord& call : read_block(database, block)) {
      const SortKey sort_key{call.time, position++};
      if (is_match(call)) page_builder.add_candidate(sort_key, std::move(call));
    }
  });
  return page_builder.build_page();
}

Page<RunSummary> list_runs(Database& database, const LedgerFilter& filter) {
  PageBuilder<RunSummary> page_builder(filter);
  const auto add_if_matching = [&](const StoredRun& stored) {
    const RunSummary& run = stored.summary;
    if (matches_caller(filter, run) && matches_filter(filter.run, run.id) &&
        matches_filter(filter.model, stored.model) && matches_filter(filter.tool, run.last_tool) &&
        matches_filter(filter.outcome, get_outcome_name(run.outcome))) {
      page_builder.add_candidate({run.started, stored.position}, run);
    }
  };
  const std::map<RunKey, StoredRun> active_runs = read_active_runs(database);
  for (const auto& [run_key, run] : active_runs) add_if_matching(run);
  const auto add_inactive_runs = [&](const std::vector<StoredRun>& runs) {
    for (const StoredRun& run : runs) {
      if (active_runs.empty() || !active_runs.contains({run.summary.team, run.summary.id})) add_if_matching(run);
    }
  };
  if (!filter.run.empty()) {
    add_inactive_runs(read_runs_with_id(database, filter.run));
  } else {
    page_builder.visit_candidate_blocks(
        database, make_bloom_keys(filter, {}), [&](BlockId block, std::string_view /*tool_outcomes*/) {
          add_inactive_runs(filter.outcome.empty() ? read_runs_of_block(database, block)
                                                   : read_runs_of_block(database, block, filter.outcome));
        });
  }
  return page_builder.build_page();
}

Page<AuditEntry> list_tool_calls(Database& database, const LedgerFilter& filter) {
  const auto matches_outcome = [&](char outcome) {
    return matches_filter(filter.outcome, get_enum_name(static_cast<ToolOutcome>(outcome)));
  };
  const auto bloom_keys = make_bloom_keys(filter, {{BloomField::model, filter.model}, {BloomField::tool, filter.tool}});
  PageBuilder<AuditEntry> page_builder(filter);
  page_builder.visit_candidate_blocks(database, bloom_keys, [&](BlockId block, std::string_view tool_outcomes) {
    if (std::ranges::none_of(tool_outcomes, matches_outcome)) return;
    CallPosition position = block * kCallsPerBlock;
    for (const CallRecord& call : read_block(database, block)) {
      SortKey sort_key{call.time, position++ * kMaxToolCallsPerCall};
      if (!matches_call(filter, call)) continue;
      for (const ToolAudit& tool_call : call.tool_calls) {
        ++sort_key.tiebreak;
        if (!matches_filter(filter.tool, tool_call.tool) ||
            !matches_filter(filter.outcome, get_enum_name(tool_call.outcome)))
          continue;
        page_builder.add_candidate(
            sort_key, {call.time, call.team, call.agent, call.user, call.session, call.run, call.step, tool_call});
      }
    }
  });
  return page_builder.build_page();
}

std::vector<RunSummary> list_idle_runs(Database& database, Time before, std::size_t limit) {
  std::vector<RunSummary> idle_runs;
  RowCursor rows =
      database.query("SELECT run FROM runs WHERE idle_since != 0 AND idle_since < ? ORDER BY idle_since", before);
  if (!rows.next()) return idle_runs;
  std::set<RunKey> active_run_keys;
  for (const CallRecord& call : read_open_calls(database)) active_run_keys.emplace(call.team, call.run);
  for (bool has_row = true; has_row && idle_runs.size() < limit; has_row = rows.next()) {
    RunSummary run = decode_stored<StoredRun>(rows.get_bytes(0)).summary;
    if (!active_run_keys.contains({run.team, run.id})) idle_runs.push_back(std::move(run));
  }
  return idle_runs;
}

}  // namespace loopcurb::store
