#include "loopcurb/policy/control.hpp"

#include "concurrency_slots.hpp"

namespace loopcurb::policy {
namespace {

constexpr Duration kPauseLifetime = std::chrono::days(366);
constexpr std::size_t kMaxPauses = 2'000;

Key make_all_pauses_key() { return make_key("pauses", "", 0); }
/// Each call reads only its team's record, so that its cost is independent of other teams' pauses.
Key make_team_pauses_key(std::string_view team) { return make_key("team-pauses", team, 0); }

void save_pauses(Transaction& tx, const std::vector<Pause>& pauses, std::string_view team) {
  std::vector<std::string> paused_agents;
  for (const Pause& pause : pauses) {
    if (pause.team == team) paused_agents.push_back(pause.agent);
  }
  tx.save(make_all_pauses_key(), pauses, kPauseLifetime, Retention::durable);
  paused_agents.empty() ? tx.erase(make_team_pauses_key(team))
                        : tx.save(make_team_pauses_key(team), paused_agents, kPauseLifetime, Retention::durable);
}

}  // namespace

std::optional<StopResult> stop_run(Transaction& tx, std::string_view team, std::string_view id, Time now) {
  const Key key = make_run_key(team, id);
  std::optional<Run> run = tx.load<Run>(key);
  if (!run) return std::nullopt;
  const std::optional<RunEnd> run_end = run->set_outcome({RunState::limited, Reason::stopped});
  if (run->has_slot) release_slot(tx, run->summary, now);
  tx.save(key, *run, kRunLifetime);
  return StopResult{run->summary, run_end && run_end->is_first};
}

std::vector<Pause> list_pauses(Transaction& tx) {
  return tx.load<std::vector<Pause>>(make_all_pauses_key()).value_or(std::vector<Pause>{});
}

bool add_pause(Transaction& tx, const Pause& pause) {
  std::vector<Pause> pauses = list_pauses(tx);
  const auto has_same_scope = [&](const Pause& existing) {
    return existing.team == pause.team && existing.agent == pause.agent;
  };
  if (pauses.size() >= kMaxPauses || std::ranges::any_of(pauses, has_same_scope)) return false;
  pauses.push_back(pause);
  save_pauses(tx, pauses, pause.team);
  return true;
}

bool remove_pause(Transaction& tx, std::string_view team, std::string_view agent) {
  std::vector<Pause> pauses = list_pauses(tx);
  if (std::erase_if(pauses, [&](const Pause& existing) { return existing.team == team && existing.agent == agent; }) ==
      0)
    return false;
  save_pauses(tx, pauses, team);
  return true;
}

std::optional<Pause> find_pause(Transaction& tx, std::string_view team, std::string_view agent) {
  const auto paused_agents = tx.load<std::vector<std::string>>(make_team_pauses_key(team));
  if (!paused_agents) return std::nullopt;
  for (const std::string& paused_agent : *paused_agents) {
    if (paused_agent.empty() || paused_agent == agent) return Pause{std::string(team), paused_agent};
  }
  return std::nullopt;
}

}  // namespace loopcurb::policy
