#pragma once

#include <span>

#include "loopcurb/admin/admin.hpp"
#include "request.hpp"

namespace loopcurb::admin {

/// Each pool has its own threads, so that a slow report delays only other reports.
enum class WorkerPoolId : std::uint8_t { metrics, control, lookups, reports };

struct Route {
  std::string_view method;
  std::string_view path;        // `*` matches an id
  std::string_view parameters;  // allowed names, separated by ", "
  WorkerPoolId pool_id;
  /// At most one handler is set, and it blocks. The route without a handler is the streamed audit trail export.
  ApiResult<Json> (*ledger_handler)(const ApiRequest&, store::LedgerQueries&, const policy::Config&) = nullptr;
  ApiResult<Json> (*proxy_handler)(const ApiRequest&, const Services&) = nullptr;
};

std::span<const Route> get_routes();

ApiResponse dispatch_request(const ApiRequest& request, const Services& services);

struct ExportChunk {
  std::string text{};
  std::string next_cursor{};
};

/// Returns the chunk of the audit trail export that starts at `request.filter.cursor`.
ApiResult<ExportChunk> export_tool_calls(const ApiRequest& request, store::LedgerQueries& ledger_queries);

ApiResult<Json> list_calls(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                           const policy::Config& config);
ApiResult<Json> list_runs(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                          const policy::Config& config);
ApiResult<Json> get_run(const ApiRequest& request, store::LedgerQueries& ledger_queries, const policy::Config& config);
ApiResult<Json> list_tool_calls(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                                const policy::Config& config);
ApiResult<Json> get_report(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                           const policy::Config& config);
ApiResult<Json> simulate_max_steps(const ApiRequest& request, store::LedgerQueries& ledger_queries,
                                   const policy::Config& config);

ApiResult<Json> get_status(const ApiRequest& request, const Services& services);
ApiResult<Json> list_budgets(const ApiRequest& request, const Services& services);
ApiResult<Json> stop_run(const ApiRequest& request, const Services& services);
ApiResult<Json> list_pauses(const ApiRequest& request, const Services& services);
ApiResult<Json> pause_caller(const ApiRequest& request, const Services& services);
ApiResult<Json> resume_caller(const ApiRequest& request, const Services& services);
ApiResult<Json> list_approvals(const ApiRequest& request, const Services& services);
ApiResult<Json> approve_tool_call(const ApiRequest& request, const Services& services);
ApiResult<Json> deny_tool_call(const ApiRequest& request, const Services& services);

/// Returns an empty string if the proxy accepts calls. Does not block.
std::string_view get_unready_reason(const Services& services);

/// Finds the run with `request.id`, within `request.filter.team` if that is set.
ApiResult<RunSummary> find_run(const ApiRequest& request, store::LedgerQueries& ledger_queries);

template <class T>
ApiResult<T> to_api_result(Result<T> result) {
  if (!result) return make_unavailable_error("Cannot read the ledger: " + result.error());
  return std::move(*result);
}

}  // namespace loopcurb::admin
