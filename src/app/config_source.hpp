#pragma once

#include <filesystem>
#include <string>

#include "file_watcher.hpp"
#include "loopcurb/app/service.hpp"
#include "price_file.hpp"

namespace loopcurb::app {

/// Loads `file` with the price table in `data_dir`. An empty `file` gives the defaults.
Result<policy::Config> load_config(const std::filesystem::path& file, const std::filesystem::path& data_dir);

/// Loads and watches the config file and the price file of a running service.
class ConfigSource {
 public:
  ConfigSource(std::filesystem::path file, std::filesystem::path data_dir);

  Result<policy::Config> load();

  /// Reloads `service` if either file has changed. Call it several times per second.
  void reload_if_changed(Service& service, FileWatcher::TimePoint now);
  /// Makes the next `reload_if_changed` read the config file even if it has not changed.
  void force_reload();

 private:
  Result<std::string> read_changed_text() const;
  void reload_config(Service& service, Result<std::string> text);

  std::filesystem::path file_;
  std::filesystem::path data_dir_;
  FileWatcher config_watcher_;
  FileWatcher price_watcher_;
  std::string text_;  // YAML of the active config
  PriceTablePointer prices_;
};

}  // namespace loopcurb::app
