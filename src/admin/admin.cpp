#include "loopcurb/admin/admin.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>

#include <array>

#include "budget_alerts.hpp"
#include "console.hpp"
#include "loopcurb/core/text.hpp"
#include "loopcurb/policy/approvals.hpp"
#include "loopcurb/policy/budgets.hpp"
#include "routes.hpp"
#include "worker_pool.hpp"

namespace loopcurb::admin {
namespace {

constexpr std::size_t kMaxAdminBodyBytes = std::size_t{16} << 10U;

bool has_admin_token(const Headers& headers, const std::string& token) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view credentials = headers.get("Authorization");
  if (token.empty() || !starts_with_ignoring_case(credentials, kScheme)) return false;
  // Digests have a fixed length, so the comparison time does not reveal the length of `token`.
  const std::string given_digest = compute_sha256_hex(credentials.substr(kScheme.size()));
  return CRYPTO_memcmp(given_digest.data(), compute_sha256_hex(token).data(), given_digest.size()) == 0;
}

Headers make_response_headers(std::string_view content_type) {
  return {{"Content-Type", content_type}, {"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}};
}

net::Task<> send_text(net::Exchange& exchange, int status, std::string_view content_type, std::string body) {
  Headers headers = make_response_headers(content_type);
  if (status == 401) headers.add("WWW-Authenticate", "Bearer");
  co_await exchange.send_response(status, headers, body);
}

net::Task<> send_json(net::Exchange& exchange, ApiResponse response) {
  return send_text(exchange, response.status, "application/json", std::move(response.body));
}

net::Task<> send_error(net::Exchange& exchange, int status, std::string_view code, std::string message) {
  return send_json(exchange, make_error_response({status, code, std::move(message)}));
}

telemetry::GaugeValues read_gauge_values(const Services& services) {
  const Time now = services.clock();
  const auto config = services.get_config();
  const ProxyStatus status = services.get_status();
  store::Store& store = services.storage.get_store();
  telemetry::GaugeValues gauges{.budgets = policy::list_configured_budgets(*config, now),
                                .open_calls = status.open_call_count,
                                .queued_calls = status.queued_call_count,
                                .store_shared = store.is_shared(),
                                .ledger_healthy = services.storage.get_ledger().is_healthy(),
                                .prices_published = config->prices->get_table().get_publication_time()};
  std::erase_if(gauges.budgets, [](const BudgetStatus& budget) { return budget.budget.each_user; });
  const bool is_read = store::transact_blocking(store, [&](Transaction& tx) {
    for (BudgetStatus& budget : gauges.budgets) policy::load_budget_usage(tx, budget);
    gauges.open_approvals = policy::count_open_approvals(tx, now);
  });
  // If the store is unavailable, omit the budget series: reporting a spend of zero would be wrong.
  if (!is_read) gauges.budgets.clear();
  gauges.store_healthy = is_read && store.is_healthy();
  return gauges;
}

}  // namespace

struct AdminHandler::Impl {
  explicit Impl(Services initial_services) : services(std::move(initial_services)) {}

  WorkerPool& get_worker_pool(WorkerPoolId pool_id) { return worker_pools.at(static_cast<std::size_t>(pool_id)); }

  net::Task<> handle_request(net::Exchange& exchange) {
    const std::string_view path = exchange.get_target().substr(0, exchange.get_target().find('?'));
    if (path.starts_with("/api/")) {
      if (has_admin_token(exchange.get_headers(), services.get_config()->admin.token)) return serve_api(exchange);
      return send_error(
          exchange, 401, "unauthorized",
          "Missing or invalid admin token. Send it as Authorization: Bearer TOKEN. It is admin.token in the config, or "
          "else the content of the file admin-token in the data directory.");
    }
    if (exchange.get_method() != "GET" && exchange.get_method() != "HEAD") {
      return send_error(
          exchange, 405, "method_not_allowed",
          fmt::format("Method {} is not allowed: this is the admin port, and agents must call the proxy port.",
                      quote_value(exchange.get_method())));
    }
    if (path == "/healthz") return send_text(exchange, 200, "text/plain", "ok\n");
    if (path == "/readyz") {
      const std::string unready_reason(get_unready_reason(services));
      return send_text(exchange, unready_reason.empty() ? 200 : 503, "text/plain",
                       unready_reason.empty() ? "ok\n" : unready_reason + '\n');
    }
    if (path == "/metrics") return serve_metrics(exchange);
    if (auto file = find_console_file(path)) return serve_file(exchange, std::move(*file));
    return send_error(exchange, 404, "not_found", fmt::format("Unknown path {} on the admin port.", quote_value(path)));
  }

  static net::Task<> serve_file(net::Exchange& exchange, net::Response file) {
    co_await exchange.send_response(file.status, file.headers, file.body);
  }

  net::Task<> serve_metrics(net::Exchange& exchange) {
    const std::function<ApiResult<std::string>()> scrape =
        [this, scraper = telemetry::identify_scraper(exchange.get_target(), exchange.get_headers())] {
          return services.telemetry.scrape(read_gauge_values(services), scraper);
        };
    auto text = co_await get_worker_pool(WorkerPoolId::metrics).run(scrape);
    if (!text) co_return co_await send_json(exchange, make_error_response(text.error()));
    co_await send_text(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", std::move(*text));
  }

  net::Task<> serve_api(net::Exchange& exchange) {
    std::string body;
    const auto read_result = co_await exchange.read_body(body, kMaxAdminBodyBytes);
    if (!read_result && read_result.error() == net::BodyError::too_large) {
      co_return co_await send_error(
          exchange, 413, "too_large",
          fmt::format("The request body exceeds the maximum of {} bytes.", kMaxAdminBodyBytes));
    }
    if (!read_result) co_return co_await send_error(exchange, 400, "bad_request", "The request body is incomplete.");

    auto request = parse_request(exchange.get_method(), exchange.get_target(), body, services.get_config()->calendar,
                                 services.clock());
    if (!request) co_return co_await send_json(exchange, make_error_response(request.error()));
    const Route& route = *request->route;
    if (route.ledger_handler == nullptr && route.proxy_handler == nullptr) {
      co_return co_await serve_export(exchange, std::move(*request));
    }

    const std::function<ApiResult<ApiResponse>()> work = [this, api_request = std::move(*request)] {
      return dispatch_request(api_request, services);
    };
    auto result = co_await get_worker_pool(route.pool_id).run(work);
    ApiResponse response = result ? std::move(*result) : make_error_response(result.error());
    co_await send_json(exchange, std::move(response));
  }

  net::Task<ApiResult<ExportChunk>> read_export_chunk(const ApiRequest& request) {
    return get_worker_pool(request.route->pool_id).run<ExportChunk>([this, request] {
      return export_tool_calls(request, services.storage.get_ledger_queries());
    });
  }

  net::Task<> serve_export(net::Exchange& exchange, ApiRequest request) {
    auto chunk = co_await read_export_chunk(request);
    if (!chunk) co_return co_await send_json(exchange, make_error_response(chunk.error()));

    const bool is_jsonl = request.get_parameter("format") == "jsonl";
    Headers headers = make_response_headers(is_jsonl ? "application/jsonl" : "text/csv; charset=utf-8");
    headers.add("Content-Disposition", std::string("attachment; filename=tool-calls.") + (is_jsonl ? "jsonl" : "csv"));
    exchange.begin_response(200, headers);
    while (!chunk->next_cursor.empty()) {
      const bool is_written = co_await exchange.write(chunk->text);
      if (!is_written) co_return;
      request.filter.cursor = chunk->next_cursor;
      chunk = co_await read_export_chunk(request);
      if (!chunk) co_return;  // the response stays incomplete, so the client sees a failed download
    }
    co_await exchange.finish_response(chunk->text);
  }

  Services services;
  std::array<WorkerPool, 4> worker_pools{WorkerPool(1), WorkerPool(2), WorkerPool(2),
                                         WorkerPool(1)};  // indexed by `WorkerPoolId`
  BudgetAlerter budget_alerts{services};
};

AdminHandler::AdminHandler(Services services) : impl_(std::make_unique<Impl>(std::move(services))) {}

AdminHandler::~AdminHandler() = default;

net::Task<> AdminHandler::handle_request(net::Exchange& exchange) { return impl_->handle_request(exchange); }

}  // namespace loopcurb::admin
