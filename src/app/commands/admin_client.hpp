#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "commands/command_options.hpp"
#include "loopcurb/admin/api.hpp"

namespace loopcurb::app::commands {

using admin::Json;

/// Client of the admin API. If no proxy is reachable, it serves ledger routes by reading the ledger directly.
class AdminClient {
 public:
  /// The path segments after `/api/`, before percent-encoding.
  using Path = std::initializer_list<std::string_view>;

  explicit AdminClient(ConnectionOptions options) : options_(std::move(options)) {}

  Result<Json> get(Path path, const Query& query);
  Result<Json> post(Path path, const Query& query);

 private:
  Result<> resolve_options();
  Result<Json> send_request(const char* method, const std::string& target);
  Result<admin::ApiResponse> send_admin_request(const char* method, const std::string& target);
  Result<admin::ApiResponse> query_ledger(const std::string& target);

  ConnectionOptions options_;
  bool is_resolved_ = false;
  bool can_read_ledger_ = false;
  bool has_explicit_token_ = false;
  policy::Config config_;
  std::unique_ptr<store::LedgerQueries> ledger_queries_;
};

}  // namespace loopcurb::app::commands
