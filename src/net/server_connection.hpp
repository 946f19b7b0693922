#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/list.hpp>

#include "body_memory_limiter.hpp"
#include "loopcurb/net/server.hpp"
#include "message.hpp"

namespace loopcurb::net {

/// State shared by all connections of one server.
struct ServerState {
  ServerState(ServerOptions server_options, Handler request_handler)
      : options(std::move(server_options)),
        handler(std::move(request_handler)),
        memory_limiter(options.max_buffered_bytes) {}

  ServerOptions options;
  Handler handler;
  BodyMemoryLimiter memory_limiter;
  std::optional<TlsServerContext> tls_context;
  std::atomic<bool> draining = false;
};

/// An accepted client connection and its current exchange.
class ServerConnection final
    : public Exchange,
      public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  ServerConnection(ServerState& server_state, FileDescriptor fd);
  ~ServerConnection() override { release_memory(0); }
  ServerConnection(const ServerConnection&) = delete;
  ServerConnection& operator=(const ServerConnection&) = delete;

  /// Handles requests until the connection ends.
  Task<> serve();
  /// If no request is in progress, closes the connection unless one arrives within `kIdleCloseGracePeriod`.
  void close_if_idle();
  void disconnect() { socket_.disconnect(); }

  std::string_view get_method() const override { return reader_->get_head().method; }
  std::string_view get_target() const override { return reader_->get_head().target; }
  const Headers& get_headers() const override { return reader_->get_head().headers; }
  Task<std::expected<void, BodyError>> read_body(std::string& body, std::size_t max_bytes) override;
  void release_body() override { release_memory(0); }
  Task<bool> send_response(int status, const Headers& headers, std::string_view body) override;
  void begin_response(int status, const Headers& headers, std::optional<std::uint64_t> length) override;
  Task<bool> write(std::string_view chunk) override { return send_chunk(chunk, false); }
  Task<bool> finish_response(std::string_view last_chunk) override { return send_chunk(last_chunk, true); }
  bool is_disconnected() const override { return socket_.is_disconnected(); }
  void set_disconnect_callback(std::function<void()> callback) override {
    socket_.set_disconnect_callback(std::move(callback));
  }

 private:
  enum class Framing : std::uint8_t { no_body, length, chunked, until_close };
  enum class ResponseState : std::uint8_t { not_started, started, finished, aborted };

  Task<bool> perform_handshake();
  Task<bool> read_head();
  Deadline compute_idle_deadline(Deadline idle_since) const;
  Task<> send_error_response(int status, std::string_view message);
  bool end_exchange();
  Task<> close_with_linger();

  Task<bool> acquire_memory(std::size_t bytes);
  void release_memory(std::size_t retained_bytes);
  IoStatus read_body_chunk(std::string& body, std::size_t limit);

  bool can_read_next_request() const;
  void append_framing(int status, const Headers& headers, std::optional<std::uint64_t> length);
  bool frame_chunk(std::string_view chunk, bool is_last);
  Task<bool> send_chunk(std::string_view chunk, bool is_last);

  ServerState& server_state_;
  Socket socket_;
  ReadBuffer read_buffer_;
  std::unique_ptr<MessageReader> reader_ = MessageReader::make_request_reader();
  std::size_t acquired_bytes_ = 0;  // from `ServerState::memory_limiter`
  bool idle_ = false;
  bool close_requested_ = false;

  std::string prefix_;  // written before the next chunk: the response head or a chunk size
  std::array<std::string_view, 3> chunks_;
  std::uint64_t unsent_bytes_ = 0;
  Framing framing_ = Framing::no_body;
  ResponseState response_state_ = ResponseState::not_started;
  bool keep_alive_ = false;
};

}  // namespace loopcurb::net
