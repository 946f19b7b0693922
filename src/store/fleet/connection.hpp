#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "loopcurb/core/result.hpp"

struct bio_st;
struct redisReader;  // NOLINT(readability-identifier-naming): declared by hiredis
struct ssl_ctx_st;

namespace loopcurb::store {

using SteadyTime = std::chrono::steady_clock::time_point;

inline SteadyTime get_steady_time() { return std::chrono::steady_clock::now(); }

struct RedisEndpoint {
  std::string host{};
  std::string port{};
  std::string user{};
  std::string password{};
  std::string database{};
  std::shared_ptr<ssl_ctx_st> tls_context{};

  /// Parses `redis[s]://[[user]:password@]host[:port][/database]`. Errors never quote `url`, which may contain a
  /// password.
  static Result<RedisEndpoint> parse(const std::string& url, const std::string& ca_file);
};

/// A blocking connection to Redis or Valkey. hiredis encodes and parses the protocol; OpenSSL is the transport, because
/// Debian's hiredis lacks TLS. The connection is unusable after an error.
class RedisConnection {
 public:
  /// Connects, then sends AUTH, SELECT and PING.
  static Result<RedisConnection> open(const RedisEndpoint& endpoint, SteadyTime deadline);

  /// Executes a command that has a string reply. An error reply is returned as the error.
  Result<std::string> execute_command(const std::vector<std::string_view>& arguments, SteadyTime deadline);

 private:
  struct Deleter {
    void operator()(bio_st* stream) const;
    void operator()(redisReader* reader) const;
  };

  explicit RedisConnection(const RedisEndpoint& endpoint);
  /// Call after a failed operation on `stream_`. Polls until it can be retried; fails on a fatal error or at
  /// `deadline`.
  Result<> wait_until_ready(SteadyTime deadline);
  Result<> send(std::string_view bytes, SteadyTime deadline);
  Result<std::string> receive(SteadyTime deadline);

  std::unique_ptr<bio_st, Deleter> stream_;
  std::unique_ptr<redisReader, Deleter> reader_;
};

}  // namespace loopcurb::store
