#include "loopcurb/app/config_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/url/parse.hpp>

#include "config/sections.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/net/server.hpp"

namespace loopcurb::app {
namespace config {
namespace {

void read_address(const ConfigNode& node, policy::Listener& listener) {
  std::string address = node.read_string();
  if (parse_integer(address)) address.insert(0, "127.0.0.1:");
  if (address.starts_with(':')) address.insert(0, "0.0.0.0");
  const auto authority = boost::urls::parse_authority(address);
  const auto port = authority ? parse_integer(std::string(authority->port())) : std::nullopt;
  if (!port || *port > 65535 || authority->has_userinfo()) {
    node.report_expected("HOST:PORT, such as 127.0.0.1:8640 or \"[::1]:8640\"");
    return;
  }
  listener.host = authority->host_address();
  listener.port = authority->port_number();
}

void read_tls(const ConfigNode& node, policy::Listener& listener) {
  node.read_fields({
      {"cert_file", [&](const ConfigNode& child) { listener.cert_file = child.read_file_path(); }},
      {"key_file", [&](const ConfigNode& child) { listener.key_file = child.read_file_path(); }},
  });
  node.require_key("cert_file");
  node.require_key("key_file");
}

void read_admin(const ConfigNode& node, policy::Config& config) {
  policy::Listener& listener = config.admin.listen;
  node.read_fields({
      {"listen", [&](const ConfigNode& child) { read_address(child, listener); }},
      {"tls", [&](const ConfigNode& child) { read_tls(child, listener); }},
      {"token", [&](const ConfigNode& child) { config.admin.token = child.read_secret(); }},
  });
  if (listener.port != 0 && listener.port == config.listen.port && listener.host == config.listen.host) {
    node.report_error(
        fmt::format("admin.listen and listen both use port {} of {}; they must differ", listener.port, listener.host));
  }
}

policy::Calendar read_time_zone(const ConfigNode& node) {
  const std::optional<policy::Calendar> calendar = policy::Calendar::load_zone(node.read_string());
  if (!calendar)
    node.report_unknown("time zone", "; expected a name from the tzdata package, such as Europe/Berlin or UTC");
  return calendar.value_or(policy::Calendar());
}

void read_store(const ConfigNode& node, policy::Config::Store& store) {
  node.read_fields({
      {"url", [&](const ConfigNode& child) { store.url = child.read_url({"redis", "rediss"}); }},
      {"ca_file", [&](const ConfigNode& child) { store.ca_file = child.read_file_path(); }},
      {"on_outage",
       [&](const ConfigNode& child) { store.allow_on_outage = child.read_enum<bool>({"refuse", "allow"}); }},
  });
}

void read_ledger(const ConfigNode& node, policy::Config& config) {
  node.read_fields({{"retention", [&](const ConfigNode& child) {
                       config.retention = child.read_duration(std::chrono::seconds(1));
                     }}});
}

void read_log(const ConfigNode& node, policy::Config& config) {
  static constexpr auto kLogLevels = std::to_array<std::string_view>({"debug", "info", "warn", "error", "off"});
  node.read_fields({
      {"format", [&](const ConfigNode& child) { config.json_logs = child.read_enum<bool>({"text", "json"}); }},
      {"level",
       [&](const ConfigNode& child) { config.log_level = kLogLevels.at(child.read_choice_index(kLogLevels)); }},
  });
}

void read_alerts(const ConfigNode& node, policy::Config::Alerts& alerts) {
  const auto read_thresholds = [&thresholds = alerts.budget_thresholds](const ConfigNode& list) {
    thresholds.clear();
    for (const ConfigNode& item : list.get_items()) thresholds.push_back(item.read_ratio());
    std::ranges::sort(thresholds);
    thresholds.erase(std::ranges::unique(thresholds).begin(), thresholds.end());
  };
  node.read_fields({
      {"webhook", [&](const ConfigNode& child) { alerts.webhook = child.read_url({"https", "http"}); }},
      {"budget_thresholds", read_thresholds},
  });
}

policy::Config read_config(const ConfigNode& root, std::shared_ptr<const policy::PriceTable> prices) {
  policy::Config config{.upstreams = make_well_known_upstreams(*prices)};
  std::vector<policy::PriceOverride> overrides;
  // Order matters: a section follows those that it inherits from or is validated against.
  root.read_fields({
      {"listen", [&](const ConfigNode& child) { read_address(child, config.listen); }},
      {"tls", [&](const ConfigNode& child) { read_tls(child, config.listen); }},
      {"admin", [&](const ConfigNode& child) { read_admin(child, config); }},
      {"threads", [&](const ConfigNode& child) { config.threads = child.read_integer(1, 256); }},
      {"timezone", [&](const ConfigNode& child) { config.calendar = read_time_zone(child); }},
      {"store", [&](const ConfigNode& child) { read_store(child, config.store); }},
      {"ledger", [&](const ConfigNode& child) { read_ledger(child, config); }},
      {"log", [&](const ConfigNode& child) { read_log(child, config); }},
      {"drain_timeout", [&](const ConfigNode& child) { config.drain_timeout = child.read_duration(Duration::zero()); }},
      {"max_body_bytes",
       [&](const ConfigNode& child) { config.max_body_bytes = static_cast<std::size_t>(child.read_byte_size()); }},
      {"allowed_origins", [&](const ConfigNode& child) { config.allowed_origins = child.read_strings(); }},
      {"prices", [&](const ConfigNode& child) { overrides = read_price_overrides(child); }},
      {"defaults", [&](const ConfigNode& child) { child.read_fields(make_policy_fields(config.defaults)); }},
      {"teams", [&](const ConfigNode& child) { read_teams(child, config); }},
      {"upstreams", [&](const ConfigNode& child) { read_upstreams(child, *prices, config); }},
      {"alerts", [&](const ConfigNode& child) { read_alerts(child, config.alerts); }},
  });
  config.prices = std::make_shared<const policy::PriceResolver>(std::move(prices), std::move(overrides));
  return config;
}

}  // namespace
}  // namespace config

Result<policy::Config> parse_config(std::string_view yaml, const std::filesystem::path& file,
                                    std::shared_ptr<const policy::PriceTable> prices) {
  const Result<config::YamlNode> document = config::parse_document(yaml);
  if (!document) return std::unexpected(fmt::format("{}:{}", file.string(), document.error()));

  config::ParseContext context{.file = file};
  policy::Config parsed_config = config::read_config({*document, "", context}, std::move(prices));
  if (context.diagnostics.empty()) return parsed_config;

  std::ranges::sort(context.diagnostics);
  std::string error_text;
  for (const auto& [line, text] : context.diagnostics) {
    error_text += fmt::format("{}{}:{}: {}", error_text.empty() ? "" : "\n", file.string(), line, text);
  }
  return std::unexpected(error_text);
}

Result<> check_provider_key_exposure(const policy::Config& config) {
  if (!config.keys.empty() || net::is_loopback(config.listen.host)) return {};
  return std::unexpected(fmt::format(
      "any client that can reach {} could spend through this api_key; set `keys` for the teams (`loopcurb key` "
      "generates one), or set `listen` to 127.0.0.1",
      config.listen.host));
}

}  // namespace loopcurb::app
