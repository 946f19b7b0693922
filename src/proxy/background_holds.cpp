#include "background_holds.hpp"

#include <vector>

#include "call_record_builder.hpp"

namespace loopcurb::proxy {
namespace {

/// Beyond this count, the oldest holds are charged in full.
constexpr std::size_t kMaxBackgroundHolds = 20'000;
constexpr std::size_t kMaintenanceBatchSize = 100;

/// Returns the charge that another proxy of the fleet stored when it retrieved the response.
std::optional<policy::Charge> load_fleet_charge(store::Store& store, std::string_view team,
                                                std::string_view response_id) {
  std::optional<policy::Charge> charge;
  if (!store.is_shared() || !store.is_healthy()) return charge;
  store::transact_blocking(store, [&](Transaction& tx) {
    const auto background = policy::load_background_response(tx, team, response_id);
    charge = background && background->retrieved ? std::optional(background->charge) : std::nullopt;
  });
  return charge;
}

}  // namespace

CallId BackgroundHoldRegistry::add_hold(ProxyState& state, std::shared_ptr<const Admission> admission,
                                        std::string response_id, CallRecord call_record) {
  const CallId id = generate_call_id(state.clock());
  call_record.id = id;
  call_record.step = 0;
  call_record.kind = CallKind::side;
  call_record.status = 200;
  call_record.run_outcome = {};
  state.storage.get_ledger().open_call(call_record);

  const std::scoped_lock lock(mutex_);
  holds_.emplace(id, HoldEntry{std::move(admission), std::move(response_id), std::move(call_record)});
  return id;
}

std::optional<CallRecord> BackgroundHoldRegistry::settle_hold(ProxyState& state, CallId id,
                                                              const policy::Charge& charge) {
  std::unique_lock lock(mutex_);
  auto node = holds_.extract(id);
  lock.unlock();
  if (node.empty()) return std::nullopt;

  HoldEntry& entry = node.mapped();
  state.storage.get_store().transact(
      [admission = entry.admission, id, charge](Transaction& tx) {
        policy::settle_background_hold(tx, id, admission->decision.hold, charge);
      },
      [admission = entry.admission, &state](bool /*committed*/) {
        state.wait_queue.wake_first_waiters(admission->decision.hold.claims);
      },
      store::OutageMode::fail_open);
  set_charge(entry.ledger_entry, charge, entry.admission->decision.hold);
  return std::move(entry.ledger_entry);
}

bool BackgroundHoldRegistry::has_hold(CallId id) {
  const std::scoped_lock lock(mutex_);
  return holds_.contains(id);
}

void BackgroundHoldRegistry::run_maintenance(ProxyState& state) {
  std::vector<HoldEntry> batch;
  std::size_t excess_count = 0;
  {
    const std::scoped_lock lock(mutex_);
    excess_count = holds_.size() - std::min(holds_.size(), kMaxBackgroundHolds);
    auto next = holds_.upper_bound(excess_count > 0 ? 0 : maintenance_cursor_);
    for (; next != holds_.end() && batch.size() < kMaintenanceBatchSize + excess_count; ++next)
      batch.push_back(next->second);
    maintenance_cursor_ = next == holds_.end() ? 0 : batch.back().ledger_entry.id;
  }

  for (std::size_t index = 0; index < batch.size(); ++index) {
    const CallRecord& held = batch[index].ledger_entry;
    const bool is_expired = index < excess_count || state.clock() - held.time > policy::kBackgroundLifetime;
    const std::optional<policy::Charge> charge =
        is_expired ? policy::Charge{.usage = held.usage, .cost = held.cost, .estimated = true}
                   : load_fleet_charge(state.storage.get_store(), held.team, batch[index].response_id);
    if (const std::optional<CallRecord> entry = charge ? settle_hold(state, held.id, *charge) : std::nullopt) {
      state.storage.get_ledger().close_call(*entry);
      state.telemetry.record_late_charge(*entry);
    }
  }
}

}  // namespace loopcurb::proxy
