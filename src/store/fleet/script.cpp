#include "fleet/script.hpp"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <thread>

namespace loopcurb::store {
namespace {

constexpr auto kConnectTimeout = std::chrono::seconds(2);
constexpr auto kReconnectDelay = std::chrono::milliseconds(25);

}  // namespace

RedisScript::RedisScript(RedisEndpoint endpoint, std::string_view source)
    : endpoint_(std::move(endpoint)), source_(source) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(source.data()), source.size(), digest.data());
  digest_ = fmt::format("{:02x}", fmt::join(digest, ""));
}

Result<std::string> RedisScript::run(const std::vector<std::string_view>& arguments, SteadyTime deadline) {
  last_error_ = "timed out waiting for the server";
  while (true) {
    if (!connection_) connect(deadline);
    if (connection_) {
      Result<std::string> response = evaluate(arguments, deadline);
      if (response) return response;
      // Reconnect after any error: the host name may resolve to a new primary after a failover.
      last_error_ = response.error();
      connection_.reset();
    }
    if (is_auth_error(last_error_) || get_steady_time() + kReconnectDelay >= deadline)
      return std::unexpected(last_error_);
    std::this_thread::sleep_for(kReconnectDelay);
  }
}

bool RedisScript::ensure_connected() {
  if (!connection_) connect(get_steady_time());
  return connection_.has_value();
}

void RedisScript::connect(SteadyTime deadline) {
  if (!pending_connection_.valid()) {
    pending_connection_ =
        std::async(std::launch::async, RedisConnection::open, endpoint_, get_steady_time() + kConnectTimeout);
  }
  if (pending_connection_.wait_until(deadline) != std::future_status::ready) return;
  if (Result<RedisConnection> connection = pending_connection_.get()) {
    connection_ = std::move(*connection);
  } else {
    last_error_ = connection.error();
  }
}

Result<std::string> RedisScript::evaluate(const std::vector<std::string_view>& arguments, SteadyTime deadline) {
  const auto execute = [&](std::vector<std::string_view> command) {
    command.insert(command.end(), arguments.begin(), arguments.end());
    return connection_->execute_command(command, deadline);
  };
  Result<std::string> response = execute({"EVALSHA", digest_, "0", "known"});
  if (response || !response.error().starts_with("NOSCRIPT")) return response;
  return execute({"EVAL", source_, "0", "new"});
}

bool is_auth_error(std::string_view error) {
  constexpr std::array kAuthErrorMarkers{"WRONGPASS", "NOAUTH",   "NOPERM",     "unauthenticated",
                                         "ERR AUTH",  "DB index", "certificate"};
  return std::ranges::any_of(kAuthErrorMarkers, [error](const char* marker) { return error.contains(marker); });
}

}  // namespace loopcurb::store
