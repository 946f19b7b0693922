#include "message.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <charconv>
#include <cstring>

#include "loopcurb/core/text.hpp"

namespace loopcurb::net {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using BeastStringView = boost::beast::string_view;

/// Stores Beast's parse results in a `MessageHead`, and compacts the chunks of a body in place.
template <bool IsRequest>
class BeastParser final : public http::basic_parser<IsRequest> {
 public:
  explicit BeastParser(MessageHead& head) : head_(head) {
    this->header_limit(ReadBuffer::kCapacity);
    this->body_limit(boost::none);
  }

  char* body_end = nullptr;

 private:
  void on_request_impl(http::verb /*verb*/, BeastStringView method, BeastStringView target, int version,
                       error_code& /*error*/) override {
    head_.method.assign(method.data(), method.size());
    head_.target.assign(target.data(), target.size());
    head_.http_1_1 = version == 11;
  }

  void on_response_impl(int status, BeastStringView /*reason*/, int version, error_code& /*error*/) override {
    head_.status = status;
    head_.http_1_1 = version == 11;
  }

  void on_field_impl(http::field field, BeastStringView name, BeastStringView value, error_code& error) override {
    if (this->is_header_done()) return;  // a trailer
    head_.headers.add(name, value);
    if (field == http::field::expect) head_.expects_continue = equals_ignoring_case(value, "100-continue");
    // Beast accepts other transfer codings, and would then frame the message differently from the next server.
    if (field == http::field::transfer_encoding && !(head_.http_1_1 && equals_ignoring_case(value, "chunked"))) {
      error = http::error::bad_transfer_encoding;
    }
  }

  std::size_t on_chunk_body_impl(std::uint64_t /*remaining*/, BeastStringView body, error_code& /*error*/) override {
    std::memmove(body_end, body.data(), body.size());
    body_end += body.size();
    return body.size();
  }

  // Only chunked bodies pass through Beast.
  std::size_t on_body_impl(BeastStringView /*body*/, error_code& /*error*/) override { return 0; }
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, error_code& /*error*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, BeastStringView /*extensions*/, error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  MessageHead& head_;
};

template <bool IsRequest>
class BeastReader final : public MessageReader {
 public:
  void start(bool skip_body) override {
    parser_.emplace(head_);
    parser_->skip(skip_body);
    state_ = State::head;
    head_.target.clear();
    head_.method.clear();
    head_.headers.clear();
    head_.status = 0;
    head_.content_length = remaining_bytes_ = std::nullopt;
    head_.keep_alive = head_.expects_continue = ends_at_eof_ = chunk_parsing_started_ = false;
    head_bytes_ = 0;
  }

  void read_head(ReadBuffer& read_buffer) override {
    // Some peers send a line break after the body that Content-Length does not include.
    while (head_bytes_ == 0 && !read_buffer.empty() &&
           (read_buffer.get_bytes()[0] == '\r' || read_buffer.get_bytes()[0] == '\n')) {
      read_buffer.consume(1);
    }
    if (read_buffer.empty()) return;
    error_code error;
    head_bytes_ += parse_buffer(read_buffer, error);
    const bool needs_more = error == http::error::need_more;
    if (error == http::error::header_limit ||
        head_bytes_ + (needs_more ? read_buffer.get_bytes().size() : 0) > kMaxHeadBytes) {
      state_ = State::head_too_large;
    } else if (error && !needs_more) {
      state_ = State::malformed;
    } else if (parser_->is_header_done()) {
      finish_head();
    }
  }

  std::string_view read_body(ReadBuffer& read_buffer) override {
    if (state_ != State::body) return {};
    if (parser_->chunked()) return read_chunks(read_buffer);
    const std::size_t size =
        std::min<std::uint64_t>(read_buffer.get_bytes().size(), remaining_bytes_.value_or(ReadBuffer::kCapacity));
    const std::string_view chunk(read_buffer.get_bytes().data(), size);
    read_buffer.consume(size);
    if (remaining_bytes_) advance(size);
    return chunk;
  }

 private:
  std::size_t parse_buffer(ReadBuffer& read_buffer, error_code& error) {
    const std::size_t consumed_size =
        parser_->put(boost::asio::const_buffer(read_buffer.get_bytes().data(), read_buffer.get_bytes().size()), error);
    read_buffer.consume(consumed_size);
    return consumed_size;
  }

  void finish_head() {
    if (const auto length = parser_->content_length()) head_.content_length = *length;
    head_.keep_alive = parser_->keep_alive();
    ends_at_eof_ = parser_->need_eof();
    state_ = parser_->is_done() ? State::done : State::body;
    remaining_bytes_ = parser_->is_done() ? 0 : head_.content_length;
    parser_->eager(true);
  }

  std::string_view read_chunks(ReadBuffer& read_buffer) {
    // Beast fails an assertion on an empty chunked body that is split across reads.
    chunk_parsing_started_ =
        chunk_parsing_started_ || read_buffer.get_bytes().size() >= std::string_view("0\r\n\r\n").size();
    if (!chunk_parsing_started_ || read_buffer.empty()) return {};
    char* const begin = parser_->body_end = read_buffer.get_bytes().data();
    error_code error;
    parse_buffer(read_buffer, error);
    if (parser_->is_done()) state_ = State::done;
    if ((error && error != http::error::need_more) || read_buffer.is_full()) state_ = State::malformed;
    return {begin, parser_->body_end};
  }

  std::optional<BeastParser<IsRequest>> parser_;
  std::size_t head_bytes_ = 0;
  bool chunk_parsing_started_ = false;
};

bool is_framing_header(std::string_view name) {
  return equals_ignoring_case(name, "content-length") || equals_ignoring_case(name, "transfer-encoding") ||
         equals_ignoring_case(name, "connection") || equals_ignoring_case(name, "keep-alive");
}

/// Copies each range of lines between skipped headers with one append.
void append_fields_except(std::string& out, const Headers& headers, auto should_skip) {
  const std::string_view lines = headers.get_lines();
  const char* range_start = lines.data();
  for (const Header field : headers.get_fields()) {
    if (!should_skip(field.name)) continue;
    out.append(range_start, static_cast<std::size_t>(field.name.data() - range_start));
    range_start = field.value.data() + field.value.size() + 2;
  }
  out.append(range_start, lines.data() + lines.size());
}

void append_decimal(std::string& out, std::uint64_t number) {
  std::array<char, 20> digits;
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

}  // namespace

std::unique_ptr<MessageReader> MessageReader::make_request_reader() { return std::make_unique<BeastReader<true>>(); }

std::unique_ptr<MessageReader> MessageReader::make_response_reader() { return std::make_unique<BeastReader<false>>(); }

void append_status_line(std::string& out, int status) {
  const auto code = static_cast<unsigned>(status);
  const http::status known_status = http::int_to_status(code);
  out += "HTTP/1.1 ";
  append_decimal(out, code);
  out += ' ';
  out += known_status == http::status::unknown ? std::string_view("Unknown")
                                               : std::string_view(http::obsolete_reason(known_status));
  out += "\r\n";
}

void append_request_fields(std::string& out, const Headers& headers) {
  append_fields_except(out, headers, [](std::string_view name) {
    return is_framing_header(name) || equals_ignoring_case(name, "host") || equals_ignoring_case(name, "expect");
  });
}

void append_response_fields(std::string& out, const Headers& headers) {
  append_fields_except(out, headers, [](std::string_view name) { return is_framing_header(name); });
}

void append_content_length(std::string& out, std::uint64_t length) {
  out += "Content-Length: ";
  append_decimal(out, length);
  out += "\r\n";
}

}  // namespace loopcurb::net
