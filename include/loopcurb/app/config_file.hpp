#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "loopcurb/core/result.hpp"
#include "loopcurb/policy/config.hpp"

namespace loopcurb::app {

/// Errors name `file`, and relative paths are resolved against its directory. An empty `yaml` gives the defaults.
Result<policy::Config> parse_config(
    std::string_view yaml, const std::filesystem::path& file = "loopcurb.yaml",
    std::shared_ptr<const policy::PriceTable> prices = policy::PriceTable::get_built_in());

/// Fails if `listen` is not a loopback address and no team keys are configured: anyone could then use an `api_key`.
Result<> check_provider_key_exposure(const policy::Config& config);

}  // namespace loopcurb::app
