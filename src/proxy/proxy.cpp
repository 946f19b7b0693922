#include "loopcurb/proxy/proxy.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <random>

#include "http_handler.hpp"
#include "maintenance.hpp"

namespace loopcurb::proxy {
namespace {

std::vector<const policy::Policy*> collect_policies(const policy::Config& config) {
  std::vector<const policy::Policy*> policies{&config.defaults};
  if (!config.teams) return policies;
  for (const auto& [team_name, team] : *config.teams) {
    policies.push_back(&team.policy);
    for (const auto& [agent_name, agent] : team.agents) policies.push_back(&agent.policy);
  }
  return policies;
}

Result<std::shared_ptr<const ConfigSnapshot>> make_snapshot(std::shared_ptr<const policy::Config> config) {
  ConfigSnapshot snapshot{.config = std::move(config), .min_idle_timeout = Duration::max()};
  for (const auto& [name, upstream] : snapshot.config->upstreams) {
    auto origin = net::Origin::make(
        {upstream.url, upstream.ca_file, upstream.connect_timeout, upstream.idle_timeout, upstream.total_timeout});
    if (!origin) return std::unexpected(fmt::format("upstreams.{}: {}", name, origin.error()));
    snapshot.routes[name] = {&upstream, *origin, upstream.profile.is_regional_host((*origin)->get_authority()),
                             make_authenticator(upstream)};
  }
  for (const policy::Policy* policy : collect_policies(*snapshot.config)) {
    snapshot.min_idle_timeout = std::min(snapshot.min_idle_timeout, policy->run.idle_timeout);
    const std::string& url = policy->tools.approval.webhook;
    if (url.empty() || snapshot.webhooks.contains(url)) continue;
    auto origin = net::Origin::make({.url = url});
    if (!origin) return std::unexpected("tools.approval.webhook: " + origin.error());
    snapshot.webhooks[url] = *origin;
  }
  return std::make_shared<const ConfigSnapshot>(std::move(snapshot));
}

/// Returns true once all calls that began under a replaced config have ended, so that new budgets can count them.
bool take_restore_due(ProxyState& state) {
  const std::scoped_lock lock(state.mutex);
  const bool drained = state.replaced_snapshot && state.replaced_snapshot->expired();
  if (drained) state.replaced_snapshot.reset();
  return std::exchange(state.restore_due, false) || drained;
}

}  // namespace

Result<std::unique_ptr<Proxy>> Proxy::create(store::Storage& storage, telemetry::Telemetry& telemetry,
                                             std::shared_ptr<const policy::Config> config, Clock clock) {
  const auto snapshot = make_snapshot(std::move(config));
  if (!snapshot) return std::unexpected(snapshot.error());
  std::unique_ptr<ProxyState> state(new ProxyState{.storage = storage,
                                                   .telemetry = telemetry,
                                                   .clock = std::move(clock),
                                                   .replica_id = std::random_device{}(),
                                                   .current_snapshot = *snapshot});
  if (const Result<> restored = restore_budgets(*state, *(*snapshot)->config, nullptr); !restored) {
    return std::unexpected(restored.error());
  }
  charge_interrupted_runs(*state);
  return std::unique_ptr<Proxy>(new Proxy(std::move(state)));
}

Proxy::Proxy(std::unique_ptr<ProxyState> state) : state_(std::move(state)) {}

Proxy::~Proxy() {
  // Waits for the settlements queued in a shared store, whose callbacks use `state_`.
  store::transact_blocking(state_->storage.get_store(), [](Transaction& /*tx*/) {});
}

Result<> Proxy::reload_config(std::shared_ptr<const policy::Config> config) {
  auto snapshot = make_snapshot(std::move(config));
  if (!snapshot) return std::unexpected(std::move(snapshot.error()));
  const std::shared_ptr<const ConfigSnapshot> previous = state_->get_snapshot();
  if (Result<> restored = restore_budgets(*state_, *(*snapshot)->config, previous->config.get()); !restored) {
    return restored;
  }
  const std::scoped_lock lock(state_->mutex);
  state_->current_snapshot = std::move(*snapshot);
  state_->replaced_snapshot = previous;
  return {};
}

net::Task<> Proxy::serve(net::Exchange& exchange) { return serve_exchange(*state_, exchange); }

void Proxy::run_maintenance() {
  const std::shared_ptr<const ConfigSnapshot> snapshot = state_->get_snapshot();
  const bool requested = state_->storage.take_restore_request();
  if (take_restore_due(*state_) || requested) {
    if (const Result<> restored = restore_budgets(*state_, *snapshot->config, nullptr); !restored) {
      spdlog::warn("{}", restored.error());
      const std::scoped_lock lock(state_->mutex);
      state_->restore_due = true;
    }
  }
  state_->background_holds.run_maintenance(*state_);
  end_abandoned_runs(*state_, *snapshot);
}

std::int64_t Proxy::get_open_call_count() const { return state_->open_call_count; }
std::int64_t Proxy::get_queued_call_count() const { return state_->wait_queue.size(); }

}  // namespace loopcurb::proxy
