#include "fleet/connection.hpp"

#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <array>

#include "loopcurb/core/tls_context.hpp"

namespace loopcurb::store {
namespace {

std::string format_stream_error() {
  const bool is_connect_error = ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_BIO;
  const std::string reason = pop_openssl_error();
  if (is_connect_error) return "the host cannot be resolved or reached";
  return reason.empty() ? "the connection was closed" : reason;
}

}  // namespace

void RedisConnection::Deleter::operator()(BIO* stream) const { BIO_free_all(stream); }
void RedisConnection::Deleter::operator()(redisReader* reader) const { redisReaderFree(reader); }

RedisConnection::RedisConnection(const RedisEndpoint& endpoint)
    : stream_(BIO_new(BIO_s_connect())), reader_(redisReaderCreate()) {
  const bool is_ipv6 = endpoint.host.contains(':');
  const std::string address = (is_ipv6 ? "[" + endpoint.host + "]" : endpoint.host) + ":" + endpoint.port;
  BIO_set_conn_hostname(stream_.get(), address.c_str());
  BIO_set_conn_mode(stream_.get(), BIO_SOCK_NONBLOCK | BIO_SOCK_NODELAY);
  if (!endpoint.tls_context) return;
  stream_.reset(BIO_push(BIO_new_ssl(endpoint.tls_context.get(), 1), stream_.release()));
  SSL* session = nullptr;
  BIO_get_ssl(stream_.get(), &session);
  require_peer_host(session, endpoint.host);
}

Result<RedisConnection> RedisConnection::open(const RedisEndpoint& endpoint, SteadyTime deadline) {
  RedisConnection connection(endpoint);
  while (BIO_do_connect(connection.stream_.get()) <= 0) {
    if (const Result<> wait_result = connection.wait_until_ready(deadline); !wait_result)
      return std::unexpected(wait_result.error());
  }
  std::vector<std::vector<std::string_view>> commands;
  if (!endpoint.user.empty()) {
    commands.push_back({"AUTH", endpoint.user, endpoint.password});
  } else if (!endpoint.password.empty()) {
    commands.push_back({"AUTH", endpoint.password});
  }
  if (!endpoint.database.empty()) commands.push_back({"SELECT", endpoint.database});
  commands.push_back({"PING"});
  for (const auto& command : commands) {
    if (const auto response = connection.execute_command(command, deadline); !response)
      return std::unexpected(response.error());
  }
  return connection;
}

Result<std::string> RedisConnection::execute_command(const std::vector<std::string_view>& arguments,
                                                     SteadyTime deadline) {
  std::vector<const char*> argument_pointers;
  std::vector<std::size_t> argument_sizes;
  for (const std::string_view argument : arguments) {
    argument_pointers.push_back(argument.data());
    argument_sizes.push_back(argument.size());
  }
  char* command = nullptr;
  const auto size = redisFormatCommandArgv(&command, static_cast<int>(arguments.size()), argument_pointers.data(),
                                           argument_sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, decltype(&redisFreeCommand)> command_guard(command, redisFreeCommand);
  if (const Result<> send_result = send({command, static_cast<std::size_t>(size)}, deadline); !send_result) {
    return std::unexpected(send_result.error());
  }
  return receive(deadline);
}

Result<> RedisConnection::wait_until_ready(SteadyTime deadline) {
  if (!BIO_should_retry(stream_.get())) return std::unexpected(format_stream_error());
  ERR_clear_error();
  pollfd socket{.fd = static_cast<int>(BIO_get_fd(stream_.get(), nullptr)),
                .events = static_cast<short>(BIO_should_read(stream_.get()) ? POLLIN : POLLOUT)};
  const auto remaining_ms = std::chrono::ceil<std::chrono::milliseconds>(deadline - get_steady_time()).count();
  if (remaining_ms <= 0 || ::poll(&socket, 1, static_cast<int>(remaining_ms)) == 0)
    return std::unexpected("timed out waiting for the server");
  return {};
}

Result<> RedisConnection::send(std::string_view bytes, SteadyTime deadline) {
  while (!bytes.empty()) {
    std::size_t written_bytes = 0;
    if (BIO_write_ex(stream_.get(), bytes.data(), bytes.size(), &written_bytes) == 1) {
      bytes.remove_prefix(written_bytes);
    } else if (Result<> wait_result = wait_until_ready(deadline); !wait_result) {
      return wait_result;
    }
  }
  return {};
}

Result<std::string> RedisConnection::receive(SteadyTime deadline) {
  void* raw_reply = nullptr;
  std::array<char, 16384> buffer;
  while (raw_reply == nullptr) {
    std::size_t size = 0;
    if (BIO_read_ex(stream_.get(), buffer.data(), buffer.size(), &size) != 1) {
      if (const Result<> wait_result = wait_until_ready(deadline); !wait_result)
        return std::unexpected(wait_result.error());
    } else if (redisReaderFeed(reader_.get(), buffer.data(), size) != REDIS_OK ||
               redisReaderGetReply(reader_.get(), &raw_reply) != REDIS_OK) {
      return std::unexpected("the response is not valid Redis protocol (RESP)");
    }
  }
  const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply(static_cast<redisReply*>(raw_reply),
                                                                      freeReplyObject);
  std::string text(reply->str, reply->str + reply->len);
  if (reply->type == REDIS_REPLY_ERROR) return std::unexpected(std::move(text));
  return text;
}

}  // namespace loopcurb::store
