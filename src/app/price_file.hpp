#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "loopcurb/policy/prices.hpp"

/// The price table that `loopcurb prices update` stores in the data directory.
namespace loopcurb::app {

using PriceTablePointer = std::shared_ptr<const policy::PriceTable>;

std::filesystem::path get_price_file_path(const std::filesystem::path& data_dir);

/// Returns the built-in table if the price file is missing or older than that table.
Result<PriceTablePointer> load_prices(const std::filesystem::path& data_dir);

/// Writes nothing unless `json` is a valid price file.
Result<PriceTablePointer> install_prices(const std::filesystem::path& data_dir, std::string_view json);

}  // namespace loopcurb::app
