#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "loopcurb/policy/charge.hpp"
#include "loopcurb/proxy/proxy.hpp"

namespace loopcurb::proxy {

struct Admission;

/// The holds that this process has for background responses. Each has its own open ledger entry, so that a restart
/// charges it. Thread-safe.
class BackgroundHoldRegistry {
 public:
  /// Opens a ledger entry derived from `call_record`, the record of the call that created the response. Returns the
  /// id of that entry, which is also the id of the hold.
  CallId add_hold(Proxy::ProxyState& state, std::shared_ptr<const Admission> admission, std::string response_id,
                  CallRecord call_record);

  bool has_hold(CallId id);

  /// Settles the hold and returns its ledger entry, which the caller must close; nullopt if `id` is unknown.
  std::optional<CallRecord> settle_hold(Proxy::ProxyState& state, CallId id, const policy::Charge& charge);

  /// Settles the holds whose responses another proxy has retrieved, and those that have expired. Blocks.
  void run_maintenance(Proxy::ProxyState& state);

 private:
  struct HoldEntry {
    std::shared_ptr<const Admission> admission{};
    std::string response_id{};
    CallRecord ledger_entry{};
  };

  std::mutex mutex_;
  std::map<CallId, HoldEntry> holds_;
  CallId maintenance_cursor_ = 0;
};

}  // namespace loopcurb::proxy
