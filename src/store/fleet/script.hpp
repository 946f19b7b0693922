#pragma once

#include <future>
#include <optional>

#include "fleet/connection.hpp"

namespace loopcurb::store {

/// Runs a Lua script on the server, reconnecting as needed. Not thread-safe.
///
/// ARGV[1] is `new` if the script was not in the server's cache, as after a restart or failover, and otherwise `known`.
class RedisScript {
 public:
  RedisScript(RedisEndpoint endpoint, std::string_view source);

  /// Retries until `deadline`, so the script must be idempotent. `arguments` start at ARGV[2].
  Result<std::string> run(const std::vector<std::string_view>& arguments, SteadyTime deadline);

  /// Starts or polls a connection attempt without blocking. Returns whether a connection is established.
  bool ensure_connected();

 private:
  /// Connects on a separate thread, because name resolution has no timeout. Waits for it until `deadline`.
  void connect(SteadyTime deadline);
  Result<std::string> evaluate(const std::vector<std::string_view>& arguments, SteadyTime deadline);

  RedisEndpoint endpoint_;
  std::string_view source_;
  std::string digest_;
  std::optional<RedisConnection> connection_;
  std::string last_error_;
  std::future<Result<RedisConnection>> pending_connection_;
};

/// Returns whether `error` is an authentication, permission, database index or certificate error, which a retry cannot
/// fix.
bool is_auth_error(std::string_view error);

}  // namespace loopcurb::store
