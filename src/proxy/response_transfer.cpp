#include "response_transfer.hpp"

#include "call_record_builder.hpp"
#include "http_message.hpp"

namespace loopcurb::proxy {
namespace {

/// After this much silence, a stream gets a keep-alive, so that the client's idle timeout does not end it.
constexpr Duration kStreamKeepAliveInterval = std::chrono::seconds(10);
/// A stream's output buffer is freed after each write if it has grown beyond this.
constexpr std::size_t kMaxRetainedOutputBytes = 1024;
constexpr std::size_t kMaxDecodedChunkBytes = std::size_t{64} << 20U;
/// These bound the wait for the end of the HTTP body after the last event.
constexpr int kMaxTrailingReads = 16;
constexpr Duration kTrailingReadTimeout = std::chrono::seconds(1);

std::unexpected<net::NetworkError> make_parse_error() {
  return std::unexpected(net::NetworkError{net::NetworkError::Kind::aborted, true,
                                           "sent a response that loopcurb cannot check for tool calls"});
}

}  // namespace

Headers build_response_headers(const ResponseChannel& channel, const CallSummary& summary, bool is_body_changed) {
  const bool has_retried = channel.context.stats.retry_count > 0 && channel.upstream.get_status() >= 400;
  Headers headers =
      copy_end_to_end_headers(channel.upstream.get_headers(), is_body_changed, [has_retried](const Header& header) {
        return has_retried && equals_ignoring_case(header.name, "x-should-retry");
      });
  if (has_retried) headers.add("x-should-retry", "false");
  add_call_headers(summary, get_call_reason(summary), headers);
  return headers;
}

net::Task<> transfer_unprocessed(ResponseChannel channel, Headers headers) {
  net::ClientExchange& upstream = channel.upstream;
  channel.sink.begin_response(upstream.get_status(), headers, upstream.get_content_length());
  std::string_view last_chunk;
  while (!upstream.is_done()) {
    if (!upstream.is_ready()) co_await channel.sink.write_chunk("");
    const net::NetworkResult<std::string_view> chunk = co_await upstream.read_some();
    if (!chunk) co_return;
    if (upstream.is_done()) {
      last_chunk = *chunk;
    } else if (!co_await channel.sink.write_chunk(*chunk)) {
      co_return;
    }
  }
  co_await channel.sink.finish_response(last_chunk);
}

net::Task<net::NetworkResult<>> BufferedTransfer::read_response() {
  const auto start = SteadyClock::now();
  net::NetworkResult<std::string_view> body = co_await read_response_body(channel_.upstream, read_buffer_);
  channel_.context.stats.wait_time += get_elapsed_time(start);
  if (!body) co_return std::unexpected(std::move(body.error()));
  original_body_ = *body;
  processor_.process_buffered_body(
      decode_response_body(channel_.upstream.get_headers(), original_body_, decoded_body_).value_or(""));
  if (processor_.has_parse_error()) co_return make_parse_error();
  co_return net::NetworkResult<>{};
}

void BufferedTransfer::finalize_body(std::span<const std::size_t> approved_indexes, std::string_view message) {
  processor_.finalize_response(approved_indexes, message, patched_body_);
}

net::Task<bool> BufferedTransfer::finish_response(const CallSummary& summary, const CallRecord& record) {
  headers_ = build_response_headers(channel_, summary, !patched_body_.empty());
  if (!record.unpriced && record.kind != CallKind::unmetered)
    headers_.add("X-Loopcurb-Cost-Usd", format_usd(record.cost));
  const std::string_view body = patched_body_.empty() ? original_body_ : patched_body_;
  if (!processor_.get_response_info().error) {
    channel_.cache_writer.set_head(record.status, headers_);
    channel_.cache_writer.append_body(body);
    channel_.cache_writer.publish(record.time);
  }
  return channel_.sink.send_response(record.status, headers_, body);
}

net::NetworkResult<> StreamTransfer::begin_response(const CallSummary& summary) {
  if (const std::string_view encoding = get_content_encoding(channel_.upstream.get_headers()); !encoding.empty()) {
    decoder_ = net::Decoder::make(encoding);
    if (!decoder_) return make_parse_error();
  }
  const Headers headers = build_response_headers(channel_, summary, decoder_ != nullptr);
  channel_.sink.begin_response(channel_.upstream.get_status(), headers, std::nullopt);
  channel_.cache_writer.set_head(channel_.upstream.get_status(), headers);
  return {};
}

net::NetworkResult<> StreamTransfer::process_chunk(std::string_view chunk) {
  CallContext& context = channel_.context;
  if (context.stats.time_to_first_token == Duration{}) {
    context.stats.time_to_first_token = get_elapsed_time(context.started_at);
  }
  std::string decoded;
  const bool is_decoded = !decoder_ || decoder_->feed(chunk, decoded, kMaxDecodedChunkBytes);
  const std::string_view bytes = decoder_ ? decoded : chunk;
  output_.reserve(output_.size() + bytes.size());
  processor_.process_chunk(bytes, output_);
  if (channel_.upstream.is_done()) processor_.end_stream(output_);
  if (!first_output_time_ && processor_.get_response_info().delta_count > 0) first_output_time_ = SteadyClock::now();
  if (!is_decoded || processor_.has_parse_error()) return make_parse_error();
  return {};
}

std::string_view StreamTransfer::append_output_to_cache() {
  channel_.cache_writer.append_body(output_);
  return output_;
}

void StreamTransfer::clear_output() {
  output_.capacity() > kMaxRetainedOutputBytes ? std::string().swap(output_) : output_.clear();
}

net::Task<bool> StreamTransfer::flush_output() {
  const bool is_written = co_await channel_.sink.write_chunk(append_output_to_cache());
  clear_output();
  co_return is_written;
}

net::Task<net::NetworkResult<>> StreamTransfer::read_response() {
  net::ClientExchange& upstream = channel_.upstream;
  if (!upstream.is_ready()) co_await channel_.sink.write_chunk("");
  const ScopedWaitTimer timer(channel_.context.stats);
  for (;;) {
    net::NetworkResult<std::string_view> chunk = co_await upstream.read_some(kStreamKeepAliveInterval);
    if (!chunk) co_return std::unexpected(std::move(chunk.error()));
    if (chunk->empty() && !upstream.is_done()) {
      processor_.write_idle_keep_alive(output_);
    } else if (net::NetworkResult<> processed = process_chunk(*chunk); !processed) {
      co_return processed;
    }
    if (processor_.is_finished()) break;
    if (output_.empty()) continue;
    // Not `flush_output`, which would add a coroutine frame to every event.
    const bool is_written = co_await channel_.sink.write_chunk(append_output_to_cache());
    clear_output();
    if (!is_written) co_return std::unexpected(net::NetworkError{net::NetworkError::Kind::cancelled, true});
  }
  const ResponseInfo& response = processor_.get_response_info();
  if (response.complete || response.error) co_return net::NetworkResult<>{};
  co_return std::unexpected(net::NetworkError{net::NetworkError::Kind::aborted, true, "ended the stream early"});
}

net::Task<> StreamTransfer::send_keep_alive() {
  processor_.write_keep_alive(output_);
  co_await flush_output();
}

void StreamTransfer::finalize_body(std::span<const std::size_t> approved_indexes, std::string_view message) {
  processor_.finalize_response(approved_indexes, message, output_);
}

void StreamTransfer::write_error(const Refusal& refusal) {
  channel_.cache_writer.abandon_entry();
  processor_.write_stream_error(refusal, output_);
}

net::Task<> StreamTransfer::finish_response(const CallRecord& record) {
  // The upstream connection can be reused only after the end of the HTTP body, which may follow the last event.
  net::ClientExchange& upstream = channel_.upstream;
  for (int read_count = 0; read_count < kMaxTrailingReads && !upstream.is_done(); ++read_count) {
    if (!upstream.is_ready()) co_await flush_output();
    const net::NetworkResult<std::string_view> chunk = co_await upstream.read_some(kTrailingReadTimeout);
    if (!chunk || (chunk->empty() && !upstream.is_done()) || !process_chunk(*chunk)) break;
  }
  const std::string_view last_chunk = append_output_to_cache();
  if (!processor_.get_response_info().error) channel_.cache_writer.publish(record.time);
  co_await channel_.sink.finish_response(last_chunk);
}

}  // namespace loopcurb::proxy
