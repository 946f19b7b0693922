#include "budget_alerts.hpp"

#include <spdlog/spdlog.h>

#include <bit>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "loopcurb/core/json_dump.hpp"
#include "loopcurb/net/client.hpp"
#include "loopcurb/policy/budgets.hpp"

namespace loopcurb::admin {
namespace {

using namespace std::chrono_literals;

constexpr Duration kAlertTimeout = 10s;
constexpr Duration kAlertLeaseDuration = 3 * kAlertTimeout;
/// How long an ended period is still monitored, to cover spend just before its end and retries of failed alerts.
constexpr Duration kEndedPeriodGraceTime = 15min;

struct AlertDelivery {
  bool delivered = false;
  std::int64_t failure_count = 0;
  Time next_attempt_time{};

  static void visit_fields(auto& self, auto&& visit) {
    visit(self.delivered, self.failure_count, self.next_attempt_time);
  }
};

bool is_alert_due(Transaction& tx, const Key& key, Time now) {
  const AlertDelivery delivery = tx.load<AlertDelivery>(key).value_or(AlertDelivery{});
  return !delivery.delivered && delivery.next_attempt_time <= now;
}

void update_delivery(Transaction& tx, const Key& key, Duration remaining_period, const auto& update) {
  AlertDelivery delivery = tx.load<AlertDelivery>(key).value_or(AlertDelivery{});
  update(delivery);
  tx.save(key, delivery, remaining_period + 2 * kEndedPeriodGraceTime, Retention::durable);
}

std::vector<BudgetStatus> get_monitored_budgets(const policy::Config& config, Time now) {
  if (config.alerts.webhook.empty()) return {};
  std::vector<BudgetStatus> budgets = policy::list_configured_budgets(config, now);
  for (const BudgetStatus& previous_status : policy::list_configured_budgets(config, now - kEndedPeriodGraceTime)) {
    if (previous_status.period.end <= now) budgets.push_back(previous_status);
  }
  std::erase_if(budgets, [](const BudgetStatus& status) { return status.budget.each_user; });
  return budgets;
}

bool has_reached_threshold(const BudgetStatus& status, double threshold) {
  if (threshold == 1 && status.exhausted) return true;
  return status.spent > 0 && status.spent >= std::llround(threshold * static_cast<double>(status.budget.limit));
}

/// The key includes the budget's limit, so changing the limit enables its alerts again.
Key make_alert_key(const BudgetStatus& status, double threshold) {
  const Key counter_key = policy::make_budget_claim(status, 0).key;
  const Fingerprint threshold_fingerprint =
      combine_fingerprints(static_cast<Fingerprint>(status.budget.limit), std::bit_cast<Fingerprint>(threshold));
  return make_key("budget-alert", status.team, combine_fingerprints(counter_key.scope, threshold_fingerprint));
}

std::string format_alert_text(const BudgetStatus& status, double threshold) {
  const auto format_amount = [&](std::int64_t count) {
    if (status.budget.unit == Unit::tokens) return fmt::format("{} tokens", count);
    return count < kNanoUsdPerUsd / 10 ? "$" + format_usd(count) : fmt::format("${:.2f}", to_usd(count));
  };
  const std::string state = threshold == 1 ? "is at the limit" : fmt::format("has used {:g}%", 100 * threshold);
  return fmt::format("loopcurb: {}{}{} {} of its budget for this {}: {} of {} spent. It resets at {}.", status.team,
                     status.agent.empty() ? "" : "/", status.agent, state, get_enum_name(status.budget.per),
                     format_amount(status.spent), format_amount(status.budget.limit), format_time(status.period.end));
}

std::string format_alert_body(const BudgetStatus& status, double threshold) {
  std::string text = format_alert_text(status, threshold);
  // Slack interprets <...> as a link or a mention.
  boost::replace_all(text, "&", "&amp;");
  boost::replace_all(text, "<", "&lt;");
  boost::replace_all(text, ">", "&gt;");
  const auto amount_to_json = [&](std::int64_t count) {
    return status.budget.unit == Unit::usd ? nlohmann::json(to_usd(count)) : nlohmann::json(count);
  };
  const nlohmann::json body{{"text", text},
                            {"mrkdwn", false},
                            {"event", "budget_threshold"},
                            {"threshold", threshold},
                            {"team", status.team},
                            {"agent", status.agent},
                            {"per", get_enum_name(status.budget.per)},
                            {"unit", get_enum_name(status.budget.unit)},
                            {"limit", amount_to_json(status.budget.limit)},
                            {"spent", amount_to_json(status.spent)},
                            {"resets_at", format_time(status.period.end)}};
  return dump_json(body);
}

net::Task<Result<>> post_alert(std::string url, std::string body) {
  const auto origin = net::Origin::make({.url = url, .connect_timeout = kAlertTimeout, .idle_timeout = kAlertTimeout});
  if (!origin) co_return std::unexpected("alerts.webhook is not a valid URL");
  const Headers headers{{"Content-Type", "application/json"}};
  auto fetch_task =
      net::fetch(*origin, "POST", std::string((*origin)->get_target()), headers, std::move(body), 1U << 20U);
  const auto response = co_await std::move(fetch_task);
  if (!response) co_return std::unexpected(response.error().cause);
  if (response->status / 100 != 2)
    co_return std::unexpected(fmt::format("alerts.webhook responded with status {}", response->status));
  co_return Result<>();
}

}  // namespace

BudgetAlerter::BudgetAlerter(Services services) : services_(std::move(services)) { loop_.spawn(run_poll_loop()); }

net::Task<> BudgetAlerter::run_poll_loop() {
  for (Duration poll_interval = 500ms;;) {
    co_await net::sleep_for(poll_interval);
    const auto config = services_.get_config();
    std::vector<BudgetStatus> budgets = get_monitored_budgets(*config, services_.clock());
    poll_interval = 500ms + std::ssize(budgets) * 5ms;
    for (const Alert& alert : find_due_alerts(std::move(budgets), config->alerts.budget_thresholds)) {
      if (!try_claim_alert(alert)) continue;
      auto post_task = post_alert(config->alerts.webhook, format_alert_body(alert.status, alert.threshold));
      const Result<> result = co_await std::move(post_task);
      record_attempt(alert, result.has_value());
      if (result) continue;
      spdlog::warn("cannot deliver a budget alert for team {}, will retry: {}", alert.status.team, result.error());
      services_.telemetry.record_alert_failure();
      break;
    }
  }
}

std::vector<BudgetAlerter::Alert> BudgetAlerter::find_due_alerts(std::vector<BudgetStatus> budgets,
                                                                 std::span<const double> thresholds) {
  std::vector<Alert> due_alerts;
  const Time now = services_.clock();
  const auto collect_due_alerts = [&](Transaction& tx) {
    due_alerts.clear();
    for (BudgetStatus& status : budgets) {
      policy::load_budget_usage(tx, status);
      for (const double threshold : thresholds) {
        if (!has_reached_threshold(status, threshold)) continue;
        if (const Key key = make_alert_key(status, threshold); is_alert_due(tx, key, now))
          due_alerts.push_back({status, threshold, key});
      }
    }
  };
  if (budgets.empty() || !store::transact_blocking(services_.storage.get_store(), collect_due_alerts)) return {};
  return due_alerts;
}

bool BudgetAlerter::try_claim_alert(const Alert& alert) {
  const Time now = services_.clock();
  bool is_due = false;
  const bool is_committed = store::transact_blocking(services_.storage.get_store(), [&](Transaction& tx) {
    is_due = is_alert_due(tx, alert.key, now);
    if (!is_due) return;
    update_delivery(tx, alert.key, alert.status.period.end - now,
                    [&](AlertDelivery& delivery) { delivery.next_attempt_time = now + kAlertLeaseDuration; });
  });
  return is_committed && is_due;
}

void BudgetAlerter::record_attempt(const Alert& alert, bool delivered) {
  const Time now = services_.clock();
  store::transact_blocking(services_.storage.get_store(), [&](Transaction& tx) {
    update_delivery(tx, alert.key, alert.status.period.end - now, [&](AlertDelivery& delivery) {
      delivery.delivered = delivery.delivered || delivered;
      if (!delivered)
        delivery.next_attempt_time = now + 1s * (1 << std::min<std::int64_t>(delivery.failure_count++, 8));
    });
  });
}

}  // namespace loopcurb::admin
