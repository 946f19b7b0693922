#pragma once

#include <memory>
#include <span>
#include <string>

#include "call_context.hpp"
#include "idempotency_cache.hpp"
#include "local_response.hpp"
#include "loopcurb/net/decoder.hpp"
#include "loopcurb/wire/response_processor.hpp"

/// Moves the bytes of a successful response from the provider through a ResponseProcessor to the client. The end of
/// the response is retained until `finish_response`, so that the call can be settled first.
namespace loopcurb::proxy {

/// The source and the destinations of a response.
struct ResponseChannel {
  CallContext& context;
  net::ClientExchange& upstream;
  ResponseSink& sink;
  IdempotencyCache::EntryWriter& cache_writer;
};

/// The provider's end-to-end headers and loopcurb's own.
Headers build_response_headers(const ResponseChannel& channel, const CallSummary& summary, bool is_body_changed);

/// For a response with nothing to meter or to filter.
net::Task<> transfer_unprocessed(ResponseChannel channel, Headers headers);

/// Reads the whole body before the client receives any of it.
class BufferedTransfer {
 public:
  BufferedTransfer(ResponseChannel channel, wire::ResponseProcessor& processor)
      : channel_(channel), processor_(processor) {}

  static constexpr bool kIsStream = false;

  net::Task<net::NetworkResult<>> read_response();

  /// Delivers the tool calls at `approved_indexes`, removes the other withheld ones, and appends `message`.
  void finalize_body(std::span<const std::size_t> approved_indexes, std::string_view message);
  net::Task<bool> finish_response(const CallSummary& summary, const CallRecord& record);

 private:
  ResponseChannel channel_;
  wire::ResponseProcessor& processor_;
  std::string_view original_body_;  // in `read_buffer_` or the connection's buffer
  std::string read_buffer_;
  std::string decoded_body_;
  std::string patched_body_;
  Headers headers_;
};

/// Relays each read from the provider at once. The next read waits until the client has accepted the previous one.
class StreamTransfer {
 public:
  StreamTransfer(ResponseChannel channel, wire::ResponseProcessor& processor)
      : channel_(channel), processor_(processor) {}

  static constexpr bool kIsStream = true;

  /// Begins the client's response. Fails without doing so if the Content-Encoding is not supported.
  net::NetworkResult<> begin_response(const CallSummary& summary);

  /// Returns after the provider's last event, which the client has not yet received.
  net::Task<net::NetworkResult<>> read_response();
  std::optional<SteadyClock::time_point> get_first_output_time() const { return first_output_time_; }

  /// Sends the processed bytes. Returns false if the client has disconnected.
  net::Task<bool> flush_output();
  net::Task<> send_keep_alive();

  void finalize_body(std::span<const std::size_t> approved_indexes, std::string_view message);
  /// In place of `finalize_body`: ends the stream with the format's error event.
  void write_error(const Refusal& refusal);
  net::Task<> finish_response(const CallRecord& record);

 private:
  net::NetworkResult<> process_chunk(std::string_view chunk);
  std::string_view append_output_to_cache();
  void clear_output();

  ResponseChannel channel_;
  wire::ResponseProcessor& processor_;
  std::unique_ptr<net::Decoder> decoder_;
  std::string output_;
  std::optional<SteadyClock::time_point> first_output_time_;
};

}  // namespace loopcurb::proxy
