#include "config_source.hpp"

#include <spdlog/spdlog.h>

#include "config/document.hpp"
#include "files.hpp"
#include "loopcurb/app/config_file.hpp"

namespace loopcurb::app {

Result<policy::Config> load_config(const std::filesystem::path& file, const std::filesystem::path& data_dir) {
  return ConfigSource(file, data_dir).load();
}

ConfigSource::ConfigSource(std::filesystem::path file, std::filesystem::path data_dir)
    : file_(std::move(file)),
      data_dir_(std::move(data_dir)),
      config_watcher_(file_),
      price_watcher_(get_price_file_path(data_dir_)) {}

Result<policy::Config> ConfigSource::load() {
  Result<PriceTablePointer> prices = load_prices(data_dir_);
  if (!prices) return std::unexpected(prices.error());
  Result<std::string> text = file_.empty() ? std::string() : read_file(file_);
  if (!text) return std::unexpected(text.error());
  prices_ = std::move(*prices);
  text_ = std::move(*text);
  return parse_config(text_, file_, prices_);
}

void ConfigSource::force_reload() {
  if (!file_.empty()) config_watcher_.force_change();
}

void ConfigSource::reload_if_changed(Service& service, FileWatcher::TimePoint now) {
  if (price_watcher_.poll_changes(now) == FileWatcher::Event::changed) {
    if (Result<PriceTablePointer> prices = load_prices(data_dir_)) {
      prices_ = std::move(*prices);
      spdlog::info("loaded a new price table with {} models", prices_->count_models());
      reload_config(service, text_);
    } else {
      reload_config(service, std::unexpected(prices.error()));
    }
  }
  switch (config_watcher_.poll_changes(now)) {
    case FileWatcher::Event::none: break;
    case FileWatcher::Event::changed: reload_config(service, read_changed_text()); break;
    case FileWatcher::Event::writer_timeout:
      reload_config(service, std::unexpected(file_.string() + " is still being written"));
      break;
  }
}

Result<std::string> ConfigSource::read_changed_text() const {
  std::error_code error;
  if (std::filesystem::is_other(file_, error))
    return std::unexpected(file_.string() + " is not a regular file, so it cannot be read again");
  Result<std::string> text = read_file(file_);
  if (!text || *text == text_) return text;
  // An empty document is almost always a file between two writes. Applying it would remove every budget and key.
  if (const auto document = config::parse_document(*text); document && document->kind == config::YamlNode::Kind::null) {
    return std::unexpected(file_.string() + " is empty; write {} in it to restore the defaults");
  }
  return text;
}

void ConfigSource::reload_config(Service& service, Result<std::string> text) {
  const Result<> reloaded =
      service.reload_config(text ? parse_config(*text, file_, prices_) : std::unexpected(text.error()));
  if (reloaded) text_ = std::move(*text);
}

}  // namespace loopcurb::app
