#pragma once

#include <vector>

#include "config/config_node.hpp"
#include "loopcurb/policy/config.hpp"

/// Readers for the larger sections of the config.
namespace loopcurb::app::config {

/// Returns the fields allowed under `defaults`, a team or an agent. Each overrides the inherited value in `policy`.
std::vector<ConfigNode::Field> make_policy_fields(policy::Policy& policy);

policy::RateLimits read_rate(const ConfigNode& node);

/// Sets `config.teams` and `config.keys`. `defaults` and `admin` must have been read.
void read_teams(const ConfigNode& node, policy::Config& config);

/// Replaces the members of `profile` that `node` sets.
void read_profile_overrides(const ConfigNode& node, ProviderProfile& profile);

policy::NameMap<policy::Upstream> make_well_known_upstreams(const policy::PriceTable& prices);

/// `config.listen` and `config.keys` must have been read.
void read_upstreams(const ConfigNode& node, const policy::PriceTable& prices, policy::Config& config);

std::vector<policy::PriceOverride> read_price_overrides(const ConfigNode& node);

}  // namespace loopcurb::app::config
