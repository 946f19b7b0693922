#include "loopcurb/policy/session_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "loopcurb/core/enum_names.hpp"
#include "loopcurb/core/json_dump.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb::policy {
namespace {

constexpr std::size_t kMaxStateBytes = std::size_t{64} << 10U;
constexpr std::size_t kMaxLoggedChanges = 100;
constexpr std::size_t kMaxLoggedValueBytes = 256;
/// How long a fact without an expiry is kept after the last write.
constexpr Duration kStateLifetime = std::chrono::days(30);

/// State is bounded in bytes. Counting each session as at least this size also bounds the number of sessions.
constexpr std::int64_t kMinSessionBytes = 1024;

enum class FactChangeKind : std::uint8_t { added, changed, removed, expired };
constexpr auto get_enum_names(FactChangeKind /*tag*/) {
  return std::to_array<std::string_view>({"added", "changed", "removed", "expired"});
}

struct FactChange {
  std::int64_t version = 0;  // the state's version
  Time time{};
  FactChangeKind kind = FactChangeKind::added;
  std::string fact{};
  std::string source{};
  std::string value{};  // as JSON text; empty if removed or above `kMaxLoggedValueBytes`

  static void visit_fields(auto& c, auto&& visit) { visit(c.version, c.time, c.kind, c.fact, c.source, c.value); }
};

/// The storage used by one session, or by all sessions that expire on the same day.
struct StorageUsage {
  Time expires_at{};
  std::int64_t accounted_bytes = 0;

  static void visit_fields(auto& s, auto&& visit) { visit(s.expires_at, s.accounted_bytes); }
};

/// Stored separately from the facts, which every step reads. Survives a DELETE, so that an old ETag remains stale.
struct StateHistory {
  std::int64_t version = 0;
  bool exists = false;
  Time updated_at{};
  std::vector<FactChange> changes{};  // newest first
  StorageUsage storage_usage{};

  static void visit_fields(auto& h, auto&& visit) {
    visit(h.version, h.exists, h.updated_at, h.changes, h.storage_usage);
  }
};

struct SessionState {
  std::vector<Fact> facts{};
  StateHistory history{};
};

Key make_facts_key(std::string_view team, std::string_view session) { return make_key("facts", team, session); }
Key make_state_history_key(const StateRequest& request) {
  return make_key("state history", request.team, request.session);
}

std::vector<Fact> load_stored_facts(Transaction& tx, std::string_view team, std::string_view session) {
  return tx.load<std::vector<Fact>>(make_facts_key(team, session)).value_or(std::vector<Fact>{});
}

StateResponse make_state_response(int status, const nlohmann::json& body) {
  return {.status = status, .body = dump_json(body)};
}

StateResponse make_state_error(int status, std::string_view code, std::string_view message) {
  return make_state_response(status, {{"error", {{"code", code}, {"message", message}}}});
}

std::string format_etag(const StateHistory& history) { return fmt::format("\"{}\"", history.version); }

nlohmann::json serialize_fact(const Fact& fact) {
  const auto value = nlohmann::json::parse(fact.value);
  return {{"value", value},
          {"type", value.type_name()},
          {"source", fact.source},
          {"probe", fact.probe},
          {"version", fact.version},
          {"created_at", format_time(fact.created_at)},
          {"updated_at", format_time(fact.updated_at)},
          {"expires_at", fact.expires_at == Time{} ? nlohmann::json() : nlohmann::json(format_time(fact.expires_at))}};
}

nlohmann::json serialize_change(const FactChange& change) {
  return {{"version", change.version},
          {"time", format_time(change.time)},
          {"change", get_enum_name(change.kind)},
          {"fact", change.fact},
          {"source", change.source},
          {"value", change.value.empty() ? nlohmann::json() : nlohmann::json::parse(change.value)}};
}

StateResponse serialize_state(std::string_view session, const SessionState& state, Time now) {
  nlohmann::json body{{"session", session},
                      {"version", state.history.version},
                      {"updated_at", format_time(state.history.updated_at)},
                      {"facts", nlohmann::json::object()},
                      {"changes", nlohmann::json::array()}};
  for (const Fact& fact : state.facts) {
    if (is_live(fact, now)) body["facts"][fact.name] = serialize_fact(fact);
  }
  for (const FactChange& change : state.history.changes) body["changes"].push_back(serialize_change(change));
  StateResponse response = make_state_response(200, body);
  if (state.history.exists) response.etag = format_etag(state.history);
  return response;
}

bool matches_etag(std::string_view if_match, const StateHistory& history) {
  return history.exists &&
         (if_match == "*" || if_match.contains(format_etag(history)) || parse_integer(if_match) == history.version);
}

/// Replaces `state.facts` with `facts`, keeps the versions and timestamps of unchanged facts, and logs the changes.
void replace_facts(SessionState& state, std::vector<Fact> facts, Time now) {
  StateHistory& history = state.history;
  ++history.version;
  history.updated_at = now;
  const auto log_change = [&](FactChangeKind kind, const Fact& fact, Time time, std::string_view value) {
    if (value.size() > kMaxLoggedValueBytes) value = {};
    history.changes.insert(history.changes.begin(),
                           {history.version, time, kind, fact.name, fact.source, std::string(value)});
  };

  for (const Fact& old_fact : state.facts) {
    if (!is_live(old_fact, now))
      log_change(FactChangeKind::expired, old_fact, old_fact.expires_at, {});
    else if (std::ranges::find(facts, old_fact.name, &Fact::name) == facts.end())
      log_change(FactChangeKind::removed, old_fact, now, {});
  }
  for (Fact& fact : facts) {
    const auto old_fact = std::ranges::find(state.facts, fact.name, &Fact::name);
    if (old_fact == state.facts.end() || !is_live(*old_fact, now)) {
      log_change(FactChangeKind::added, fact, now, fact.value);
      continue;
    }
    const bool changed =
        std::tie(fact.value, fact.source, fact.probe) != std::tie(old_fact->value, old_fact->source, old_fact->probe);
    fact.created_at = old_fact->created_at;
    fact.updated_at = changed ? now : old_fact->updated_at;
    fact.version = old_fact->version + (changed ? 1 : 0);
    if (changed) log_change(FactChangeKind::changed, fact, now, fact.value);
  }
  history.changes.resize(std::min(history.changes.size(), kMaxLoggedChanges));
  state.facts = std::move(facts);
}

StorageUsage compute_storage_usage(const SessionState& state, Time now) {
  Time latest_expiry = now;
  for (const Fact& fact : state.facts)
    latest_expiry = std::max(latest_expiry, fact.expires_at == Time{} ? now + kStateLifetime : fact.expires_at);
  std::int64_t accounted_bytes = std::ssize(encode(state.facts));
  accounted_bytes += std::ssize(encode(state.history.changes));
  return {std::chrono::ceil<std::chrono::days>(latest_expiry + std::chrono::days(1)),
          std::max(accounted_bytes, kMinSessionBytes)};
}

/// The storage used by one team's sessions, or by all teams', as one sum per expiry day.
class StateQuota {
 public:
  StateQuota(Transaction& tx, const Key& key, Time now)
      : key_(key), daily_usage_(tx.load<std::vector<StorageUsage>>(key).value_or(std::vector<StorageUsage>{})) {
    std::erase_if(daily_usage_, [now](const StorageUsage& day) { return day.expires_at <= now; });
  }

  /// Returns the total bytes after the replacement.
  std::int64_t replace_usage(const StorageUsage& old_usage, const StorageUsage& new_usage) {
    if (std::ranges::find(daily_usage_, new_usage.expires_at, &StorageUsage::expires_at) == daily_usage_.end())
      daily_usage_.push_back({new_usage.expires_at, 0});
    std::int64_t total_bytes = 0;
    for (StorageUsage& day : daily_usage_) {
      day.accounted_bytes += (day.expires_at == new_usage.expires_at ? new_usage.accounted_bytes : 0) -
                             (day.expires_at == old_usage.expires_at ? old_usage.accounted_bytes : 0);
      total_bytes += day.accounted_bytes;
    }
    return total_bytes;
  }

  void save(Transaction& tx, Time now) const {
    tx.save(key_, daily_usage_, std::ranges::max_element(daily_usage_, {}, &StorageUsage::expires_at)->expires_at - now,
            Retention::durable);
  }

 private:
  Key key_;
  std::vector<StorageUsage> daily_usage_;
};

StateResponse write_state(Transaction& tx, const StateRequest& request, SessionState& state, Time now,
                          const StateLimits& limits) {
  const StorageUsage old_usage = std::exchange(state.history.storage_usage, compute_storage_usage(state, now));
  const StorageUsage& storage_usage = state.history.storage_usage;
  StateQuota team_quota(tx, make_key("state space", request.team, "team"), now);
  StateQuota global_quota(tx, make_key("state space", "", "all"), now);
  const bool is_team_quota_exceeded = team_quota.replace_usage(old_usage, storage_usage) > limits.max_team_bytes;
  const bool is_global_quota_exceeded = global_quota.replace_usage(old_usage, storage_usage) > limits.max_total_bytes;
  if ((is_team_quota_exceeded || is_global_quota_exceeded) && state.history.exists &&
      storage_usage.accounted_bytes > old_usage.accounted_bytes) {
    return make_state_error(507, "state_full",
                            fmt::format("The storage quota for {} session state is exceeded. Delete finished sessions, "
                                        "or set a ttl on their facts; either releases the storage within two days.",
                                        is_team_quota_exceeded ? "this team's" : "all teams'"));
  }

  team_quota.save(tx, now);
  global_quota.save(tx, now);
  const Duration lifetime = storage_usage.expires_at - now;
  tx.save(make_state_history_key(request), state.history, lifetime, Retention::durable);
  tx.save(make_facts_key(request.team, request.session), state.facts, lifetime, Retention::durable);
  return serialize_state(request.session, state, now);
}

StateResponse put_state(Transaction& tx, const StateRequest& request, SessionState& state, Time now,
                        const StateLimits& limits) {
  if (request.body.size() > kMaxStateBytes) {
    return make_state_error(
        413, "too_large",
        fmt::format("The request body is {} bytes; the maximum is {}.", request.body.size(), kMaxStateBytes));
  }
  auto facts = parse_facts(request.body, now);
  if (!facts) return make_state_error(400, "bad_request", facts.error());
  if (state.history.exists && request.if_match.empty()) {
    return make_state_error(428, "precondition_required", "The session already has state. Send its ETag in If-Match.");
  }
  std::erase_if(*facts, [now](const Fact& fact) { return !is_live(fact, now); });
  replace_facts(state, std::move(*facts), now);
  state.history.exists = true;
  return write_state(tx, request, state, now, limits);
}

}  // namespace

std::vector<Fact> load_live_facts(Transaction& tx, std::string_view team, std::string_view session, Time now) {
  std::vector<Fact> facts = load_stored_facts(tx, team, session);
  std::erase_if(facts, [now](const Fact& fact) { return !is_live(fact, now); });
  return facts;
}

StateResponse handle_state_request(Transaction& tx, const StateRequest& request, Time now, const StateLimits& limits) {
  const std::string_view method = request.method;
  if (method != "GET" && method != "PUT" && method != "DELETE") {
    return make_state_error(405, "method_not_allowed", "The method must be GET, PUT or DELETE.");
  }
  SessionState state{.facts = load_stored_facts(tx, request.team, request.session),
                     .history = tx.load<StateHistory>(make_state_history_key(request)).value_or(StateHistory{})};
  if (method != "PUT" && !state.history.exists) return make_state_error(404, "not_found", "The session has no state.");
  if (method == "GET") return serialize_state(request.session, state, now);
  if (!request.if_match.empty() && !matches_etag(request.if_match, state.history)) {
    return make_state_error(412, "precondition_failed",
                            "If-Match does not match the state's current ETag. Read the state again.");
  }
  if (method == "PUT") return put_state(tx, request, state, now, limits);
  replace_facts(state, {}, now);
  state.history.exists = false;
  return write_state(tx, request, state, now, limits);
}

}  // namespace loopcurb::policy
