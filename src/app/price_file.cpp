#include "price_file.hpp"

#include "files.hpp"

namespace loopcurb::app {

std::filesystem::path get_price_file_path(const std::filesystem::path& data_dir) { return data_dir / "prices.json"; }

Result<PriceTablePointer> load_prices(const std::filesystem::path& data_dir) {
  const std::filesystem::path file = get_price_file_path(data_dir);
  PriceTablePointer built_in = policy::PriceTable::get_built_in();
  std::error_code error;
  const auto modification_time = std::filesystem::last_write_time(file, error);
  if (error) return built_in;
  const Time install_time = std::chrono::floor<Duration>(std::chrono::file_clock::to_sys(modification_time));
  if (install_time < built_in->get_publication_time()) return built_in;

  const Result<std::string> json = read_file(file);
  if (!json) return std::unexpected(json.error());
  Result<PriceTablePointer> prices = policy::PriceTable::parse(*json, install_time);
  if (!prices) return std::unexpected(file.string() + " is " + prices.error() + "; delete it or update it again");
  return prices;
}

Result<PriceTablePointer> install_prices(const std::filesystem::path& data_dir, std::string_view json) {
  using enum std::filesystem::perms;
  Result<PriceTablePointer> prices = policy::PriceTable::parse(json, get_system_time());
  if (!prices) return prices;
  // World-readable, since root may install it for a proxy that runs as another user.
  const Result<> result =
      replace_file(get_price_file_path(data_dir), json, owner_read | owner_write | group_read | others_read);
  if (!result) return std::unexpected(result.error());
  return prices;
}

}  // namespace loopcurb::app
