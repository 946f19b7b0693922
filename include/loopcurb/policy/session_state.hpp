#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/result.hpp"
#include "loopcurb/core/transaction.hpp"

namespace loopcurb::policy {

/// A value that the next decision in a session depends on, and that the model's context must therefore contain.
struct Fact {
  std::string name{};
  std::string value{};   // as JSON text
  std::string source{};  // the system that owns the value
  std::string probe{};   // a regular expression; if empty, `value` is searched for
  std::int64_t version = 0;
  Time created_at{};
  Time updated_at{};
  Time expires_at{};  // the epoch means no expiry

  static void visit_fields(auto& f, auto&& visit) {
    visit(f.name, f.value, f.source, f.probe, f.version, f.created_at, f.updated_at, f.expires_at);
  }
};

inline bool is_live(const Fact& fact, Time now) { return fact.expires_at == Time{} || now < fact.expires_at; }

/// Parses the facts in a request or response body of the state API.
Result<std::vector<Fact>> parse_facts(std::string_view json, Time now);

/// Returns the session's unexpired facts. On the hot path: a session without state costs one lookup.
std::vector<Fact> load_live_facts(Transaction& tx, std::string_view team, std::string_view session, Time now);

/// Returns the names of the `facts` that `context` does not contain. `context` is the model's input text with the
/// request's JSON escapes decoded; a tool result in it may itself be JSON, with further escapes.
std::vector<std::string> find_lost_facts(const std::vector<Fact>& facts, std::string_view context);

/// Returns the text that restores `facts` to the context, marked as data. `find_lost_facts` finds in it every fact that
/// has no probe.
std::string format_restoration_text(const std::vector<Fact>& facts);

struct StateRequest {
  std::string_view team;
  std::string_view session;
  std::string_view method;
  std::string_view if_match;
  std::string_view body;
};

struct StateResponse {
  int status = 200;
  std::string etag{};
  std::string body{};  // JSON
};

/// Storage quotas for session state: per team, and for all teams together.
struct StateLimits {
  std::int64_t max_team_bytes = std::int64_t{128} << 20U;
  std::int64_t max_total_bytes = std::int64_t{512} << 20U;
};

/// Handles the state API: GET, PUT and DELETE of `/loopcurb/sessions/SESSION/state`.
StateResponse handle_state_request(Transaction& tx, const StateRequest& request, Time now,
                                   const StateLimits& limits = {});

}  // namespace loopcurb::policy
