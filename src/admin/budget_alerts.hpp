#pragma once

#include <span>
#include <vector>

#include "loopcurb/admin/admin.hpp"
#include "loopcurb/net/loop.hpp"

namespace loopcurb::admin {

/// Posts to `alerts.webhook`, on a dedicated thread, when a budget reaches a threshold. The delivery state and the
/// retry time are in the store, so that restarts and other replicas do not repeat an alert.
class BudgetAlerter {
 public:
  explicit BudgetAlerter(Services services);

 private:
  struct Alert {
    BudgetStatus status{};
    double threshold = 0;
    Key key{};
  };

  net::Task<> run_poll_loop();
  std::vector<Alert> find_due_alerts(std::vector<BudgetStatus> budgets, std::span<const double> thresholds);
  /// Takes a lease on `alert` for `kAlertLeaseDuration`. Returns false if another replica has leased or delivered it.
  bool try_claim_alert(const Alert& alert);
  void record_attempt(const Alert& alert, bool delivered);

  Services services_;
  net::EventLoop loop_;  // declared last, so that it is destroyed first
};

}  // namespace loopcurb::admin
