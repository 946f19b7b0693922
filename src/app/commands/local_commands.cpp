#include "commands/local_commands.hpp"

#include <fmt/format.h>

#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>

#include "commands/output.hpp"
#include "config_source.hpp"
#include "files.hpp"
#include "loopcurb/core/hash.hpp"
#include "loopcurb/net/client.hpp"

namespace loopcurb::app::commands {
namespace {

constexpr int kMaxRedirects = 5;

Result<std::string> download_url(const std::string& initial_url) {
  const auto parsed = boost::urls::parse_uri(initial_url);
  if (!parsed) return std::unexpected("SOURCE is not a valid URL");
  boost::urls::url url = *parsed;
  for (int redirect_count = 0; redirect_count <= kMaxRedirects; ++redirect_count) {
    const auto origin =
        net::Origin::make({.url = url.remove_fragment().c_str(), .idle_timeout = std::chrono::minutes(1)});
    if (!origin) return std::unexpected(origin.error());
    const std::string target = (url.encoded_path().empty() ? "/" : "") + std::string(url.encoded_target());
    auto response = net::fetch_blocking(*origin, "GET", target);
    if (!response) return std::unexpected(fmt::format("cannot fetch from {}: {}", url.host(), response.error().cause));
    if (response->status == 200) return std::move(response->body);

    const std::string_view location = response->headers.get("Location");
    const auto redirect_url = boost::urls::parse_uri_reference({location.data(), location.size()});
    const bool was_https = url.scheme() == "https";
    if (response->status / 100 != 3 || location.empty() || !redirect_url || !url.resolve(*redirect_url)) {
      return std::unexpected(fmt::format("{} responded with status {}", url.host(), response->status));
    }
    if (was_https && url.scheme() != "https")
      return std::unexpected(fmt::format("SOURCE redirects from https to {}", url.scheme()));
  }
  return std::unexpected(fmt::format("SOURCE redirects more than {} times", kMaxRedirects));
}

Json price_table_to_json(const policy::PriceTable& table) {
  const auto age = std::chrono::floor<std::chrono::days>(get_system_time() - table.get_publication_time());
  return {{"table", &table == policy::PriceTable::get_built_in().get() ? "built-in" : "updated"},
          {"table_date", format_time(table.get_publication_time()).substr(0, 10)},
          {"table_age_days", std::max<std::int64_t>(age.count(), 0)}};
}

std::string format_price_table_summary(const Json& table) {
  return fmt::format("The {} price table is dated {}, {} old. `loopcurb prices update FILE|URL` installs a newer one.",
                     get_string_member(table, "table"), get_string_member(table, "table_date"),
                     format_count(table["table_age_days"], "day"));
}

/// Returns the standard prices, followed by those of each pricing variant that differs from them.
Json make_price_rows(const policy::Model& model, Time now) {
  constexpr auto kPricingVariants =
      std::to_array<std::pair<const char*, PricingOptions>>({{"standard", {}},
                                                             {"flex", {.tier = ServiceTier::flex}},
                                                             {"priority", {.tier = ServiceTier::priority}},
                                                             {"ultrafast", {.tier = ServiceTier::ultrafast}},
                                                             {"fast", {.fast = true}},
                                                             {"regional", {.regional = true}}});
  Json rows = Json::array();
  for (const auto& [variant_name, pricing_options] : kPricingVariants) {
    const std::vector<policy::PriceListEntry> lines = model.list_prices(pricing_options, now);
    if (!rows.empty() && lines == model.list_prices({}, now)) continue;
    for (const policy::PriceListEntry& line : lines) {
      rows.push_back({{"tariff", variant_name},
                      {"kind", line.kind},
                      {"above_input_tokens", line.input_threshold},
                      {"usd", to_usd(line.price)},
                      {"per", line.per_thousand_uses ? "1,000 uses" : "1M tokens"}});
    }
  }
  return rows;
}

/// Prints one row per price, with one column per pricing variant.
void print_price_table(const Json& rows) {
  using enum Column::Kind;
  constexpr auto kColumns = std::to_array<Column>({{"KIND", "kind"},
                                                   {"INPUT ABOVE", "above_input_tokens", nonzero_count},
                                                   {"PER", "per"},
                                                   {"STANDARD", "standard"},
                                                   {"FLEX", "flex"},
                                                   {"PRIORITY", "priority"},
                                                   {"ULTRAFAST", "ultrafast"},
                                                   {"FAST", "fast"},
                                                   {"REGIONAL", "regional"}});
  std::vector<Json> lines;
  for (const Json& row : rows) {
    const auto existing = std::ranges::find_if(lines, [&row](const Json& line) {
      return line["kind"] == row["kind"] && line["above_input_tokens"] == row["above_input_tokens"];
    });
    Json& line = existing == lines.end() ? lines.emplace_back(row) : *existing;
    line[get_string_member(row, "tariff")] = "$" + format_usd(from_usd(row["usd"]));
  }
  print_table(kColumns, lines);
}

Result<> print_model_prices(const LocalCommandOptions& options, const policy::Config& config) {
  const auto upstream = config.upstreams.find(options.upstream);
  const bool is_configured = upstream != config.upstreams.end();
  const std::string provider =
      is_configured ? upstream->second.provider : config.prices->get_table().detect_provider(options.upstream, "");
  if (!is_configured && provider.empty() && !options.upstream.empty()) {
    return std::unexpected(options.upstream +
                           " is neither an upstream nor a provider; `loopcurb prices` lists the providers");
  }
  const Json table = price_table_to_json(config.prices->get_table());
  const auto model = config.prices->find_model(provider, options.model);
  if (!model->is_priced()) {
    return std::unexpected(fmt::format(
        "{} has no price. Specify its provider with --upstream, or set a price under the config's `prices` key.\n{}",
        options.model, format_price_table_summary(table)));
  }

  const Json rows = make_price_rows(*model, get_system_time());
  if (options.format == OutputFormat::csv) {
    print_csv("tariff kind above_input_tokens usd per", rows);
  } else if (options.format == OutputFormat::json) {
    Json response{
        {"model", options.model}, {"source", model->format_price_source()}, {"max_output", model->get_max_output()}};
    response.update(table);
    response["prices"] = rows;
    print_json(response);
  } else {
    print_line(fmt::format("{} is priced as {}. Its maximum output is {}.", options.model, model->format_price_source(),
                           format_count(model->get_max_output(), "token")));
    print_line();
    print_price_table(rows);
    print_paragraph({format_price_table_summary(table)});
  }
  return {};
}

}  // namespace

Result<> run_check_command(const LocalCommandOptions& options) {
  const Result<policy::Config> config = load_config(options.config_file, options.data_dir);
  if (!config) return std::unexpected(config.error());
  for (const auto& [name, upstream] : config->upstreams) {
    const auto origin = net::Origin::make({.url = upstream.url, .ca_file = upstream.ca_file});
    if (!origin)
      return std::unexpected(fmt::format("{}: upstreams.{}: {}", options.config_file.string(), name, origin.error()));
  }
  print_line(fmt::format("{} is valid: {}, {}, {}.", options.config_file.string(),
                         format_count(std::ssize(config->upstreams), "upstream"),
                         config->teams ? format_count(std::ssize(*config->teams), "team") : "any team name",
                         format_count(std::ssize(config->keys), "team key")));
  return {};
}

Result<> run_key_command(const LocalCommandOptions& options) {
  const std::string key = "lck_" + generate_random_hex(24);
  const std::string digest = "sha256:" + compute_sha256_hex(key);
  if (options.format != OutputFormat::table) {
    print_result(options.format, {{"key", key}, {"digest", digest}}, "");
    return {};
  }
  fmt::print(
      "Give this to the agent as its API key. It is not stored anywhere:\n\n  {}\n\n"
      "Put this under its team or agent in the config:\n\n  keys: [\"{}\"]\n",
      key, digest);
  return {};
}

Result<> run_prices_command(const LocalCommandOptions& options) {
  const Result<policy::Config> config = load_config(options.config_file, options.data_dir);
  if (!config) return std::unexpected(config.error());
  if (!options.model.empty()) return print_model_prices(options, *config);

  const policy::PriceTable& table = config->prices->get_table();
  Json response = price_table_to_json(table);
  response["models"] = table.count_models();
  response["providers"] = table.list_providers();
  print_result(options.format, response, format_price_table_summary(response));
  if (options.format == OutputFormat::table) {
    print_paragraph({fmt::format("It has {} from these providers: {}", format_count(response["models"], "model"),
                                 fmt::join(table.list_providers(), ", "))});
  }
  return {};
}

Result<> run_prices_update_command(const LocalCommandOptions& options) {
  const std::string& source = options.price_source;
  const Result<std::string> json = source.contains("://") ? download_url(source) : read_file(source);
  if (!json) return std::unexpected(json.error());
  const Result<PriceTablePointer> prices = install_prices(options.data_dir, *json);
  if (!prices) return std::unexpected(prices.error());
  const std::string file = get_price_file_path(options.data_dir);
  const auto model_count = static_cast<std::int64_t>((*prices)->count_models());
  print_result(options.format, {{"file", file}, {"models", model_count}},
               fmt::format("Installed as {}; the table has {}. A proxy on this data directory loads it automatically.",
                           file, format_count(model_count, "model")));
  return {};
}

}  // namespace loopcurb::app::commands
