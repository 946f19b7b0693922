#include "concurrency_slots.hpp"

namespace loopcurb::policy {
namespace {

struct RunSlot {
  Fingerprint run_fingerprint = 0;
  Time expires_at{};

  static void visit_fields(auto& s, auto&& visit) { visit(s.run_fingerprint, s.expires_at); }
};

Key make_slots_key(const RunSummary& run) { return make_key("seats", run.team, run.agent); }

std::vector<RunSlot> load_other_slots(Transaction& tx, const RunSummary& run, Time now) {
  auto slots = tx.load<std::vector<RunSlot>>(make_slots_key(run)).value_or(std::vector<RunSlot>{});
  std::erase_if(slots, [own_fingerprint = compute_fingerprint(run.id), now](const RunSlot& slot) {
    return slot.run_fingerprint == own_fingerprint || slot.expires_at <= now;
  });
  return slots;
}

}  // namespace

std::int64_t count_used_slots(Transaction& tx, const RunSummary& run, Time now) {
  return std::ssize(load_other_slots(tx, run, now));
}

Time compute_slot_expiry(const RunLimits& limits, const RunSummary& run, Time active_until) {
  const Time idle_deadline = active_until + limits.idle_timeout;
  return limits.max_duration ? std::min(idle_deadline, run.started + *limits.max_duration) : idle_deadline;
}

void renew_slot(Transaction& tx, const RunSummary& run, Time expires_at, Time now) {
  std::vector<RunSlot> slots = load_other_slots(tx, run, now);
  slots.push_back({compute_fingerprint(run.id), expires_at});
  tx.save(make_slots_key(run), slots, kRunLifetime);
}

void release_slot(Transaction& tx, const RunSummary& run, Time now) {
  tx.save(make_slots_key(run), load_other_slots(tx, run, now), kRunLifetime);
}

}  // namespace loopcurb::policy
