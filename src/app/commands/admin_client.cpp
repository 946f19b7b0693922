#include "commands/admin_client.hpp"

#include <fmt/format.h>

#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <nlohmann/json.hpp>

#include "admin_address.hpp"
#include "config_source.hpp"
#include "data_dir.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/net/client.hpp"

namespace loopcurb::app::commands {
namespace {

std::string make_api_target(AdminClient::Path path, const Query& query) {
  const auto percent_encode = [](std::string_view text) {
    return boost::urls::encode(text, boost::urls::unreserved_chars);
  };
  std::string target = "/api";
  for (const std::string_view segment : path) target += '/' + percent_encode(segment);
  char separator = '?';
  for (const auto& [name, value] : query) {
    if (!value.empty()) target += fmt::format("{}{}={}", std::exchange(separator, '&'), name, percent_encode(value));
  }
  return target;
}

Result<Json> parse_api_response(const admin::ApiResponse& response) {
  Json body = Json::parse(response.body, nullptr, false);
  if (response.status == 200 && body.is_object()) return body;
  const Json::json_pointer message_pointer("/error/message");
  if (body.is_object() && body.contains(message_pointer) && body[message_pointer].is_string()) {
    return std::unexpected(body[message_pointer].get<std::string>() +
                           (body["error"].contains("teams") ? " Use --team." : ""));
  }
  return std::unexpected(fmt::format("The response (status {}) is not from loopcurb's admin API.", response.status));
}

}  // namespace

Result<Json> AdminClient::get(Path path, const Query& query) {
  return send_request("GET", make_api_target(path, query));
}

Result<Json> AdminClient::post(Path path, const Query& query) {
  return send_request("POST", make_api_target(path, query));
}

Result<> AdminClient::resolve_options() {
  const bool has_data_dir = !options_.data_dir.empty();
  const bool has_config_file = !options_.config_file.empty();
  if (!has_data_dir) options_.data_dir = get_default_data_dir();
  if (has_config_file) {
    auto config = load_config(options_.config_file, options_.data_dir);
    if (!config) return std::unexpected(config.error());
    config_ = std::move(*config);
  }

  const policy::Listener& listener = config_.admin.listen;
  has_explicit_token_ = !options_.token.empty();
  can_read_ledger_ = options_.admin_url.empty();
  if (options_.token.empty()) options_.token = config_.admin.token;
  if (options_.token.empty()) options_.token = read_single_line_file(options_.data_dir / kAdminTokenFile);
  if (options_.ca_file.empty()) options_.ca_file = listener.cert_file;

  // Explicit options take precedence over defaults: another proxy may use the default data directory or port.
  const std::string configured_url = listener.port == 0 ? "" : make_local_url(listener, listener.port);
  if (options_.admin_url.empty() && has_config_file && !has_data_dir) options_.admin_url = configured_url;
  if (options_.admin_url.empty()) options_.admin_url = read_single_line_file(options_.data_dir / kAdminUrlFile);
  if (options_.admin_url.empty() && has_explicit_token_ && !has_data_dir) options_.admin_url = configured_url;
  is_resolved_ = true;
  return {};
}

Result<Json> AdminClient::send_request(const char* method, const std::string& target) {
  if (const Result<> resolved = is_resolved_ ? Result<>() : resolve_options(); !resolved)
    return std::unexpected(resolved.error());
  auto response = send_admin_request(method, target);
  if (response && response->status == 401) {
    response = std::unexpected(
        fmt::format("The proxy at {} rejected the admin token. Pass --config or --token, or set LOOPCURB_ADMIN_TOKEN.",
                    options_.admin_url));
    if (has_explicit_token_) return std::unexpected(response.error());
  }
  if (!response && can_read_ledger_ && admin::is_ledger_route(method, target)) response = query_ledger(target);
  if (!response) return std::unexpected(response.error());
  return parse_api_response(*response);
}

Result<admin::ApiResponse> AdminClient::send_admin_request(const char* method, const std::string& target) {
  if (options_.admin_url.empty()) {
    return std::unexpected(
        fmt::format("No proxy is running on the data directory {}. Start one, or pass --data-dir or --admin.",
                    options_.data_dir.string()));
  }
  const std::string url = options_.admin_url.contains("://") ? options_.admin_url : "http://" + options_.admin_url;
  const auto origin =
      net::Origin::make({.url = url, .ca_file = options_.ca_file, .idle_timeout = std::chrono::minutes(3)});
  if (!origin) return std::unexpected(origin.error());
  std::string prefix((*origin)->get_target());
  if (prefix.ends_with('/')) prefix.pop_back();

  // A report by user has about 400 bytes per user.
  constexpr std::size_t kMaxResponseBytes = std::size_t{2} << 30U;
  const Headers headers{{"Authorization", "Bearer " + escape_control_characters(options_.token)}};
  auto response = net::fetch_blocking(*origin, method, prefix + target, headers, {}, kMaxResponseBytes);
  if (!response) return std::unexpected(fmt::format("Cannot reach the proxy at {}: {}", url, response.error().cause));
  return admin::ApiResponse{response->status, std::move(response->body)};
}

Result<admin::ApiResponse> AdminClient::query_ledger(const std::string& target) {
  if (!ledger_queries_) {
    auto ledger_queries = store::LedgerQueries::open(options_.data_dir);
    if (!ledger_queries) return std::unexpected(ledger_queries.error());
    ledger_queries_ = std::move(*ledger_queries);
  }
  return admin::handle_ledger_request(*ledger_queries_, config_, target, get_system_time());
}

}  // namespace loopcurb::app::commands
